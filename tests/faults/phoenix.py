"""A worker that is killed before and after steps, and starts again at once. Usage: LEDGER SEED SHARE.

Each life is a fork of this process, which spares it the imports. The ledger holds the moments that have been
passed, so that each kills once at most; SHARE of them do.
"""

import os
import random
import signal
import sys
from pathlib import Path

from moorage.config import settings
from moorage.operations.engine import controller
from moorage.server import serve


def live(ledger, seed, share):
    execute = controller.execute

    def execute_between_deaths(step, run):
        groups = run.target.cluster.nodegroups
        state = " ".join(f"{group.key_stage}:{','.join(node.name for node in group.nodes)}" for group in groups)

        def perhaps_die(when):
            moment = f"{run.operation.action}|{when}|{step}|{state}"
            passed = [line.partition("\t")[0] for line in ledger.read_text().splitlines()]
            if moment not in passed:
                dies = random.Random(f"{seed} {len(passed)}").random() < share
                with ledger.open("a") as file:
                    print(moment, "killed" if dies else "spared", sep="\t", file=file)
                if dies:
                    os.kill(os.getpid(), signal.SIGKILL)

        perhaps_die("before")
        execute(step, run)
        perhaps_die("after")

    controller.execute = execute_between_deaths
    serve.serve(settings.load().model_copy(update={"role": "worker"}), background=False)


def main():
    ledger, child = Path(sys.argv[1]), 0
    ledger.touch()
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    while True:
        if not (child := os.fork()):
            live(ledger, sys.argv[2], float(sys.argv[3]))
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    main()
