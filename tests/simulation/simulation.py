"""The real services, engine and store on one thread, with a simulated cluster and a clock that a test moves.

It takes DBOS's part itself: a cluster's operations run one at a time, in the order accepted.
"""

import threading
import uuid
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from moorage.kube import inspection
from moorage.model.cluster import ClusterRequest, NodeGroupRequest
from moorage.model.lookup import Page
from moorage.operations.engine import cluster_kind, run
from moorage.operations.engine.controller import Controller
from moorage.operations.monitors.health import HealthMonitor
from moorage.operations.notifier import Notifier
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import certificates, cluster_changes, clusters, nodegroups, operations, upgrades
from tests.simulation.stand_ins import SimulatedDriver, SimulatedKubernetes
from tests.support.records import ADMIN, a_template
from tests.support.world import WORKERS, World


class Crash(BaseException):
    """The server dies here, and all that it held in memory with it."""


class Simulation:
    def __init__(self, context, monkeypatch):
        self.world, self.transcript = World(), []
        self.certified_at, self.faulty = {}, set()
        """By machine."""
        self.at_moment = lambda moment, step: None
        """Called "before" and "after" each write to the world, and at each "commit" of the engine's."""
        self.driver, self.controller, self.uuid = SimulatedDriver(self), None, None
        self.caller = replace(ADMIN, project_id=str(uuid.uuid4()))
        self._elapsed, self._in_engine = timedelta(), False
        self.context = replace(
            context,
            drivers=SimpleNamespace(get=lambda name: self.driver, enabled={"simulated": self.driver}),
            queue=SimpleNamespace(notifier=Notifier(), enqueue=self._enqueue),
        )
        self.old, self.new = (
            a_template(
                name=name, image_id=name, coe_version=name, driver="simulated", project_id=self.caller.project_id
            )
            for name in ("v1.33.3", "v1.34.3")
        )
        with context.database.write() as tx:
            tx.templates.add(self.old)
            tx.templates.add(self.new)

        kubernetes, write = SimulatedKubernetes(self), context.database.write

        @contextmanager
        def write_at_a_moment(scope=None, durable=True):
            with write(scope, durable=False) as tx:
                yield tx
                if self._in_engine:
                    self.at_moment("commit", None)

        monkeypatch.setattr(context.database, "write", write_at_a_moment)
        monkeypatch.setattr(cluster_kind, "ClusterCache", lambda access, wake: kubernetes)
        monkeypatch.setattr(inspection, "inspect", kubernetes.inspect)
        monkeypatch.setattr(inspection, "probe", kubernetes.view)
        monkeypatch.setattr(run, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) + self._elapsed))

    # What users ask for.

    def create(self, masters=1, workers=1, **fields):
        request = ClusterRequest(cluster_template_id=self.old.uuid, master_count=masters, node_count=workers, **fields)
        operation = clusters.create_cluster(self.context, self.caller, request)
        self.uuid = operation.cluster_id
        return operation

    def resize(self, count, group=WORKERS, remove=()):
        return self._ask(cluster_changes.resize_cluster, group, count, remove)

    def update(self, *, rollback=False, **fields):
        return self._ask(cluster_changes.update_cluster, lambda _: fields, rollback=rollback)[0]

    def add_group(self, name, count):
        return self._ask(nodegroups.create_nodegroup, NodeGroupRequest(name=name, node_count=count))[0]

    def update_group(self, name, **fields):
        return self._ask(nodegroups.update_nodegroup, name, lambda _: fields)[0]

    def delete_group(self, name):
        return self._ask(nodegroups.delete_nodegroup, name)

    def upgrade(self, **options):
        return self._ask(upgrades.upgrade_cluster, UpgradeRequest(cluster_template=self.new.uuid, **options))

    def rotate_ca(self):
        return self._ask(certificates.rotate_cas)

    def rotate_credential(self):
        return self._ask(cluster_changes.rotate_credential)

    def delete(self):
        return self._ask(clusters.delete_cluster)

    def steer(self, operation, verb):
        self.transcript.append(f"USER: {verb} {operation.action} {operation.uuid[:4]}")
        operations.steer(self.context, self.caller, operation.uuid, verb)
        return self.read(operation)

    # What is stored.

    @property
    def cluster(self):
        with self.context.database.read() as tx:
            return tx.clusters.get(self.uuid)

    def read(self, operation):
        with self.context.database.read() as tx:
            return tx.operations.get(operation.uuid)

    def unfinished(self):
        with self.context.database.read() as tx:
            return tx.operations.unfinished(self.uuid)

    def history(self):
        with self.context.database.read() as tx:
            return tx.operations.page(None, self.uuid, Page())

    # What the server and the world do.

    def turn(self):
        """One turn of the first unfinished operation. True if that waits; None if there is none."""
        if self.controller is None:
            if not (unfinished := self.unfinished()):
                return None
            self.controller = Controller(run.Run(self.context, unfinished[0], lambda: None, threading.Event()))
        self._in_engine = True
        try:
            delay = self.controller.advance()
        except Crash:
            self.crash()
            return False
        finally:
            self._in_engine = False
        if delay is None:
            ended = self.read(self.controller.run.operation)
            self.transcript.append(f"END: {ended.action} {ended.uuid[:4]} {ended.state}: {ended.reason}")
            self.crash()
        return bool(delay)

    def crash(self):
        if self.controller:
            self.controller.run.close()
        self.controller = None

    def wait(self):
        """The world catches up. If it has nothing left to do, time passes."""
        if self.world.pending:
            self.world.pending.clear()
        else:
            self._elapsed += timedelta(minutes=20)

    def run(self, until=lambda: False):
        """To the end of the last operation. Returns the cluster."""
        for _ in range(2000):
            if until() or (is_waiting := self.turn()) is None:
                return self.cluster
            if is_waiting:
                self.wait()
        raise AssertionError("it never ends")

    def check_health(self):
        monitor = HealthMonitor(self.context, 1, heal_after_seconds=0)
        with self.context.database.read() as tx:
            target = self.context.target(tx, tx.clusters.get(self.uuid))
        monitor.idle_clusters = lambda drivers, idle=monitor.idle_clusters: (
            [item for item in page if item.cluster == target.cluster] for page in idle(drivers)
        )
        monitor.check()

    def carry_out(self, step):
        self.at_moment("before", step)
        self.transcript.append(f"  {step}")
        try:
            self.world.carry_out(step)
        except AssertionError as error:
            raise BrokenRule(f"{step!r}: {error}") from error
        self.certified_at = {name: self.certified_at.get(name, datetime.now(UTC)) for name in self.world.machines}
        self.at_moment("after", step)

    def _ask(self, service, *arguments, **options):
        return service(self.context, self.caller, self.uuid, *arguments, **options)

    def _enqueue(self, tx, operation, sequence, host):
        self.transcript.append(f"ACCEPTED: {operation.uuid[:4]} {tx.operations.events(operation.uuid)[0].message}")
        tx.after_commit.append(lambda: self.context.queue.notifier.notify(operation.cluster_id))


class BrokenRule(BaseException):
    """No Exception, which the engine would take for a driver's fault."""
