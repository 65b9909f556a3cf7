"""The old release's stand-in driver, which can hang in a chosen step until its server is killed.

The file `gate-CLUSTER` holds a method's name and a number. That call does its work, renames the file to
`reached-CLUSTER`, and never returns, so the step has had its effect and is not recorded.
"""

import threading
from collections import Counter

from tests.support.fake_driver import FakeDriver

_calls = Counter()


def _gated(method):
    def call(self, target, *arguments):
        getattr(FakeDriver, method)(self, target, *arguments)
        name = target.cluster.name
        gate = self.context.folder / f"gate-{name}"
        if gate.exists():
            _calls[name, method] += 1
            if gate.read_text() == f"{method} {_calls[name, method]}":
                gate.rename(gate.with_name(f"reached-{name}"))
                threading.Event().wait()

    return call


class GatedDriver(FakeDriver):
    ensure_nodegroup = _gated("ensure_nodegroup")
    delete_machine = _gated("delete_machine")
    delete_nodegroup = _gated("delete_nodegroup")
    rotate_credential = _gated("rotate_credential")
