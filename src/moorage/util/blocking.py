"""Keeps blocking calls off the HTTP server's event loop, where one slow call would stall every request.

What may block says so on entry. A route that forgets its thread then fails in its first test, however fast the call.
"""

import asyncio
from weakref import WeakSet

_protected: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


def protect_event_loop() -> None:
    """The running one. Other loops, such as an apply's own, serve one caller and may block."""
    _protected.add(asyncio.get_running_loop())


def forbid_on_event_loop(what: str) -> None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return
    if loop in _protected:
        raise RuntimeError(f"{what} was used on the server's event loop; call it from a thread")
