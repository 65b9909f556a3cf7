"""A lock for a whole cluster, held by renewing a Lease. Work that loses it is cancelled."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from moorage.kube.api import KNOWN, Api, KubeError
from moorage.kube.objects import Object, dig
from moorage.model.errors import ConflictError, MoorageError

NAMESPACE = "kube-system"
# Longer than a restart of the API server, and shorter than the next apply's default patience.
_SECONDS = 45
_RENEW_SECONDS = 3
_POLL_SECONDS = 0.25
_CLOCK_SKEW = timedelta(minutes=1)
_PROCESS = "moorage/process"
_LEASE = KNOWN["Lease"]


@asynccontextmanager
async def held(api: Api, name: str, patience: float, on_wait: Callable[[str], None]) -> AsyncIterator[None]:
    lease = _Lease(api, name)
    await lease.acquire(patience, on_wait)
    try:
        async with asyncio.timeout(None) as alarm:
            renewing = asyncio.create_task(lease.keep(alarm))
            try:
                yield
            finally:
                renewing.cancel()
    except TimeoutError:
        if not alarm.expired():
            raise
        raise MoorageError(
            f"The Lease {NAMESPACE}/{name} could not be renewed, so the work was stopped; run it again"
        ) from None
    finally:
        with suppress(MoorageError, TimeoutError):  # It runs out by itself.
            await asyncio.wait_for(lease.release(), 5)


class _Lease:
    def __init__(self, api: Api, name: str) -> None:
        self._api, self._name = api, name
        self._holder = f"process {os.getpid()} on {socket.gethostname()} ({secrets.token_hex(4)})"
        self._renewed_at = 0.0

    async def acquire(self, patience: float, on_wait: Callable[[str], None]) -> None:
        started = unchanged_since = time.monotonic()
        last_seen = None
        while True:
            current = await self._api.get(_LEASE, NAMESPACE, self._name)
            if current != last_seen:
                last_seen, unchanged_since = current, time.monotonic()
            holder = dig(current, "spec", "holderIdentity")
            if not current or holder in (None, "", self._holder) or _has_lapsed(current, unchanged_since):
                if await self._write(current):
                    return
                continue
            if time.monotonic() - started >= patience:
                raise ConflictError(
                    f"Another apply holds the Lease {NAMESPACE}/{self._name}: {holder}; try again when it ends"
                )
            on_wait(f"Waiting for another apply to end: {holder}")
            await asyncio.sleep(_POLL_SECONDS)

    async def keep(self, alarm: asyncio.Timeout) -> None:
        """The alarm is always set for just before the moment at which another may take the Lease."""
        while not alarm.expired():
            alarm.reschedule(self._renewed_at + _SECONDS - 1)
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(MoorageError):
                current = await self._api.get(_LEASE, NAMESPACE, self._name)
                if current and dig(current, "spec", "holderIdentity") != self._holder:
                    self._renewed_at = 0
                else:
                    await self._write(current)

    async def release(self) -> None:
        current = await self._api.get(_LEASE, NAMESPACE, self._name)
        if current and dig(current, "spec", "holderIdentity") == self._holder:
            precondition = {"resourceVersion": current["metadata"]["resourceVersion"]}
            await self._api.send("DELETE", _LEASE.path(NAMESPACE, self._name), {"preconditions": precondition})

    async def _write(self, current: Object | None) -> bool:
        """False if someone else has written first."""
        metadata = {"name": self._name, "annotations": {_PROCESS: f"{_process_space()} {os.getpid()}"}}
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": _SECONDS, "renewTime": now}
        body = {"metadata": {**dig(current, "metadata", default={}), **metadata}, "spec": spec}
        asked_at = asyncio.get_running_loop().time()
        try:
            await self._api.send(
                "PUT" if current else "POST", _LEASE.path(NAMESPACE, self._name if current else ""), body
            )
        except KubeError as error:
            if error.status != 409:
                raise
            return False
        self._renewed_at = asked_at
        return True


def _has_lapsed(lease: Object, unchanged_since: float) -> bool:
    """By our own clock, unless it is far too old by its holder's, or its holder was here and is dead."""
    seconds = dig(lease, "spec", "leaseDurationSeconds", default=_SECONDS)
    renewed = datetime.fromisoformat(dig(lease, "spec", "renewTime", default=datetime.now(UTC).isoformat()))
    space, _, pid = dig(lease, "metadata", "annotations", _PROCESS, default="").rpartition(" ")
    return (
        time.monotonic() - unchanged_since > seconds
        or datetime.now(UTC) - renewed > timedelta(seconds=seconds) + _CLOCK_SKEW
        or (space == _process_space() and not Path("/proc", pid).exists())
    )


def _process_space() -> str:
    """Equal for two processes that can see each other in /proc."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}/{os.getuid()}"
