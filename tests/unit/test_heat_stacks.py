"""Moments in a stack's life that are too short to meet at will in a real Heat."""

from dataclasses import replace
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from moorage.drivers.heat import stacks
from moorage.drivers.heat.builtin import MESOS_UBUNTU
from moorage.drivers.heat.servers import Group
from moorage.model.errors import MoorageError
from tests.support.records import a_cluster, a_template


@pytest.mark.parametrize(
    ("statuses", "disable_rollback", "message"),
    [
        (["UPDATE_FAILED", "ROLLBACK_IN_PROGRESS", "ROLLBACK_COMPLETE"], False, "failed, and was rolled back: quota"),
        (["UPDATE_FAILED", "UPDATE_COMPLETE"], True, "failed: quota"),
        (["UPDATE_FAILED"], False, "failed: quota"),
    ],
    ids=["a rollback follows", "none was asked for", "the engine died before it"],
)
def test_a_failed_update_ends_with_its_rollback(monkeypatch, statuses, disable_rollback, message):
    coming = chain(statuses, repeat(statuses[-1]))
    stack = {"id": "1", "stack_name": "s", "stack_status_reason": "quota", "creation_time": "2026-01-01", "tags": None}

    def call(_self, _method, path, **_):
        if path.endswith("/events"):
            return {"events": []}
        return {"stack": stack | {"stack_status": next(coming), "disable_rollback": disable_rollback}}

    monkeypatch.setattr(stacks, "time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr(stacks.Stacks, "_call", call)
    with pytest.raises(MoorageError, match=message):
        stacks.Stacks(None, a_cluster(a_template()), lambda *_: None).watch(SimpleNamespace(path="/stacks/s/1"))


def test_no_master_is_added_to_replace_one_that_cannot_be_replaced():
    """In a Mesos cluster of the first release. A renewal asks for one more, and no request's check stands before it."""
    cluster = a_cluster(a_template())
    inventory = SimpleNamespace(servers=lambda _: ["the master"], holder=lambda _: None)
    stack = SimpleNamespace(
        inventory=inventory, root=SimpleNamespace(facts={}), target=SimpleNamespace(cluster=cluster)
    )
    with pytest.raises(MoorageError, match="masters cannot be replaced"):
        Group(stack, replace(cluster.masters, node_count=2), MESOS_UBUNTU).ensure()
