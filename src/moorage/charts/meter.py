"""Where an apply reports its actions. This one keeps nothing; `prometheus` has the one that does."""

from collections.abc import Iterator
from contextlib import contextmanager


class Meter:
    @contextmanager
    def measuring(self, action: str, *labels: str, timeout: float | None = None) -> Iterator[None]:
        yield
