"""Gives operations their turns. One that waits holds no thread, and one that blocks holds up no other.

Each operation is a coroutine on the queue's event loop, and each of its turns runs on a thread. A few turns run at
once, since Python gains nothing from more. One that lasts is waiting for something outside, and stops counting.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from moorage.model import limits
from moorage.model.errors import StorageError
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.controller import Controller
from moorage.operations.engine.run import Run
from moorage.util import origin
from moorage.util.origin import Origin

log = logging.getLogger(__name__)
_ACTIVE_TURNS = 2
_BLOCKED_AFTER_SECONDS = 0.2
_LONGEST_TURN_SECONDS = 1
_POLLS_PER_SECOND = 100
_IDLE_AFTER_SECONDS = 1


class Workers:
    def __init__(self, deps: Dependencies, on_idle: Callable[[], None]) -> None:
        self._deps, self._on_idle = deps, on_idle
        self._stopping = threading.Event()
        self._threads = asyncio.Semaphore(limits.STEPS_AT_ONCE)
        self._threads_of: dict[str, asyncio.Semaphore] = defaultdict(
            partial(asyncio.Semaphore, limits.STEPS_AT_ONCE_PER_PROJECT)
        )
        self._active, self._polls = asyncio.Semaphore(_ACTIVE_TURNS), asyncio.Lock()
        self._next_poll_at = 0.0
        self._controllers: dict[str, Controller] = {}
        self._turns: set[Future[float | None]] = set()
        self._operations = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run(self, operation_id: str) -> None:
        """Returns once the operation has ended."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(woken.set)

        self._operations += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        delay = await self._turn(partial(self._load, operation_id, wake))
        while delay is not None:
            if delay:
                await self._sleep(delay, woken)
            woken.clear()
            if controller := self._controllers.get(operation_id):
                async with self._threads_of[controller.run.operation.project_id]:
                    delay = await self._turn(partial(self._advance, controller))
            else:
                delay = await self._turn(partial(self._load, operation_id, wake))
        self._controllers.pop(operation_id, None)
        self._operations -= 1
        if not self._operations:
            self._threads_of.clear()
            self._idle_timer = loop.call_later(_IDLE_AFTER_SECONDS, self._on_idle)

    def stop(self, patience_seconds: float) -> None:
        """Gives the steps that are under way time to finish. One that does not is repeated by the next server."""
        self._stopping.set()
        deadline = time.monotonic() + patience_seconds
        while self._turns and time.monotonic() < deadline:
            time.sleep(0.02)

    async def _sleep(self, seconds: float, woken: asyncio.Event) -> None:
        waits = [asyncio.ensure_future(item) for item in (woken.wait(), self._next_poll(seconds))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for item in waits:
                item.cancel()

    async def _next_poll(self, seconds: float) -> None:
        """Polls line up for a turn one by one, so that thousands of them delay no operation that has news."""
        await asyncio.sleep(seconds)
        async with self._polls:
            await asyncio.sleep(self._next_poll_at - time.monotonic())
            async with self._active:
                self._next_poll_at = time.monotonic() + 1 / _POLLS_PER_SECOND

    async def _turn(self, work: Callable[[], float | None]) -> float | None:
        def guarded() -> None:
            try:
                turn.set_result(work())
            except StorageError as error:
                log.warning("An operation waits: %s", error)
                turn.set_result(1)
            except BaseException:
                log.exception("An operation cannot record its progress; trying again")
                turn.set_result(1)

        turn: Future[float | None] = Future()
        turn.set_running_or_notify_cancel()
        async with self._threads:
            async with self._active:
                self._turns.add(turn)
                if self._stopping.is_set():
                    self._turns.discard(turn)
                    await asyncio.Future()  # Until it is cancelled, which leaves the operation to another server.
                turn.add_done_callback(self._turns.discard)
                threading.Thread(target=guarded, name="operation", daemon=True).start()
                result = asyncio.wrap_future(turn)
                await asyncio.wait([result], timeout=_BLOCKED_AFTER_SECONDS)
            return await result

    def _load(self, operation_id: str, wake: Callable[[], None]) -> float | None:
        with self._deps.database.read_singly() as tx:
            operation = tx.operations.get(operation_id)
        if operation is None or operation.state.finished:
            return None
        self._controllers[operation_id] = Controller(Run(self._deps, operation, wake, self._stopping))
        return 0

    def _advance(self, controller: Controller) -> float | None:
        operation, yield_at = controller.run.operation, time.monotonic() + _LONGEST_TURN_SECONDS
        origin.current.set(Origin(operation.request_id or "", operation_id=operation.uuid))
        while (delay := controller.advance()) == 0 and time.monotonic() < yield_at and not self._stopping.is_set():
            pass
        if delay is None:
            controller.run.close()
        return delay
