"""Lets a request wait for an operation to change, without holding a thread."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from moorage.services import operations
from moorage.services.context import Context

_HOLD_SECONDS = 2


@contextmanager
def watching(context: Context, operation_id: str) -> Iterator[Callable[[], Awaitable[None]]]:
    """Yields a wait for the next change, of 2 s at most. Enter it before the first read, so that none is missed."""
    changed = asyncio.Event()

    async def next_change() -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), _HOLD_SECONDS)
        changed.clear()

    notify = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
    with operations.listening(context, operation_id, notify):
        yield next_change
