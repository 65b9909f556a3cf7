"""Tells waiters in this process that an operation's row has changed, so that they need not poll.

A ring is only a hint to look again: every waiter also looks now and then by itself.
"""

import threading
from collections.abc import Callable


class Bell:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: set[tuple[str, Callable[[], object]]] = set()

    def listen(self, key: str, callback: Callable[[], object]) -> Callable[[], None]:
        """`key` is an operation's id, or a cluster's for its new operations. Returns what ends the listening."""
        with self._lock:
            self._listeners.add((key, callback))

        def stop() -> None:
            with self._lock:
                self._listeners.discard((key, callback))

        return stop

    def ring(self, key: str) -> None:
        with self._lock:
            for wanted, callback in self._listeners:
                if wanted == key:
                    callback()
