"""Tells waiters that an operation's row has changed, so that they need not poll.

A ring is only a hint to look again: every waiter also looks now and then by itself.
"""

import threading
from collections import defaultdict
from collections.abc import Callable


class Notifier:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, set[Callable[[], object]]] = defaultdict(set)
        self.tell_others: Callable[[str], None] = lambda key: None

    def listen(self, key: str, callback: Callable[[], object]) -> Callable[[], None]:
        """`key` is an operation's id, or a cluster's for its new operations. Returns what ends the listening."""
        with self._lock:
            self._listeners[key].add(callback)

        def stop() -> None:
            with self._lock:
                self._listeners[key].discard(callback)
                if not self._listeners[key]:
                    del self._listeners[key]

        return stop

    def ring(self, key: str) -> None:
        self.ring_here(key)
        self.tell_others(key)

    def ring_here(self, key: str) -> None:
        with self._lock:
            for callback in self._listeners.get(key, ()):
                callback()
