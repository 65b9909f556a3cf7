"""The commands' work, handed to a server's Armada API."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx2
import typer

from moorage.charts.deploy import Options
from moorage.charts.maintenance import Rollback
from moorage.charts.sources import hrefs
from moorage.cli.armada import documents
from moorage.cli.armada.options import Documents, Target
from moorage.cli.output import print_json, print_text
from moorage.model.errors import MoorageError
from moorage.model.hosts import is_loopback


def apply(target: Target, wanted: Documents, how: Options, *, dry_run: bool, send_hrefs: bool) -> None:
    if wanted.values:
        raise typer.BadParameter("Armada's API takes no values files; use --set, or leave out --api")
    query = {
        "wait": how.sequence_all,
        "enable_chart_cleanup": how.cleanup,
        "disable_update_pre": how.skip_pre_actions,
        "disable_update_post": how.skip_post_actions,
        "dry_run": dry_run,
        "timeout": wanted.timeout,
        "target_manifest": wanted.target_manifest,
    }
    if send_hrefs:
        answer = _send(target, "POST", ["apply"], query, json={"hrefs": wanted.locations, "overrides": wanted.settings})
    else:
        answer = _send(target, "POST", ["apply"], {**query, "set": wanted.settings}, **_as_yaml(wanted, target))
    print_json(answer["message"])


def test_manifest(target: Target, wanted: Documents, *, enable_all: bool, cleanup: bool) -> None:
    query = {"target_manifest": wanted.target_manifest, "enable_all": enable_all, "cleanup": cleanup}
    tests = _send(target, "POST", ["tests"], query, **_as_yaml(wanted, target))["tests"]
    print_json(tests)
    if tests["failed"]:
        raise MoorageError(f"The tests of {', '.join(tests['failed'])} failed")


def test_release(target: Target, name: str, namespace: str | None, *, cleanup: bool) -> None:
    answer = _send(target, "GET", ["test", *filter(None, [namespace]), name], {"cleanup": cleanup})
    if not answer["result"].startswith("PASSED"):
        raise MoorageError(answer.get("reason") or answer["result"])
    print_text(answer["result"])


def roll_back(target: Target, name: str, how: Rollback) -> None:
    print_text(_send(target, "POST", ["rollback", name], how.model_dump())["message"])


def describe(target: Target, *, status: bool, listing: bool) -> None:
    for route in ["status"] * status + ["releases"] * listing:
        print_json(_send(target, "GET", [route], {}))


def _as_yaml(wanted: Documents, target: Target) -> dict[str, Any]:
    content = hrefs.joined(documents.read(wanted.locations, target))
    return {"content": content, "headers": {"Content-Type": "application/x-yaml"}}


def _send(target: Target, method: str, path: list[str], query: Mapping[str, Any], **body: Any) -> Any:
    url, token = target.remote.url or os.environ.get("HOST"), target.remote.token or os.environ.get("TOKEN")
    if not (url and token):
        raise typer.BadParameter("--api needs --url and --token, or the variables HOST and TOKEN")
    parts = [*(["armada", target.cluster] if target.cluster else []), "api", "v1.0", *path]
    address = "/".join([url.rstrip("/"), *(quote(part, safe="") for part in parts)])
    given = {name: value for name, value in query.items() if value}
    try:
        timeout, is_local = httpx2.Timeout(None, connect=30), is_loopback(httpx2.URL(address).host)
        with httpx2.Client(headers={"X-Auth-Token": token}, timeout=timeout, trust_env=not is_local) as http:
            reply = http.request(method, address, params=given, **body)
        answer = reply.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise MoorageError(f"{url} did not answer as Armada's API does ({error})") from None
    if not reply.is_success:
        raise MoorageError(f"{url} answered {reply.status_code}: {answer.get('message', answer)}")
    return answer
