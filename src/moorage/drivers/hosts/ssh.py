"""Runs scripts on a host through OpenSSH. No key touches a disk, and nothing of this machine's own set-up counts."""

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from moorage.drivers.contract import InvalidError, MoorageError, UnavailableError

Chunk = bytes | Path
"""A path stands for the file's bytes."""
_ALIAS = "pinned"
_OPTIONS = {
    "BatchMode": "yes",
    "ConnectTimeout": 10,
    "ServerAliveInterval": 5,
    "ServerAliveCountMax": 3,
    "GlobalKnownHostsFile": "/dev/null",
    "HostKeyAlias": _ALIAS,
    "CheckHostIP": "no",
    "UpdateHostKeys": "no",
    "LogLevel": "ERROR",
    # The quickest of the default ciphers, and a node's programs are some hundred megabytes.
    "Ciphers": "^aes128-gcm@openssh.com",
}
# The script comes first on standard input, so that sudo's log and `ps` stay short.
_RUN_SCRIPT = 'IFS= read -r -d "" script && eval "$script"'
_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[a-z0-9@.-]+) +([A-Za-z0-9+/]+=*)")


class UnreachableError(UnavailableError):
    """No session could be had, or it was cut."""


class RefusedError(MoorageError):
    """The host, its key or its sudo is not as it was registered."""


@dataclass(frozen=True, kw_only=True)
class Login:
    address: str
    user: str
    port: int = 22
    private_key: str | None = field(default=None, repr=False)
    agent_socket: str | None = None
    host_key: str | None = None
    """As in known_hosts: the type, and the key."""
    jump: "Login | None" = None

    @property
    def fingerprint(self) -> str | None:
        if not self.host_key:
            return None
        digest = hashlib.sha256(base64.b64decode(self.host_key.split()[1])).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def pinned(login: Login) -> Login:
    """With the keys of the host and its jump hosts. One that was given as a fingerprint, or not at all, is fetched."""
    login = replace(login, private_key=login.private_key and _usable(login.private_key))
    login = replace(login, jump=login.jump and pinned(login.jump))
    given = (login.host_key or "").strip()
    if match := _KEY.search(given):
        with suppress(ValueError):
            base64.b64decode(match[2], validate=True)
            return replace(login, host_key=f"{match[1]} {match[2]}")
    if given and not given.startswith("SHA256:"):
        raise InvalidError(f"The host key of {login.address} must be a public key, or a fingerprint such as SHA256:...")
    with ExitStack() as stack:
        seen = _in_memory(stack, "")
        learning = {
            "StrictHostKeyChecking": "accept-new",
            "UserKnownHostsFile": seen,
            "PreferredAuthentications": "none",
        }
        result = subprocess.run(
            [*_command(login, stack, learning), "true"], stdin=subprocess.DEVNULL, capture_output=True
        )
        if not (match := _KEY.search(Path(seen).read_text())):
            raise _failure(login, result.stderr)
    found = replace(login, host_key=f"{match[1]} {match[2]}")
    if given and given != found.fingerprint:
        raise RefusedError(f"{login.address} shows the {match[1]} key {found.fingerprint}, and not {given}")
    return found


@dataclass(frozen=True)
class Session:
    """How to run a script as root on one host. Setting `stop` breaks it off."""

    login: Login
    sudo: bool
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self, script: str, *arguments: object, send: Iterable[Chunk] = (), seconds: float = 300) -> str:
        with self.stream(script, *arguments, send=send, seconds=seconds) as output:
            return output.read().decode(errors="replace")

    @contextmanager
    def stream(
        self, script: str, *arguments: object, send: Iterable[Chunk] = (), seconds: float = 300
    ) -> Iterator[IO[bytes]]:
        """Its output, to be read to the end. A script that fails raises its last words."""
        words = ["sudo", "-n"] * self.sudo + ["bash", "-c", _RUN_SCRIPT, "moorage", *map(str, arguments)]
        problems: list[BaseException] = []
        with ExitStack() as stack:
            errors = stack.enter_context(os.fdopen(os.memfd_create("errors"), "w+b"))
            command = [*_command(self.login, stack), shlex.join(words)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
            assert process.stdout
            threading.Thread(target=self._guard, args=(process, seconds), daemon=True).start()
            feeder = threading.Thread(target=_feed, args=(process, script, send, problems), daemon=True)
            feeder.start()
            try:
                yield process.stdout
                process.wait()
            finally:
                process.kill()
                process.wait()
                process.stdout.close()
                feeder.join()
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 4000))
            said = errors.read()
        if problems:
            raise problems[0]
        if process.returncode < 0:
            raise UnreachableError(f"The host {self.login.address} did not finish in {seconds:.0f} s")
        if process.returncode == 255:
            raise _failure(self.login, said)
        if process.returncode:
            last = " ".join(said.decode(errors="replace").strip().splitlines()[-3:])
            if self.sudo and re.search(r"\bsudo: ", last):
                raise RefusedError(f"{self.login.user} needs sudo with no password on {self.login.address}: {last}")
            raise MoorageError(f"On the host {self.login.address}: {last or f'exit status {process.returncode}'}")

    def _guard(self, process: subprocess.Popen[bytes], seconds: float) -> None:
        for _ in range(int(seconds * 4) + 1):
            if self.stop.wait(0.25) or process.returncode is not None:
                break
        process.kill()


