"""Runs make targets in the given order, as many at a time as keep the processors busy. Usage: TARGET...

A real cluster costs processor time even while it waits, so one suite too many slows them all, and starves some.
Nothing that a target has started outlives this process, also when it is interrupted.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

_CORES = len(os.sched_getaffinity(0))
_WATCH_SECONDS = 10
_SPARE_CORES = 0.5
_TEARDOWN_SECONDS = 120
# The scheduler weighs a whole cluster, which is one cgroup, like one thread outside it. This makes it three.
_NICENESS = 5
_PR_SET_CHILD_SUBREAPER = 36
_NOTABLE = re.compile(r"^(?:FAILED|ERROR) .*|^E  .{,200}|(?<==== )\d+ \w+.* in [\d.]+s", re.MULTILINE)


class Job:
    def __init__(self, target: str, folder: Path) -> None:
        self.target, self.log, self.started = target, folder / target, time.monotonic()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["make", target], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def report(self) -> str:
        """Prints its output, and returns its part of the summary."""
        output = self.log.read_text(errors="replace")
        print(output, flush=True)
        verdict = "FAILED" if self.process.returncode else "ok"
        heading = f"make {self.target}: {verdict} after {time.monotonic() - self.started:.0f} s"
        return "\n    ".join([heading, *_NOTABLE.findall(output)[-20:]])


def idle_seconds() -> float:
    idle, waiting_for_disk = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(waiting_for_disk)) / os.sysconf("SC_CLK_TCK")


def reap(running: list[Job]) -> None:
    """Collects the jobs that have ended, and the daemons that we have adopted."""
    jobs = {job.process.pid: job.process for job in running}
    with suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if job := jobs.pop(ended.si_pid, None):
                job.wait()
            else:
                os.waitpid(ended.si_pid, 0)


def children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((path / "stat").read_text().rpartition(")")[2].split()[1]) == os.getpid():
                found.append(int(path.name))
    return found


def clean_up(running: list[Job]) -> None:
    """On SIGINT pytest still runs its teardown, which deletes the clusters. What is left after that is killed."""
    for job in running:
        with suppress(ProcessLookupError):
            os.killpg(job.process.pid, signal.SIGINT)
    deadline = time.monotonic() + _TEARDOWN_SECONDS
    while any(job.process.returncode is None for job in running) and time.monotonic() < deadline:
        time.sleep(0.1)
        reap(running)
    while left := children():
        for pid in left:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
        reap(running)


def main(targets: list[str], folder: Path) -> bool:
    interrupts: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: interrupts.append(received))
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.nice(_NICENESS)
    running: list[Job] = []
    idle: deque[float] = deque(maxlen=_WATCH_SECONDS + 1)
    summary, passed = [], True
    started, idle_before = time.monotonic(), idle_seconds()
    try:
        while (targets or running) and not interrupts:
            idle.append(idle_seconds())
            has_room = len(idle) == idle.maxlen and idle[-1] - idle[0] > _SPARE_CORES * _WATCH_SECONDS
            if targets and len(running) < _CORES + has_room:
                running.append(Job(targets.pop(0), folder))
                idle.clear()
            time.sleep(1)
            reap(running)
            for job in [job for job in running if job.process.returncode is not None]:
                running.remove(job)
                summary.append(job.report())
                passed &= job.process.returncode == 0
    finally:
        clean_up(running)
    summary += [*(job.report() for job in running), *(f"make {target}: not run" for target in targets)]
    passed, took = passed and not interrupts, time.monotonic() - started
    verdict = "Interrupted" if interrupts else "All passed" if passed else "FAILED"
    share = (idle_seconds() - idle_before) / (took * (os.cpu_count() or 1))
    print(*summary, f"{verdict} after {took:.0f} s, with the processors {share:.0%} idle", sep="\n")
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logs:
        sys.exit(0 if main(sys.argv[1:], Path(logs)) else 1)
