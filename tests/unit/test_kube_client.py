"""Our Kubernetes client against what servers and kubeconfigs may do, and the pure helpers beside it."""

import asyncio
import difflib
import json
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.kube import api as client
from moorage.kube import kubeconfig, nodes, pods
from moorage.kube.api import KNOWN, Api
from moorage.kube.background import cancel_all
from moorage.kube.kubeconfig import Kubeconfig
from moorage.kube.watch import Watch
from moorage.model.errors import MoorageError
from moorage.util import line_diff
from tests.support.web_server import serving

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def ask(tmp_path):
    def run(pages, question, cluster=None, **user):
        async def main(url):
            entries = {
                "cluster": {"server": url, **(cluster or {})},
                "user": user,
                "context": {"cluster": "a", "user": "a"},
            }
            content = {f"{kind}s": [{"name": "a", kind: entry}] for kind, entry in entries.items()}
            (tmp_path / "config").write_text(json.dumps({"current-context": "a", **content}))
            api = Api(Kubeconfig([tmp_path / "config"]))
            try:
                return await question(api)
            finally:
                await api.close()

        with serving(pages) as (url, _):
            return asyncio.run(main(url))

    return run


def version(api):
    return api.send("GET", "/version")


def page(*names, **metadata):
    items = [{"metadata": {"name": name, "resourceVersion": "1"}} for name in names]
    return lambda _: (
        200,
        JSON,
        json.dumps({"items": items, "metadata": {"resourceVersion": "1", **metadata}}).encode(),
    )


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_heeded(status, ask, monkeypatch):
    async def sleep(seconds):
        slept.append(seconds)

    slept, replies = [], [(status, {"Retry-After": "7"}, b""), (200, JSON, b"{}")]
    monkeypatch.setattr(client.asyncio, "sleep", sleep)
    assert (ask({"/version": lambda _: replies.pop(0)}, version), 7 in slept) == ({}, True)


def test_impersonation(ask):
    def echo(headers):
        return 200, JSON, json.dumps([headers["Impersonate-Uid"], headers.get_all("Impersonate-Group")]).encode()

    assert ask({"/version": echo}, version, **{"as": "a", "as-uid": "7", "as-groups": ["x", "y"]}) == ["7", ["x", "y"]]


def test_a_plugin_that_hangs_blocks_nothing_else_and_its_words_are_shown(ask, monkeypatch, capsys):
    async def meanwhile(api):
        task = asyncio.create_task(version(api))
        await asyncio.sleep(0)
        assert not task.done()
        await task

    monkeypatch.setattr(kubeconfig, "_PLUGIN_SECONDS", 1)
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", "echo Open the page >&2; exec sleep 60"]}
    with pytest.raises(MoorageError, match="did not end in 1 s: Open the page"):
        ask({}, meanwhile, exec=plugin)
    assert "Open the page" in capsys.readouterr().err


def test_a_proxy_that_cannot_be_used_and_a_file_that_does_not_parse(ask, tmp_path):
    with pytest.raises(MoorageError, match="no http, https or socks5 URL"):
        ask({}, version, {"proxy-url": "socks4://127.0.0.1:1"})
    with pytest.raises(MoorageError):
        ask({}, version, {"proxy-url": "socks5://127.0.0.1:1"})
    (tmp_path / "config").write_text("users:\n- key: hunter2: x\n")
    with pytest.raises(MoorageError, match=r"config:2 .* mapping values are not allowed") as refusal:
        Kubeconfig([tmp_path / "config"])
    assert "hunter2" not in str(refusal.value)


def test_a_list_that_expires_between_pages_is_read_again(ask):
    pages = {
        "/api/v1/nodes?limit=500": page("gone", **{"continue": "x"}),
        "/api/v1/nodes?limit=500&continue=x": lambda _: (410, JSON, b"{}"),
        "/api/v1/nodes": page("a", "b"),
    }
    items, _ = ask(pages, lambda api: api.listing(KNOWN["Node"]))
    assert [item["metadata"]["name"] for item in items] == ["a", "b"]


def test_a_refused_watch_says_so_once_and_backs_off(ask, caplog, monkeypatch):
    class Refusing(dict):
        def get(self, path):
            return (lambda _: (403, JSON, b'{"message": "no"}')) if "watch" in path else page("a")

    async def sleep(seconds):
        slept.append(seconds)
        if len(slept) >= 6:
            enough.set()
            await asyncio.Future()

    async def follow(api):
        task = asyncio.create_task(Watch(api, KNOWN["Node"], lambda *_: None).follow())
        await asyncio.to_thread(enough.wait, 60)
        await cancel_all([task])

    slept, enough = [], threading.Event()
    monkeypatch.setattr(client.asyncio, "sleep", sleep)
    ask(Refusing(), follow)
    assert (max(slept) > 1, caplog.text.count("is refused")) == (True, 1)


def test_what_was_set_by_hand_on_a_node():
    def wrote(manager, **fields):
        return {"manager": manager, "fieldsV1": {f"f:{key}": value for key, value in fields.items()}}

    writers = [
        wrote(name, metadata={"f:labels": {f"f:{key}": {}}})
        for name, key in (("kubectl-label", "disk"), ("kubelet", "os"))
    ]
    writers.append(wrote("kubectl-taint", spec={"f:taints": {}}))
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/unschedulable")]
    node = {"metadata": {"labels": {"disk": "", "os": ""}, "managedFields": writers}, "spec": {"taints": taints}}
    assert nodes.set_by_hand(node) == ["the label disk", "the taint gpu:NoSchedule"]


@pytest.mark.parametrize(
    ("toleration", "ignores"), [({}, True), ({"effect": "NoExecute"}, False), ({"key": "gpu"}, False)]
)
def test_pods_that_a_cordon_does_not_keep_away(toleration, ignores):
    assert (
        pods.ignores_cordon({"metadata": {}, "spec": {"tolerations": [{"operator": "Exists", **toleration}]}})
        == ignores
    )


@given(*[st.lists(st.integers(0, 40).map("{}\n".format), max_size=120)] * 2)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    result, done = [], 0
    for line in list(line_diff.unified_diff(old, new, "old", "new"))[2:]:
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            result, done = result + old[done:start], start
        else:
            assert line[0] == "+" or old[done] == line[1:]
            result, done = result + [line[1:]] * (line[0] != "-"), done + (line[0] != "+")
    assert result + old[done:] == new


def test_a_diff_leaves_no_long_stretch_to_difflib(monkeypatch):
    real, sizes = difflib.SequenceMatcher, []
    monkeypatch.setattr(difflib, "SequenceMatcher", lambda _, a, b: sizes.append(len(a) * len(b)) or real(None, a, b))
    old = [f"{n % 200}\n" for n in range(20_000)]
    new = [line if n % 2 else "x\n" for n, line in enumerate(old)]
    assert sum(line == "+x\n" for line in line_diff.unified_diff(old, new, "a", "b")) == 10_000
    assert sum(sizes) < 100 * len(old)
