"""Bounds the rate of requests, for each project by itself, so that a busy one slows no other."""

import threading
import time

from moorage.model.errors import ThrottledError

_BURST_SECONDS = 2
_MOST_REMEMBERED = 10_000


class Throttle:
    def __init__(self, per_second: int) -> None:
        """0 means no limit."""
        self._rate, self._lock = per_second, threading.Lock()
        self._full_at: dict[str, float] = {}
        """When each key's allowance will be whole again."""

    def admit(self, key: str) -> None:
        if not self._rate:
            return
        with self._lock:
            now = time.monotonic()
            full_at = max(now, self._full_at.get(key, now)) + 1 / self._rate
            if full_at - now > _BURST_SECONDS:
                raise ThrottledError(f"Over the limit of {self._rate} requests a second; try again in 1 s", 1)
            if len(self._full_at) > _MOST_REMEMBERED:
                self._full_at = {other: moment for other, moment in self._full_at.items() if moment > now}
            self._full_at[key] = full_at
