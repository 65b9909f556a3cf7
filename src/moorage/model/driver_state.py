"""What a driver stores: one JSON object for each cluster, and one for the driver as a whole."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

from moorage.model.errors import MoorageError

Result = TypeVar("Result")


class State(ABC):
    """Updates compare and swap, so that no lock is held while a driver's code runs, or its replica is frozen."""

    def read(self) -> dict[str, Any]:
        """A copy, which is empty at first."""
        return dict(json.loads(self._load()[1]))

    def update(self, change: Callable[[dict[str, Any]], Result]) -> Result:
        """Stores what `change` makes of the object, and returns its result. If it raises, nothing is stored.

        It is called again if another thread or replica has written meanwhile, so it must have no other effect.
        """
        while True:
            version, before = self._load()
            result = change(data := json.loads(before))
            try:
                after = json.dumps(data)
            except (TypeError, ValueError) as error:
                raise MoorageError(f"A driver's state must be JSON: {error}") from None
            if after == before or self._swap(version, after):
                return result

    @abstractmethod
    def _load(self) -> tuple[int, str]:
        """The version, which is 0 until something is stored, and the text."""

    @abstractmethod
    def _swap(self, version: int, text: str) -> bool:
        """Stores the next version, unless `version` is no longer the latest."""


class MemoryState(State):
    """For a cluster that is not stored yet, and for tests."""

    def __init__(self) -> None:
        self._stored, self._lock = (0, "{}"), Lock()

    def _load(self) -> tuple[int, str]:
        return self._stored

    def _swap(self, version: int, text: str) -> bool:
        with self._lock:
            if is_latest := self._stored[0] == version:
                self._stored = (version + 1, text)
            return is_latest
