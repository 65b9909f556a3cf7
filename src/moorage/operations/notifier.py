"""Tells waiters that a record has changed, so that they need not poll.

A notification is only a hint: every waiter also reads the record now and then by itself.
"""

import threading
from collections import defaultdict
from collections.abc import Callable


class Notifier:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, set[Callable[[], object]]] = defaultdict(set)
        self.broadcast: Callable[[str], None] = lambda key: None
        """To the other replicas."""

    def listen(self, key: str, callback: Callable[[], object]) -> Callable[[], None]:
        """`key` is an operation's id, or a cluster's for the requests to it. Returns what ends the listening."""
        with self._lock:
            self._listeners[key].add(callback)

        def stop() -> None:
            with self._lock:
                self._listeners[key].discard(callback)
                if not self._listeners[key]:
                    del self._listeners[key]

        return stop

    def notify(self, key: str) -> None:
        self.notify_locally(key)
        self.broadcast(key)

    def notify_locally(self, key: str) -> None:
        with self._lock:
            for callback in self._listeners.get(key, ()):
                callback()
