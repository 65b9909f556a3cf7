"""The one retry policy: exponential backoff, up to a number of tries or of seconds."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import tenacity

Result = TypeVar("Result")
Retried = type[Exception] | tuple[type[Exception], ...] | Callable[[BaseException], bool]


@dataclass(frozen=True, kw_only=True)
class Backoff:
    """The delay doubles from `first` to `longest`. When the tries or the seconds run out, the last error is raised."""

    first: float = 0.1
    longest: float = 1.0
    tries: float = math.inf
    seconds: float = math.inf

    def delay(self, failures: int) -> float:
        """After that many failures in a row, for a caller that has a loop of its own."""
        return min(self.longest, self.first * 2.0 ** min(max(failures, 1) - 1, 32))

    def call(
        self, attempt: Callable[[], Result], *, on: Retried, sleep: Callable[[float], None] = time.sleep
    ) -> Result:
        """`on` names or recognises the errors that are worth another try. `sleep` may raise, to end the tries."""
        return tenacity.Retrying(sleep=sleep, **self._options(on))(attempt)

    async def call_async(self, attempt: Callable[[], Awaitable[Result]], *, on: Retried) -> Result:
        async def awaited() -> Result:  # tenacity awaits only what is declared async.
            return await attempt()

        return await tenacity.AsyncRetrying(**self._options(on))(awaited)

    def _options(self, on: Retried) -> dict[str, Any]:
        is_retried = (lambda error: isinstance(error, on)) if isinstance(on, type | tuple) else on
        return {
            "retry": tenacity.retry_if_exception(is_retried),
            "wait": lambda state: self.delay(state.attempt_number),
            "stop": lambda state: state.attempt_number >= self.tries or state.seconds_since_start >= self.seconds,
            "reraise": True,
        }
