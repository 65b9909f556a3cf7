"""Runs a program from asyncio, so that it never outlives the task that started it."""

import asyncio
import logging
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from moorage.model.errors import MoorageError

log = logging.getLogger(__name__)
_GRACE_SECONDS = 5


class Result(NamedTuple):
    status: int
    output: str
    errors: str


async def run(command: Sequence[str], env: Mapping[str, str], *, seconds: float, stdin: bytes = b"") -> Result:
    """Raises TimeoutError."""
    if shutil.which(command[0]) is None:
        raise MoorageError(f"The program {command[0]} is missing; install it")
    log.debug("Running %s", " ".join(command[:3]))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *_die_with_us(), *command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(stdin), seconds)
    finally:
        # Asked first, helm writes down that it was stopped.
        for how in (signal.SIGTERM, signal.SIGKILL):
            if process.returncode is None:
                with suppress(ProcessLookupError, TimeoutError):
                    process.send_signal(how)
                    await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
    return Result(await process.wait(), output.decode(errors="replace"), errors.decode(errors="replace"))


@cache
def _die_with_us() -> tuple[str, ...]:
    """After kill -9, a helm that lived on would work outside the lock. preexec_fn is not safe beside threads."""
    setpriv = shutil.which("setpriv")
    return (setpriv, "--pdeathsig=KILL", "--") if setpriv else ()
