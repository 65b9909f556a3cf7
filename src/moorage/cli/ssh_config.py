"""Asks the user's own OpenSSH how it would reach a host, so that ~/.ssh/config and known_hosts count."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from moorage.client import Login
from moorage.model.errors import MoorageError

_DESTINATION = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@-]*)@)?\[?(?P<host>\w[\w.-]*)\]?(?::(?P<port>[0-9]{1,5}))?", re.ASCII
)
_MOST_JUMPS = 4
_KEY_BYTES = 20_000


class Destination(NamedTuple):
    host: str
    user: str | None
    port: int | None


class Way(NamedTuple):
    """One login that may work."""

    login: Login
    source: str
    """Where its key is from."""


def destination(text: str) -> Destination:
    match = _DESTINATION.fullmatch(text.strip())
    if not match or not 0 < int(match["port"] or 22) < 65536:
        raise MoorageError(f"{text[:80]!r} is not of the form [USER@]HOST[:PORT], with a name or an IPv4 address")
    return Destination(match["host"], match["user"], int(match["port"]) if match["port"] else None)


@dataclass(frozen=True, kw_only=True)
class SshConfig:
    file: Path | None
    key: Path | None
    agent: bool
    server_is_here: bool
    """Another machine's server cannot use our agent, and is sent no key that the user has not named."""

    def route(self, target: Destination, jump: str | None = None, depth: int = 0) -> list[list[Way]]:
        """For each jump host and then the host, the logins to try."""
        if depth > _MOST_JUMPS:
            raise MoorageError(f"There are more than {_MOST_JUMPS} jump hosts on the way to {target.host}")
        options = self._options(target, self.file)
        if not jump and options["proxycommand"]:
            raise MoorageError(f"The server runs no ProxyCommand, as {target.host} has; use ProxyJump or --jump")
        jumps = next(iter([jump] if jump else options["proxyjump"]), "none")
        before, _, last = jumps.rpartition(",")
        earlier = [] if last == "none" else self.route(destination(last), before or None, depth + 1)
        login = Login(options["hostname"][0], options["user"][0], int(options["port"][0]))
        ways = list(self._ways(replace(login, host_key=_known_key(login, options)), target, options, is_jump=depth > 0))
        if not ways:
            raise MoorageError(f"There is no key to log in to {target.host} with; name one with --key, or use --agent")
        return [*earlier, ways]

    def _ways(
        self, login: Login, target: Destination, options: dict[str, list[str]], *, is_jump: bool
    ) -> Iterator[Way]:
        files = [self.key] if self.key else []
        if is_jump or not (self.key or self.agent):
            named = options["identityfile"]
            if self.server_is_here or named != self._options(target, Path(os.devnull))["identityfile"]:
                files += [path for text in named if (path := _expanded(text, login)).is_file()]
        for path in files:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                yield Way(replace(login, private_key=file.read(_KEY_BYTES)), f"the key {path}")
        named_agent = next(iter(options["identityagent"]), "SSH_AUTH_SOCK")
        socket = os.environ.get(named_agent.removeprefix("$")) or ("/" in named_agent and named_agent)
        if socket and self.server_is_here and (self.agent or is_jump or not self.key):
            yield Way(replace(login, agent_socket=str(_expanded(socket, login))), f"the agent at {socket}")

    def _options(self, target: Destination, file: Path | None) -> dict[str, list[str]]:
        flags = {"-F": file, "-l": target.user, "-p": target.port}
        given = (word for flag, value in flags.items() if value for word in (flag, str(value)))
        result = _run("ssh", "-G", *given, "--", target.host)
        if result.returncode:
            raise MoorageError(f"OpenSSH cannot read its configuration: {result.stderr.strip()}")
        options = defaultdict(list)
        for name, _, value in (line.partition(" ") for line in result.stdout.splitlines()):
            options[name].append(value)
        return options


def _known_key(login: Login, options: dict[str, list[str]]) -> str | None:
    name = next(iter(options["hostkeyalias"]), login.address if login.port == 22 else f"[{login.address}]:{login.port}")
    files = " ".join(options["userknownhostsfile"] + options["globalknownhostsfile"]).split()
    found = "".join(_run("ssh-keygen", "-F", name, "-f", str(_expanded(file, login))).stdout for file in files)
    revoked = re.findall(r"(?m)^@revoked \S+ (\S+ \S+)", found)
    return next((key for key in re.findall(r"(?m)^[^#@\s]\S* (\S+ \S+)", found) if key not in revoked), None)


def _expanded(text: str, login: Login) -> Path:
    tokens = {"%": "%", "d": str(Path.home()), "h": login.address, "p": str(login.port), "r": login.user}
    return Path(re.sub("%([%dhpr])", lambda match: tokens[match[1]], text)).expanduser()


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise MoorageError(f"This needs {command[0]}; install OpenSSH's client") from None
