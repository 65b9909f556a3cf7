"""A node's first process: starts its programs in order, restarts them, and says how they are doing.

The main thread owns all state and sleeps until a signal: a child's end, or a probe thread's news.
"""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local.runtime import linux, probes
from moorage.drivers.local.runtime.daemon import Spec

LOG_FOLDER = "var/log/moorage"
STATUS_FILE = "status.json"
COMMANDS_FILE = "commands.json"
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}
_STABLE_SECONDS = 60
_QUICK_EXIT_SECONDS = 8
_LOG_LIMIT = 10 * 1024 * 1024


class _Unit:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.name: str = spec["name"]
        self.process: subprocess.Popen[bytes] | None = None
        self.active = False
        self.ready = False
        self.attempt = 0
        self.passed = -1  # The last attempt whose probe passed.
        self.started_at = 0.0
        self.not_before = 0.0
        self.exits = 0
        self.quick_exits = 0
        self.exit_status: int | None = None

    def status(self) -> Spec:
        exits = {"exits": self.exits, "quick_exits": self.quick_exits, "exit_status": self.exit_status}
        return {"name": self.name, "ready": self.ready, "running": self.process is not None, **exits}


class Init:
    def __init__(self, processes: list[Spec], logs: Path) -> None:
        self._units = {spec["name"]: _Unit(spec) for spec in processes}
        self._logs = logs
        self._published = ""

    def run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        while True:
            self._reap()
            for unit in self._units.values():
                if self._is_due(unit):
                    self._start(unit)
            with suppress(OSError):  # A full disk must not stop the node.
                self._trim_logs()
                self._publish()
            now = time.monotonic()
            delays = [unit.not_before - now for unit in self._units.values() if unit.not_before > now]
            received = signal.sigtimedwait(_SIGNALS, min([10, *delays]))
            if received and received.si_signo == signal.SIGTERM:
                return self._stop_all()
            if received and received.si_signo == signal.SIGHUP:
                with suppress(OSError, ValueError, KeyError):
                    self._change_commands()

    def _change_commands(self) -> None:
        for name, argv in json.loads((self._logs / COMMANDS_FILE).read_text()).items():
            unit = self._units[name]
            if argv != unit.spec["argv"]:
                unit.spec["argv"] = argv
                if unit.process:  # For a restart it is killed: etcd would wait seconds for its clients to leave.
                    os.kill(unit.process.pid, signal.SIGKILL if argv else signal.SIGTERM)
        (self._logs / COMMANDS_FILE).unlink()

    def _is_due(self, unit: _Unit) -> bool:
        return (
            not unit.active
            and not unit.ready
            and time.monotonic() >= unit.not_before
            and all(self._units[name].ready for name in unit.spec["after"])
        )

    def _start(self, unit: _Unit) -> None:
        unit.active, unit.started_at = True, time.monotonic()
        if unit.spec["argv"]:
            try:
                unit.process = self._spawn(unit)
            except OSError as error:
                with suppress(OSError), (self._logs / f"{unit.name}.log").open("a") as log:
                    print(f"cannot run {unit.spec['argv'][0]}: {error.strerror}", file=log)
                self._record_exit(unit, 127)
                return
        if unit.spec["probe"]:
            threading.Thread(target=self._probe, args=(unit, unit.attempt), daemon=True).start()
        else:
            unit.ready = not unit.spec["once"]

    def _spawn(self, unit: _Unit) -> subprocess.Popen[bytes]:
        def in_child() -> None:
            linux.die_with_parent()
            if unit.spec["urgent"]:
                with suppress(PermissionError):
                    os.nice(-10)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

        for path in unit.spec["stale_files"]:
            Path(path).unlink(missing_ok=True)
        with (self._logs / f"{unit.name}.log").open("a") as log:
            return subprocess.Popen(
                unit.spec["argv"],
                env=unit.spec["env"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=in_child,
            )

    def _probe(self, unit: _Unit, attempt: int) -> None:
        kind, target = unit.spec["probe"]
        if probes.wait(kind, target, lambda: unit.attempt == attempt):
            unit.passed = attempt
            os.kill(os.getpid(), signal.SIGUSR1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for unit in self._units.values():
                    if unit.process and unit.process.pid == ended[0]:
                        unit.process.returncode = os.waitstatus_to_exitcode(ended[1])
                        self._record_exit(unit, unit.process.returncode)
        for unit in self._units.values():
            unit.ready = unit.ready or unit.passed == unit.attempt

    def _record_exit(self, unit: _Unit, status: int) -> None:
        unit.process, unit.active = None, False
        unit.attempt += 1
        unit.ready = unit.spec["once"] and status == 0
        if unit.ready:
            unit.exits = unit.quick_exits = 0
            return
        lifetime = time.monotonic() - unit.started_at
        unit.exit_status = status
        unit.exits = 1 if lifetime > _STABLE_SECONDS else unit.exits + 1
        unit.quick_exits = unit.quick_exits + 1 if lifetime < _QUICK_EXIT_SECONDS else 0
        unit.not_before = time.monotonic() + min(10, 0.1 * 2 ** min(unit.exits, 7))

    def _publish(self) -> None:
        status = json.dumps([unit.status() for unit in self._units.values()])
        if status != self._published:
            (self._logs / "status.new").write_text(status)
            (self._logs / "status.new").replace(self._logs / STATUS_FILE)
            self._published = status

    def _trim_logs(self) -> None:
        for log in self._logs.glob("*.log"):
            if log.stat().st_size > _LOG_LIMIT:
                with log.open("r+b") as file:
                    file.seek(-_LOG_LIMIT // 10, os.SEEK_END)
                    tail = file.read()
                    file.truncate(0)
                    os.pwrite(file.fileno(), tail, 0)

    def _stop_all(self) -> None:
        for unit in self._units.values():
            if unit.process:
                unit.process.kill()
                unit.process.wait()
