"""Runs make targets in the given order, as many at a time as keep the processors busy. Usage: TARGET...

A real cluster costs processor time even while it waits, so one suite too many slows them all, and starves some.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

_CORES = len(os.sched_getaffinity(0))
_WATCH_SECONDS = 30
_SPARE_CORES = 0.6


class Job:
    def __init__(self, target: str, folder: Path) -> None:
        self.target, self.log, self.started = target, folder / target, time.monotonic()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(["make", target], stdout=log, stderr=subprocess.STDOUT)

    def report(self) -> str:
        """Prints its output, and returns the gist."""
        output = self.log.read_text(errors="replace")
        print(output, flush=True)
        verdict = "FAILED" if self.process.returncode else "ok"
        gist = f"make {self.target}: {verdict} after {time.monotonic() - self.started:.0f} s"
        return "\n    ".join([gist, *re.findall(r"^(?:FAILED|ERROR) .*|^E  .{,200}", output, re.MULTILINE)[-20:]])


def idle_seconds() -> float:
    idle, waiting_for_disk = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(waiting_for_disk)) / os.sysconf("SC_CLK_TCK")


def main(targets: list[str], folder: Path) -> bool:
    running: list[Job] = []
    idle: deque[float] = deque(maxlen=_WATCH_SECONDS)
    gists, passed = [], True
    while targets or running:
        idle.append(idle_seconds())
        has_room = idle[-1] - idle[0] > _SPARE_CORES * _WATCH_SECONDS
        if targets and len(running) < _CORES + has_room:
            running.append(Job(targets.pop(0), folder))
            idle.clear()
        time.sleep(1)
        for job in [job for job in running if job.process.poll() is not None]:
            running.remove(job)
            gists.append(job.report())
            passed &= job.process.returncode == 0
    print(*gists, sep="\n")
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logs:
        sys.exit(0 if main(sys.argv[1:], Path(logs)) else 1)
