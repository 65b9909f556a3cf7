"""One event loop on a thread of its own, on which plain code has Kubernetes calls and watches run."""

import asyncio
import threading
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")
_starting = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


def run(call: Coroutine[Any, Any, Result]) -> Result:
    """Waits for the result. Tasks that `call` has created go on afterwards."""
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="kube", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(call, _loops[0]).result()


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Again and again, since an HTTP library can swallow a cancellation as it connects."""
    while not all(task.done() for task in tasks):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.1)
