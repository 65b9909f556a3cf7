"""Runs in Magnum's environment, not ours: its API and conductor in one process, with a driver that boots nothing.

One process lets them talk over oslo.messaging's fake transport. The records and secrets are Magnum's own work.
"""

import magnum.cmd  # noqa: F401  # First: the old release patches the standard library for eventlet here.

# isort: split
import importlib
import itertools
import pkgutil
import secrets
import socketserver
import sys
import threading
import time
import traceback
import uuid
from wsgiref import simple_server

from magnum import objects
from magnum.api import app
from magnum.common import context, rpc_service, service
from magnum.conductor import handlers
from magnum.drivers.common import driver
from magnum.service import periodic
from oslo_config import cfg
from oslo_messaging.rpc import dispatcher
from oslo_service import loopingcall

_hosts = itertools.cycle(range(10, 250))


class StandIn(driver.Driver):
    """Every change succeeds at the next poll, except for clusters whose names begin with `stuck` or `failed`."""

    distro = None

    @property
    def provides(self):
        return [{"server_type": "vm", "os": self.distro, "coe": "kubernetes"}]

    def create_cluster(self, context, cluster, cluster_create_timeout):
        cluster.stack_id = self.new_stack_id(cluster)

    def create_nodegroup(self, context, cluster, nodegroup):
        nodegroup.stack_id = cluster.stack_id

    def delete_nodegroup(self, context, cluster, nodegroup):
        nodegroup.destroy()

    def upgrade_cluster(self, context, cluster, cluster_template, *_, **__):
        cluster.cluster_template_id, cluster.labels = cluster_template.uuid, cluster_template.labels

    def _nothing(self, *_, **__):
        pass

    update_cluster = resize_cluster = delete_cluster = update_nodegroup = _nothing
    create_federation = update_federation = delete_federation = _nothing

    def update_cluster_status(self, context, cluster, use_admin_ctx=False):
        if cluster.name.startswith("stuck"):
            return
        failed = cluster.name.startswith("failed") and not cluster.status.startswith("DELETE")
        outcome, reason = ("FAILED", "No valid host was found") if failed else ("COMPLETE", None)
        for group in cluster.nodegroups:
            known = group.node_addresses or []
            more = [f"192.0.2.{next(_hosts)}" for _ in range(group.node_count - len(known))]
            group.node_addresses = [*known, *more][: group.node_count]
            group.status, group.status_reason = group.status.replace("IN_PROGRESS", outcome), reason
            group.save()
        if not failed:
            # Nothing listens there, and whatever checks the cluster's health must stay on loopback.
            cluster.api_address = "https://127.0.0.1:1"
            cluster.coe_version = cluster.labels.get("kube_tag", "v1.33.4")
        cluster.status, cluster.status_reason = cluster.status.replace("IN_PROGRESS", outcome), reason
        cluster.save()


class LikeHeat(StandIn):
    distro = "fedora-coreos"

    def new_stack_id(self, cluster):
        return str(uuid.uuid4())

    def create_nodegroup(self, context, cluster, nodegroup):
        nodegroup.stack_id = str(uuid.uuid4())


class LikeClusterClass(StandIn):
    distro = "ubuntu"

    def new_stack_id(self, cluster):
        return f"kube-{secrets.token_hex(3)[:5]}"


class LikeHelm(StandIn):
    distro = "flatcar"

    def new_stack_id(self, cluster):
        return f"{cluster.name[:30]}-{secrets.token_hex(6)}"


def _poll(turn):
    """Magnum's own job, which it runs only every ten seconds."""
    busy = [f"{action}_IN_PROGRESS" for action in ("CREATE", "UPDATE", "DELETE")]
    while True:
        time.sleep(0.3)
        with turn:
            admin = context.make_admin_context(all_tenants=True)
            for cluster in objects.Cluster.list(admin, filters={"status": busy}):
                try:
                    periodic.ClusterUpdateJob(admin, cluster).update_status()
                except loopingcall.LoopingCallDone:
                    pass
                except Exception:
                    traceback.print_exc()


def _mend_the_local_store():
    """Magnum hands it bytes, which it writes to files opened for text: as released, it can store nothing."""
    from magnum.common.cert_manager.local_cert_manager import CertManager

    store = CertManager.store_cert

    def as_text(**fields):
        return store(**{key: value.decode() if isinstance(value, bytes) else value for key, value in fields.items()})

    CertManager.store_cert = staticmethod(as_text)


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True


def main():
    port, sys.argv[1:] = int(sys.argv[1]), sys.argv[2:]
    service.prepare_service(sys.argv)
    _mend_the_local_store()
    # This driver is instant, so a poll could end a change that the conductor has only half written.
    turn, dispatch = threading.Lock(), dispatcher.RPCDispatcher.dispatch

    def in_turn(*arguments):
        with turn:
            return dispatch(*arguments)

    dispatcher.RPCDispatcher.dispatch = in_turn
    names = [found.name for found in pkgutil.iter_modules(handlers.__path__) if not found.ispkg]
    endpoints = [importlib.import_module(f"{handlers.__name__}.{name}").Handler() for name in names]
    rpc_service.Service.create(cfg.CONF.conductor.topic, "tests", endpoints, binary="magnum-conductor").start()
    application = app.load_app()
    threading.Thread(target=_poll, args=[turn], daemon=True).start()
    simple_server.make_server("127.0.0.1", port, application, _Server).serve_forever()
