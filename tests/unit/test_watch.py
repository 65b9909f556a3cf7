"""A watch outlives its own faults and its listeners', and says when its copy may be out of date."""

import asyncio
from types import SimpleNamespace

import httpx2
import pytest

from moorage.kube.api import KNOWN, Api
from moorage.kube.background import cancel_all
from moorage.kube.watch import Watch


def a_node(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


@pytest.mark.parametrize("culprit", ["event", "listener"])
def test_a_fault_is_logged_and_reported_and_a_new_list_mends_the_copy(culprit, caplog):
    lists, errors = [([a_node("old", 1)], "1"), ([a_node("new", 3)], "3")], []

    async def listing(*_):
        return lists.pop(0)

    async def events(*_):
        if not lists:
            mended.set()
            await asyncio.Future()
        yield "ADDED", {} if culprit == "event" else a_node("bad", 2)

    def on_change(item, gone):
        errors.append(watch.error)
        if item == a_node("bad", 2) and not gone:
            raise RuntimeError("a bug")

    async def follow():
        task = asyncio.create_task(watch.follow())
        await asyncio.wait([task, asyncio.create_task(mended.wait())], return_when=asyncio.FIRST_COMPLETED)
        await cancel_all([task])

    mended, watch = asyncio.Event(), Watch(SimpleNamespace(listing=listing, watch=events), KNOWN["Node"], on_change)
    asyncio.run(follow())
    assert (list(watch.objects), watch.error) == ([("", "new")], None)
    assert {"event": "'metadata'", "listener": "a bug"}[culprit] in errors
    assert "The watch of nodes has met a fault" in caplog.text


def test_a_watch_ends_before_an_amphora_would_drop_it_as_idle():
    asked = []

    def answer(request):
        asked.append(int(request.url.params["timeoutSeconds"]))
        return httpx2.Response(200)

    async def watch():
        api = Api.__new__(Api)
        api._clients = [httpx2.AsyncClient(base_url="https://cluster", transport=httpx2.MockTransport(answer))]
        api._extensions = {}
        return [event async for event in api.watch(KNOWN["Node"], "", "1")]

    assert (asyncio.run(watch()), [seconds < 50 for seconds in asked]) == ([], [True])
