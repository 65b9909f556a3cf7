"""Replays requests that Magnum 23.0.0 answered, and compares the codes and the shapes of the replies."""

import json
import re
from functools import partial

import httpx2

from tests.support.host import skip_or_fail
from tests.support.server import REPOSITORY, Server, eventually, plain_http

RECORDING = REPOSITORY.parent / "shared/data/magnum-exchanges.jsonl"
# These read what a defect of Magnum's made, or what was seeded in its database, or race with a delete.
NOT_COMPARABLE = {129, 260, 135, 136, 137, 146, 215, 232, 262}
# Where Moorage answers otherwise on purpose. docs/guides/magnum-clients.md gives the reasons.
DIFFERENT = {
    **dict.fromkeys([43, 220, 228], "ok"),
    **dict.fromkeys([63, 64, 68, 71, 73, 85, 204], "ok"),  # More forms of patch.
    **dict.fromkeys([98, 102], "ok"),  # Magnum loses sight of clusters that exist.
    **dict.fromkeys([153, 154, 199, 201], "ok"),  # More can be changed in place.
    **dict.fromkeys([165, 166, 167, 168], "ok"),  # A busy cluster queues them.
    210: "ok",  # The batch size has a default.
    **dict.fromkeys([231, 234], "ok"),  # The stand-in driver can rotate a CA.
    257: "ok",  # The federation is stored.
    117: "ok",  # The stand-in driver has no keypairs to check.
    **dict.fromkeys([120, 121, 194, 211], 400),  # Magnum crashes, or never finishes.
    **dict.fromkeys([170, 195], 400),  # Magnum checks neither the node to remove nor the image.
}
USERS = {"alice": ("p1", "member"), "bob": ("p1", "member"), "rita": ("p1", "reader"), "eve": ("p2", "member")}
COMPARED_HEADERS = ("OpenStack-API-Version", "OpenStack-API-Maximum-Version", "Vary")


def missing_from(ours, theirs, path=""):
    """The fields that Magnum's reply has and ours lacks, or has with another type."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        if re.search(r"labels(_\w+)?$|faults$|reason$", path):
            return []
        return [
            problem
            for key in theirs
            for problem in (missing_from(ours[key], theirs[key], f"{path}.{key}") if key in ours else [f"{path}.{key}"])
        ]
    if isinstance(theirs, list) and isinstance(ours, list):
        return missing_from(ours[0], theirs[0], f"{path}[0]") if ours and theirs and "links" not in path else []
    return [] if None in (ours, theirs) or type(ours) is type(theirs) else [f"{path} (type)"]


def test_recorded_exchanges(tmp_path):
    if not RECORDING.exists():
        skip_or_fail(f"{RECORDING} is absent")
    exchanges = {int(item["case"][:3]): item for item in map(json.loads, RECORDING.read_text().splitlines())}
    problems, our_uuids = [], {}
    with Server(tmp_path, enabled_drivers="fake") as server, plain_http() as http:
        server.start()
        tokens = {name: server.add_user(name, *place) for name, place in USERS.items()}
        tokens |= {"admin": server.admin_token(), "seed": tokens["alice"]}
        # The recording began with one of each pair of namesakes.
        with server.client(tokens["alice"]) as alice:
            alice.templates.create("dup", image_id="ubuntu")
            alice.clusters.create("twin", template="dup")
        with server.client() as admin:
            admin.templates.create("shared", image_id="ubuntu", uuid=exchanges[92]["request"]["path"].split("/")[-1])
        for number in sorted(exchanges.keys() - NOT_COMPARABLE):
            if number == 261:  # Magnum has stored none, so it can delete the host.
                with server.client(tokens["alice"]) as alice:
                    for federation in alice.federations.list():
                        alice.federations.delete(federation.uuid)
            text = re.sub(
                r"[0-9a-f-]{36}", lambda m: our_uuids.get(m[0], m[0]), json.dumps(exchanges[number]["request"])
            )
            request, expected = json.loads(text), exchanges[number]["response"]
            headers = {key: tokens.get(value, value) for key, value in request["headers"].items()}
            body = request["body"]
            content = body if isinstance(body, str | None) else json.dumps(body)
            reply = http.request(request["method"], server.url + request["path"], headers=headers, content=content)

            found = []
            if DIFFERENT.get(number, expected["status"]) not in (reply.status_code, reply.is_success and "ok"):
                found.append(f"{reply.status_code}, not {expected['status']}: {reply.text}")
            elif number not in DIFFERENT and isinstance(expected["body"], dict):
                found += missing_from(reply.json(), expected["body"])
                theirs = httpx2.Headers(expected["headers"])
                found += [
                    name for name in COMPARED_HEADERS if name in theirs and theirs[name] != reply.headers.get(name)
                ]
                if "uuid" in expected["body"] and request["method"] == "POST":
                    our_uuids[expected["body"]["uuid"]] = reply.json()["uuid"]
            problems += [f"{exchanges[number]['case']}: {problem}" for problem in found]
            # The recording waited for its clusters to settle.
            if (operation := reply.headers.get("Moorage-Operation-Id")) and "stuck" not in text:
                read = partial(http.get, f"{server.url}/operations/{operation}", headers=headers)
                eventually(lambda read=read: read().json()["finished_at"], exchanges[number]["case"])
    assert not problems, "\n".join(problems)
