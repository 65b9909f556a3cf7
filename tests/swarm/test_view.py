"""What is made of the managers' answers, in states that a real swarm is hard to hold in."""

from moorage.nodes.swarm import view
from moorage.nodes.swarm.view import SwarmView


def node(name, state="ready", reachability=None):
    record = {"Description": {"Hostname": name}, "Status": {"State": state}}
    if reachability:
        return record | {"Spec": {"Role": "manager"}, "ManagerStatus": {"Reachability": reachability}}
    return record | {"Spec": {"Role": "worker"}}


def task(slot, on, state, desired="running", **status):
    return {
        "ID": "t",
        "ServiceID": "s",
        "Slot": slot,
        "NodeID": on,
        "DesiredState": desired,
        "Status": {"State": state, **status},
    }


def test_a_wait_names_what_a_node_lacks():
    seen = SwarmView([node("a", "down"), node("a"), node("b", "down"), node("c", reachability="unreachable")])
    assert seen.waiting_for("a") is None
    assert "the node is down" in seen.waiting_for("b")
    assert "in touch" in seen.waiting_for("c")
    assert "join" in seen.waiting_for("d")
    assert "no leader" in SwarmView(error="no leader").waiting_for("a")


def test_of_three_managers_with_one_dead_only_that_one_can_go():
    states = ("reachable", "reachable", "unreachable")
    seen = SwarmView([*(node(str(index), reachability=state) for index, state in enumerate(states)), node("worker")])
    assert [seen.keeps_quorum_without(item) for item in seen.nodes[:3]] == [False, False, True]


def test_a_drain_awaits_only_successors_that_can_start():
    stopped = [task(slot, "old", "shutdown", "shutdown") for slot in (1, 2, 3)]
    crashing = [task(4, "old", "failed", "shutdown"), task(4, "new", "preparing")]
    successors = [
        task(1, "new", "running"),
        task(2, "new", "preparing"),
        task(3, None, "pending", Err="no suitable node"),
    ]
    due = view.still_starting("old", [*stopped, *crashing, *successors])
    assert view.task_names(due, [{"ID": "s", "Spec": {"Name": "web"}}]) == "web.2"
