"""Follows the nodes that are starting, with one SSH session for each. A node that has come up is never asked again."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from moorage.drivers.contract import MoorageError
from moorage.drivers.hosts import remote
from moorage.drivers.hosts.records import Host, Member, Store

_NEED_ADDONS = ("overlay", "volumes", "dns-check")
_REST_SECONDS = 2


@dataclass
class Boot:
    waiting_for: str | None = "its programs to start"
    fault: str | None = None
    log_tail: str | None = None
    lacks_dns: bool = False
    next_session_at: float = 0


class BootWatch:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._boots: dict[str, dict[str, Boot]] = defaultdict(dict)
        self._listeners: dict[str, set[Callable[[], None]]] = defaultdict(set)

    def of(self, host: Host, member: Member) -> Boot:
        """What is known now. It starts a session if there is more to learn."""
        assert host.cluster
        with self._lock:
            boots = self._boots[host.cluster]
            if member.stage == "booted" and not (member.name in boots and boots[member.name].lacks_dns):
                boots.pop(member.name, None)
                return Boot(None)
            boot = boots.setdefault(member.name, Boot())
            if time.monotonic() >= boot.next_session_at:
                boot.next_session_at = float("inf")
                threading.Thread(target=self._follow, args=(host, boot), name="boot", daemon=True).start()
            return boot

    def listen(self, cluster: str, wake: Callable[[], None]) -> Callable[[], None]:
        def stop() -> None:
            with self._lock:
                self._listeners[cluster].discard(wake)
                if not self._listeners[cluster]:
                    del self._listeners[cluster]
                    self._boots.pop(cluster, None)

        with self._lock:
            self._listeners[cluster].add(wake)
        return stop

    def _follow(self, host: Host, boot: Boot) -> None:
        try:
            with remote.watch(host.session) as lines:
                for line in lines:
                    self._note(host, boot, *line.decode(errors="replace").rstrip("\n").split(" ", 2))
        except MoorageError as error:
            boot.waiting_for = f"word from its host ({error})"
        finally:
            boot.next_session_at = time.monotonic() + _REST_SECONDS

    def _note(self, host: Host, boot: Boot, state: str, program: str = "", log: str = "") -> None:
        boot.log_tail = log.replace("\t", "\n").strip() or None
        boot.fault = f"{program} keeps stopping; its last log lines:\n{boot.log_tail}" if state == "fault" else None
        # These wait for the add-ons, which may be installed only once the nodes are up.
        boot.lacks_dns = program in _NEED_ADDONS
        boot.waiting_for = program if state == "waiting" and not boot.lacks_dns else None
        if state == "up" or boot.lacks_dns:
            self._store.change_member(host, _mark_booted)
        with self._lock:
            listeners = list(self._listeners.get(str(host.cluster), ()))
        for wake in listeners:
            wake()


def _mark_booted(_: Host, member: Member) -> None:
    if member.stage == "started":
        member.stage = "booted"
