"""Replays requests that Magnum 23.0.0 answered, and compares the codes and the shapes of the replies."""

import json
import re

import httpx2

from tests.support.host import skip_or_fail
from tests.support.server import REPOSITORY, Server

RECORDING = REPOSITORY.parent / "shared/data/magnum-exchanges.jsonl"
# The cases whose routes Moorage has, less those that need a state made by PATCH or seeded in Magnum.
CASES = {*range(1, 60), *range(101, 149), 178, 179, 180, 181, 182, *range(216, 229), 261, 263, 264, 265}
CASES -= {102, 117, 129, 135, 136, 137, 146}
# Where Moorage answers otherwise on purpose.
DIFFERENT = {
    43: 201,  # Null labels crash Magnum.
    120: 400,  # So does a boot_volume_size that is no number.
    121: 400,  # Magnum accepts this label, and never finishes the cluster.
    220: 200,  # Team-mates may have a kubeconfig.
    228: 201,
}
NOT_YET_SERVED = {"quotas", "mservices", "stats", "federations", "credentials"}
USERS = {"alice": ("p1", "member"), "bob": ("p1", "member"), "rita": ("p1", "reader"), "eve": ("p2", "member")}
COMPARED_HEADERS = ("OpenStack-API-Version", "OpenStack-API-Maximum-Version", "Vary")


def missing_from(ours, theirs, path=""):
    """The fields that Magnum's reply has and ours lacks, or has with another type."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        if path.endswith(("labels", "faults", "reason")):
            return []
        return [
            problem
            for key in theirs.keys() - NOT_YET_SERVED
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
    with Server(tmp_path, enabled_drivers="fake") as server, httpx2.Client(trust_env=False) as http:
        server.start()
        tokens = {name: server.add_user(name, *place) for name, place in USERS.items()}
        tokens |= {"admin": server.home.admin_token(), "seed": tokens["alice"]}
        # The recording began with one of each pair of namesakes.
        with server.client(tokens["alice"]) as alice:
            alice.templates.create("dup", image_id="ubuntu")
            alice.clusters.create("twin", template="dup")
        for number in sorted(CASES):
            text = re.sub(
                r"[0-9a-f-]{36}", lambda m: our_uuids.get(m[0], m[0]), json.dumps(exchanges[number]["request"])
            )
            request, expected = json.loads(text), exchanges[number]["response"]
            headers = {key: tokens.get(value, value) for key, value in request["headers"].items()}
            body = request["body"]
            content = body if isinstance(body, str | None) else json.dumps(body)
            reply = http.request(request["method"], server.url + request["path"], headers=headers, content=content)

            found = []
            if reply.status_code != DIFFERENT.get(number, expected["status"]):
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
                while not http.get(f"{server.url}/operations/{operation}", headers=headers).json()["finished_at"]:
                    pass
    assert not problems, "\n".join(problems)
