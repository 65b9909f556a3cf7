"""Rollouts on a simulated cluster, with the limits asserted after every step."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.drivers.contract import Capability
from moorage.model import changes, labels, versions
from moorage.model.cluster import NodeGroupRequest
from moorage.model.credentials import Keyring
from moorage.model.errors import ConflictError, InvalidError
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.kinds.rollback import Rollback
from moorage.operations.kinds.rotate_ca import RetireCAs, RotateCA
from moorage.operations.kinds.upgrade import Upgrade
from moorage.reconcile import rollout, steps, upgrade
from tests.support.records import NOW, a_template
from tests.support.world import MASTERS, WORKERS, settled, with_workers

OLD, NEW = (a_template(name=minor, image_id=f"k8s-{minor}", coe_version=f"v{minor}.3") for minor in ("1.33", "1.34"))
EXTRA = "eeeeeeee-0000-0000-0000-000000000000"
TEMPLATES = {OLD.uuid: OLD, NEW.uuid: NEW}


class Drill:
    def __init__(self, masters=1, workers=1, others=None, batch=1):
        self.cluster, self.world = settled(masters, workers, OLD)
        if others is not None:
            request = NodeGroupRequest(name="extra", node_count=others)
            self.cluster = changes.add_group(self.cluster, request, OLD, OLD.coe_version, uuid=EXTRA, now=NOW)
            self.world.run(self.cluster)
        self.batch, self.completed, self.said, self.paused = batch, steps.Completed(), [], False
        self.keyring = Keyring({0: {}}, "")

    def upgrade(self, **parameters):
        forward = upgrade.moves(self.cluster, TEMPLATES, NEW, None)
        self.kind = Upgrade(template=NEW.uuid, moves=forward, batch_size=self.batch, **parameters)
        return upgrade.undoing(self.cluster, forward)

    def run(self, choose=min, *, most_steps=None, mishap=lambda: None):
        """Returns its last step: Done, Fail, or a Wait for what will never come."""
        for _ in range(most_steps or 3000):
            mishap()
            seen, kube = self.world.observe()
            self.now = ClusterState(
                **{name: getattr(self, name) for name in ("cluster", "completed", "paused", "keyring")},
                groups=[group.uuid for group in self.cluster.nodegroups],
                observed=seen,
                kube=kube,
                capabilities=frozenset({Capability.SNAPSHOT}),
            )
            step = next((item for item in self.kind.steps(self.now) if item != steps.Done()), steps.Done())
            if isinstance(step, steps.Done | steps.Fail) or (isinstance(step, steps.Wait) and not self.world.pending):
                return step
            if isinstance(step, steps.Wait):
                self.world.pending.pop(choose(range(len(self.world.pending))))
                continue
            self._check_before(step)
            self.said.append(str(step))
            self.completed.add(step)
            if isinstance(step, steps.Retarget):
                self.cluster = rollout.retargeted(self.cluster, step)
            if isinstance(step, RetireCAs):
                self.keyring = Keyring({1: {}}, "")
            self.world.carry_out(step)
            self._check_limits()
        assert most_steps, "it never ends"
        return None

    def crash(self):
        self.completed = steps.Completed()
        self.world.drains.clear()

    def healthy(self, group):
        nodes = self.world.observe()[1].nodes
        return [name for name in self.world.members(group) if name in nodes and not nodes[name].obstacle]

    def versions(self, group):
        return {self.world.made_from[name].wanted_version for name in self.world.members(group)}

    def _check_before(self, step):
        if isinstance(step, RetireCAs):
            assert {self.world.made_from[name].key_stage for name in self.world.machines} == {3}, "one still needs them"
        if isinstance(step, steps.DeleteMachine) and step.group.is_master and step.name not in self.world.stopped:
            others = set(self.world.members(MASTERS)) - {step.name}
            assert 2 * len(others & set(self.healthy(MASTERS))) > len(others), "the quorum would be lost"
        if isinstance(step, steps.RenewMachine) and step.name not in self.world.stopped:
            assert len(self.world.machines) == self.world.hosts, "a spare host would have done"
            others = set(self.world.members(MASTERS)) - {step.name}
            assert not (step.group.is_master and others) or 2 * len(others & set(self.healthy(MASTERS))) > len(others)
        if isinstance(step, steps.Cordon) and step.leaving:
            group = self.cluster.group(self.world.machines[step.name])
            is_full = len(self.world.machines) == self.world.hosts
            assert len(self.world.members(group.name)) > group.node_count or is_full, "new nodes come first"
            new = [
                name for name in self.world.members(group.name) if self.world.made_from[name].revision == group.revision
            ]
            assert set(new) - {step.name} <= set(self.healthy(group.name))

    def _check_limits(self):
        world = self.world
        for group in self.cluster.nodegroups:
            members, batch = world.members(group.name), 1 if group.is_master else self.batch
            assert len(members) <= group.node_count + batch
            assert sum(world.nodes[name].leaving for name in members) <= batch
            for version in self.versions(group.name) if not group.is_master else ():
                assert version <= min(self.versions(MASTERS)), "a kubelet is ahead of an API server"
        # Each machine's certificates must be of an authority that its peers trust.
        stages = {name: world.made_from[name].key_stage for name in world.machines}
        for master in world.members(MASTERS):
            for stage in stages.values():
                for shows, checks in ((stage, stages[master]), (stages[master], stage)):
                    assert (shows + 1) // 3 in {checks // 3, (checks + 2) // 3}
        assert set(world.volumes.values()) <= world.machines.keys(), "a volume is lost"


shapes = {
    "masters": st.sampled_from([1, 3, 5]),
    "workers": st.integers(0, 5),
    "others": st.none() | st.integers(0, 2),
    "batch": st.integers(1, 4),
    "rng": st.randoms(use_true_random=False),
}


def mishaps(drill, rng):
    """A few crashes of the server, pauses, reboots and dead machines, at any moment."""
    world = drill.world
    moments = {rng.randrange(150): rng.choice(["crash", "pause", "reboot", "death"]) for _ in range(rng.randrange(5))}
    clock = iter(range(10_000))

    def happen():
        match moments.get(next(clock)):
            case "crash":
                drill.crash()
            case "reboot":
                drill.crash()
                world.stopped |= set(world.machines)
            case "death":
                world.stopped.add(rng.choice(list(world.machines)))
            case "pause":
                count, drill.paused = len(world.machines), True
                assert drill.run(rng.choice) == steps.PAUSED
                assert not any(world.nodes[name].leaving for name in world.machines)
                assert (len(world.machines), world.stopped) == (count, set())
                drill.paused = False

    return happen


@settings(max_examples=150)
@given(**shapes)
def test_an_upgrade_keeps_its_limits_whatever_happens(masters, workers, others, batch, rng):
    drill = Drill(masters, workers, others, batch)
    drill.world.volumes = {f"data-{name}": name for name in drill.world.members(WORKERS) if rng.random() < 0.5}
    drill.upgrade()
    assert drill.run(rng.choice, mishap=mishaps(drill, rng)) == steps.Done()
    assert drill.cluster.cluster_template_id == NEW.uuid
    assert drill.said.index("Taking a snapshot of etcd") < drill.said.index(f"Moving {MASTERS} to the template 1.34")
    for group in drill.cluster.nodegroups:
        assert len(drill.healthy(group.name)) == len(drill.world.members(group.name)) == group.node_count
        assert drill.versions(group.name) <= {"v1.34.3"}
    assert not any(node.leaving or node.taints for node in drill.world.nodes.values())


@settings(max_examples=50)
@given(spare=st.integers(0, 1), **shapes)
def test_with_few_hosts_or_none_to_spare_an_upgrade_keeps_its_limits(masters, workers, others, batch, rng, spare):
    drill = Drill(masters, workers, others, batch)
    drill.world.hosts = len(drill.world.machines) + spare
    drill.world.volumes = {f"data-{name}": name for name in drill.world.members(WORKERS) if rng.random() < 0.5}
    drill.upgrade()
    crashes = {rng.randrange(150) for _ in range(5)}

    def watch():
        if len(drill.said) in crashes:
            crashes.remove(len(drill.said))
            drill.crash()
        for group in drill.cluster.nodegroups if drill.world.observe()[1].api_error is None else ():
            serving = [name for name in drill.healthy(group.name) if not drill.world.nodes[name].leaving]
            assert len(serving) >= group.node_count - (0 if spare else 1 if group.is_master else batch)

    assert drill.run(rng.choice, mishap=watch) == steps.Done()
    assert {drill.world.made_from[name].wanted_version for name in drill.world.machines} == {"v1.34.3"}
    assert sum("in place" in line for line in drill.said) == (0 if spare else len(drill.world.machines))


@settings(max_examples=60)
@given(**shapes)
def test_in_place_an_upgrade_ends_whatever_happens(masters, workers, others, batch, rng):
    drill = Drill(masters, workers, others, batch)
    drill.world.hosts = len(drill.world.machines)
    drill.upgrade()
    assert drill.run(rng.choice, mishap=mishaps(drill, rng)) == steps.Done()
    assert all(len(drill.healthy(group.name)) == group.node_count for group in drill.cluster.nodegroups)
    assert {drill.world.made_from[name].wanted_version for name in drill.world.machines} == {"v1.34.3"}


def test_with_no_spare_host_a_named_node_goes_before_its_successor_comes():
    cluster, world = settled(1, 2)
    world.hosts, named = 3, world.members(WORKERS)[0]
    world.run(with_workers(cluster, nodes_to_remove=(named,)))
    assert len(world.members(WORKERS)) == 2
    assert named not in world.machines


@settings(max_examples=60)
@given(**shapes)
def test_every_machine_can_talk_to_the_masters_throughout_a_rotation(masters, workers, others, batch, rng):
    drill = Drill(masters, workers, others, batch)
    drill.keyring = Keyring({0: {}, 1: {}}, "")
    drill.kind = RotateCA(generation=1, batch_size=batch)
    assert drill.run(rng.choice, mishap=mishaps(drill, rng)) == steps.Done()
    assert {drill.world.made_from[name].key_stage for name in drill.world.machines} == {3}
    assert len(drill.keyring.generations) == 1


@settings(max_examples=100)
@given(**shapes)
def test_a_node_that_never_joins_stops_the_rollout_and_the_way_back_downgrades_no_control_plane(
    masters, workers, others, batch, rng
):
    drill = Drill(masters, workers, others, batch)
    unlucky = drill.world.made + rng.randrange(masters + workers + 1)
    drill.world.broken = {f"{group}-{unlucky}" for group in (MASTERS, WORKERS, "extra")}
    back = drill.upgrade()
    ending = drill.run(rng.choice)
    stuck = drill.world.broken & drill.world.machines.keys()
    assert isinstance(ending, steps.Wait) == bool(stuck)
    for group in drill.cluster.nodegroups:
        serving = [name for name in drill.healthy(group.name) if not drill.world.nodes[name].leaving]
        assert len(serving) >= group.node_count

    had_finished, drill.world.broken = drill.versions(MASTERS) == {"v1.34.3"}, stuck
    drill.kind = Rollback(moves=back, goes_back=True, batch_size=batch)
    assert drill.run(rng.choice) == steps.Done()
    assert drill.versions(MASTERS) == {"v1.34.3" if had_finished else "v1.33.3"}
    assert drill.versions(WORKERS) | drill.versions("extra") <= {"v1.33.3"}
    assert ("is never downgraded" in drill.kind.closing_message(drill.now)) == had_finished
    assert not stuck & drill.world.machines.keys()


def test_the_transcript_of_an_upgrade_in_batches_of_two():
    drill = Drill(1, 3, batch=2)
    drill.world.volumes = {"notes": "default-worker-1"}
    drill.upgrade()
    drill.run()
    said = [words.replace("default-", "") for words in drill.said if not words.startswith(("Label", "Delet", "Scal"))]
    assert said == [
        "Taking a snapshot of etcd",
        "Moving master to the template 1.34",
        "Starting the node group master",
        *(f"{doing} master-0" for doing in ("Cordoning", "Draining", "Removing")),
        "Moving worker to the template 1.34",
        "Starting the node group worker",
        *(f"{doing} worker-{number}" for doing in ("Cordoning", "Draining", "Removing") for number in (2, 3)),
        "Starting the node group worker",
        "Cordoning worker-1",
        "Draining worker-1",
        "Removing worker-1; what its volumes hold moves to worker-5",
    ]


@pytest.mark.parametrize("force", [False, True])
def test_data_that_cannot_move_is_lost_only_by_force(force):
    drill = Drill()
    (name,) = drill.world.members(WORKERS)
    drill.world.nodes[name] = replace(drill.world.nodes[name], claims=("default/notes",))
    drill.upgrade(force=force)
    ending = drill.run()
    if force:
        assert f"Removing {name}, with the data of default/notes" in drill.said
    else:
        assert f"default/notes is on the disk of {name}" in ending.reason
        assert not drill.world.nodes[name].leaving


@pytest.mark.parametrize(
    ("version", "nodegroup", "workers_run", "refusal"),
    [
        ("v1.33.3", None, "v1.33.3", None),
        ("v1.34.0", None, "v1.31.0", None),
        ("v1.34.0", MASTERS, "v1.31.0", None),
        ("v1.32.9", WORKERS, "v1.31.0", None),
        ("v1.33.2", None, "v1.33.3", "never downgraded"),
        ("v1.32.0", WORKERS, "v1.33.3", "never downgraded"),
        ("v1.36.0", None, "v1.33.3", "go to 1.34, then 1.35, then 1.36"),
        ("v2.0.0", None, "v1.33.3", "another major version"),
        ("v1.34.0", WORKERS, "v1.33.3", "ahead of the control plane"),
        ("v1.34.0", None, "v1.30.0", "more than 3 minor versions behind"),
        (None, None, "v1.33.3", "is unknown"),
    ],
)
def test_the_skew_rules(version, nodegroup, workers_run, refusal):
    cluster, world = settled(template=OLD)
    (name,) = world.members(WORKERS)
    world.made_from[name] = replace(world.made_from[name], wanted_version=workers_run)
    target = a_template(coe_version=version)

    def check():
        moves = upgrade.moves(cluster, TEMPLATES, target, nodegroup)
        upgrade.check_skew(cluster, world.observe()[0], moves, target, goes_back=False)

    if refusal:
        with pytest.raises((InvalidError, ConflictError), match=refusal):
            check()
    else:
        check()


@given(st.text(max_size=12))
def test_any_text_is_a_version_or_none(text):
    assert (version := versions.parse(text)) is None or versions.parse(str(version)) == version


@pytest.mark.parametrize(
    ("old", "child", "expected"),
    [
        ({}, {}, {"a": "new", "c": "3", "kube_tag": "v2"}),
        ({"a": "1", "b": "2"}, {"a": "1", "b": "2", "own": "x"}, {"a": "new", "c": "3", "kube_tag": "v2", "own": "x"}),
        ({"a": "1"}, {"a": "mine"}, {"a": "mine", "c": "3", "kube_tag": "v2"}),
        ({"a": "1"}, {"own": "x", "kube_tag": "v1"}, {"own": "x", "kube_tag": "v2"}),
        ({}, {"own": "x"}, {"own": "x"}),
    ],
)
def test_inherited_labels_follow_the_template_and_chosen_ones_stay(old, child, expected):
    assert labels.patched(child, labels.following(old, {"a": "new", "c": "3", "kube_tag": "v2"}, child)) == expected
