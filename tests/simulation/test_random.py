"""Random requests, cancels, pauses, crashes and outages, at any moment. SIMULATION_SEEDS says how many runs."""

import os
import random
from contextlib import suppress

import pytest

from moorage.model.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from moorage.reconcile import steps
from tests.simulation.simulation import BrokenRule, Crash
from tests.support.world import MASTERS, WORKERS

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", 100)))
GROUPS = (WORKERS, WORKERS, "blue", "green")


class Chaos:
    """It keeps its own account of what each accepted request asked for."""

    def __init__(self, simulation, seed):
        self.simulation, self.world, self.rng = simulation, simulation.world, random.Random(seed)
        self.asked = {}
        """By operation, in the order accepted: the counts that it names, with None for a group that goes."""
        self.requests_left = self.rng.randint(2, 12)
        self.eagerness = self.rng.choice([0.05, 0.15, 0.5])
        self.mishap_rate = self.rng.choice([0, 0.02, 0.1])
        self.cancels_running = self.rng.random() < 0.5
        self.has_broken_off = False
        masters, workers = self.rng.choice([1, 1, 3]), self.rng.randint(0, 3)
        self.asked[simulation.create(masters, workers).uuid] = {MASTERS: masters, WORKERS: workers}
        simulation.at_moment = self.at_moment

    def play(self):
        rng, simulation = self.rng, self.simulation
        for _ in range(3000):
            if rng.random() < self.eagerness:
                self.act_as_a_user()
            is_waiting = simulation.turn()
            if is_waiting is None:
                self.check_at_rest()
                if not self.requests_left:
                    return
                self.act_as_a_user()
            elif is_waiting and (paused := [item for item in simulation.unfinished()[:1] if item.paused]):
                simulation.steer(paused[0], "resume")
            elif is_waiting:
                for _ in range(min(len(self.world.pending), rng.randint(1, 6))):
                    self.world.pending.pop(rng.randrange(len(self.world.pending)))
        raise AssertionError("it never ends")

    def act_as_a_user(self):
        rng, simulation = self.rng, self.simulation
        with suppress(ConflictError, InvalidError, NotFoundError):
            if rng.random() < 0.35 and (unfinished := simulation.unfinished()):
                self.steer(rng.choice(unfinished))
            elif self.requests_left:
                self.requests_left -= 1
                operation, counts = self.request()
                self.asked.setdefault(operation.uuid, counts)

    def steer(self, operation):
        if self.rng.random() < 0.25:
            self.simulation.steer(operation, "pause")
        elif operation.action != "create" and (self.cancels_running or not operation.started_at):
            self.has_broken_off |= not self.simulation.steer(operation, "cancel").withdrawn

    def request(self):
        rng, simulation = self.rng, self.simulation
        group, count, own = rng.choice(GROUPS), rng.randint(0, 4), rng.choice(GROUPS[2:])
        match rng.choice([*3 * ["resize", "add"], "remove", "masters", "patch", "label", "drop", "upgrade", "rotate"]):
            case "resize":
                return simulation.resize(count, group), {group: count}
            case "remove":
                return simulation.resize(count, group, self.world.members(group)[:1]), {group: count}
            case "masters":
                return simulation.resize(count | 1, MASTERS), {MASTERS: count | 1}
            case "patch":
                return simulation.update(node_count=count, rollback=rng.random() < 0.5), {WORKERS: count}
            case "label":
                return simulation.update_group(group, node_labels={"size": str(count)}), {}
            case "add":
                return simulation.add_group(own, count), {own: count}
            case "drop":
                return simulation.delete_group(own), {own: None}
            case "upgrade":
                return simulation.upgrade(max_batch_size=rng.randint(1, 2), force=True), {}
            case "rotate":
                return simulation.rotate_ca(), {}

    def at_moment(self, moment, step):
        if moment == "before" and isinstance(step, steps.EnsureNodeGroup):
            self.check_growth(step.group)
        if self.rng.random() < self.mishap_rate:
            mishap = self.rng.choice(["crash", "outage", "request"] if step else ["crash"])
            self.simulation.transcript.append(f"  ({mishap} {moment})")
            if mishap == "crash":
                raise Crash
            if mishap == "outage":
                raise UnavailableError("503")
            self.act_as_a_user()

    def check_growth(self, group):
        """No machine is made for a request whose turn has not come, or that was withdrawn."""
        history = self.simulation.history()
        in_force = [item for item in history if item.started_at or (item.finished_at and not item.withdrawn)]
        most = max(self.asked.get(item.uuid, {}).get(group.name) or 0 for item in in_force)
        surge = 2 if self.simulation.unfinished()[0].action in ("upgrade", "rotate-ca") else 0
        allowed = most + surge + len(group.nodes_to_remove)
        if group.node_count > max(allowed, len(self.world.members(group.name))):
            raise BrokenRule(f"{group.name} grows to {group.node_count}, and no operation has asked for over {most}")

    def check_at_rest(self):
        cluster, history, world = self.simulation.cluster, self.simulation.history(), self.world
        counts = {}
        for item in history:
            counts |= {} if item.withdrawn else self.asked.get(item.uuid, {})
        assert not any(item.status.busy for item in (cluster, *cluster.nodegroups))
        if not self.has_broken_off:
            assert not [item.reason for item in history if item.state == "failed"]
            assert cluster.status.settled
            assert {group.name: group.node_count for group in cluster.nodegroups} == {
                name: count for name, count in counts.items() if count is not None
            }
        assert not [item.reason for item in history if "A fault in Moorage" in item.reason]
        assert set(world.machines.values()) <= {group.name for group in cluster.nodegroups}
        if cluster.status.settled:
            self.check_matches_its_spec(cluster)

    def check_matches_its_spec(self, cluster):
        nodes = self.world.observe()[1].nodes
        assert nodes.keys() == self.world.machines.keys()
        for group in cluster.nodegroups:
            members = self.world.members(group.name)
            assert len(members) == group.node_count
            for name in members:
                assert self.world.made_from[name].revision == group.revision
                assert nodes[name].labels.get("size") == group.node_labels.get("size")
                assert not any((nodes[name].leaving, nodes[name].obstacle, nodes[name].taints))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cluster_ends_as_last_asked_whatever_happens(simulation, seed):
    chaos = Chaos(simulation, seed)
    chaos.play()

    # A delete overtakes whatever runs.
    chaos.requests_left = 2
    for _ in range(chaos.rng.randrange(12)):
        chaos.act_as_a_user()
        simulation.turn()
    chaos.requests_left = 0
    simulation.delete()
    assert simulation.run() is None
    assert not simulation.world.hub
    assert not simulation.unfinished()