def _feed(process: subprocess.Popen[bytes], script: str, send: Iterable[Chunk], problems: list[BaseException]) -> None:
    assert process.stdin
    try:
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(script.encode() + b"\0")
            for chunk in send:
                if isinstance(chunk, bytes):
                    pipe.write(chunk)
                    continue
                pipe.flush()
                with chunk.open("rb") as file:
                    while os.sendfile(pipe.fileno(), file.fileno(), None, 1 << 24):
                        pass
    except BaseException as error:
        problems.append(error)
        process.kill()


def _command(login: Login, stack: ExitStack, overrides: dict[str, str] | None = None, *more: str) -> list[str]:
    _require("ssh")
    options = {
        **_OPTIONS,
        "StrictHostKeyChecking": "yes",
        "UserKnownHostsFile": _in_memory(stack, f"{_ALIAS} {login.host_key}\n"),
        "PreferredAuthentications": "publickey",
        "IdentityFile": _in_memory(stack, login.private_key) if login.private_key else "none",
        "IdentityAgent": f'"{login.agent_socket.replace("%", "%%")}"' if login.agent_socket else "none",
        **(overrides or {}),
    }
    if login.jump:
        through = _command(login.jump, stack, None, "-W", f"[{login.address}]:{login.port}")
        options["ProxyCommand"] = shlex.join(through).replace("%", "%%")
    settings = (f"-o{name}={value}" for name, value in options.items())
    return ["ssh", "-F", "/dev/null", *settings, *more, "-p", str(login.port), "-l", login.user, "--", login.address]


def _require(program: str) -> None:
    if not shutil.which(program):
        raise MoorageError(f"The hosts driver needs OpenSSH's client, {program}, on the server's machine")


def _in_memory(stack: ExitStack, text: str) -> str:
    """By our process's id, since ssh closes the descriptors that it inherits."""
    descriptor = os.memfd_create("ssh")
    stack.callback(os.close, descriptor)
    os.fchmod(descriptor, 0o600)
    os.write(descriptor, text.encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _usable(private_key: str) -> str:
    _require("ssh-keygen")
    text = "".join(f"{line.strip()}\n" for line in private_key.strip().splitlines())
    with ExitStack() as stack:
        command = ["ssh-keygen", "-y", "-P", "", "-f", _in_memory(stack, text)]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if "passphrase" in said.stderr:
        raise InvalidError(
            "The private key has a passphrase; add it to an agent and use that, or make a key without one"
        )
    if said.returncode:
        raise InvalidError("The private key is none that OpenSSH can read; perhaps it is the public half")
    return text


def _failure(login: Login, said: bytes) -> MoorageError:
    text = said.decode(errors="replace")
    whose = f"The host {login.address}" + (f", or its jump host {login.jump.address}," if login.jump else "")
    if "Host key verification failed" in text:
        return RefusedError(
            f"{whose} shows another key than the one that is pinned. If it was reinstalled, remove it and add it again"
        )
    if refusal := re.search(r"(\S+): Permission denied", text):
        return RefusedError(f"The login {refusal[1]} was refused; check the user, and the key or the agent")
    cause = next((line for line in text.splitlines() if line.strip()), "the session was cut")
    return UnreachableError(
        f"The host {login.address} cannot be reached over SSH ({cause.removeprefix('ssh: ').strip()})"
    )
