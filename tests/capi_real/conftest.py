"""Real programs and charts, from folders that the environment names. See docs/guides/development.md."""

import os
import socket
from pathlib import Path

import pytest

from tests.capi.api_server import ApiServer, running_etcd
from tests.capi.site import Site
from tests.capi_real import controllers as real
from tests.capi_real.iaas import Iaas
from tests.support import cloud as cloud_stand_in
from tests.support import keystone
from tests.support.server import PATIENCE, eventually


def given_folder(variable):
    if not Path(os.environ.get(variable) or "/nowhere").is_dir():
        pytest.fail(f"{variable} must name a folder; see docs/guides/development.md", pytrace=False)
    return Path(os.environ[variable]).resolve()


def delete(site, cluster, before):
    """`before` is what the cloud held before the cluster was made."""
    site.client.operations.wait(site.clusters.delete(cluster.uuid, wait=False).id, timeout=PATIENCE)
    assert (site.cloud.made(), site.credentials(cluster)) == (before, [])
    eventually(lambda: not site.objects(cluster, *site.controllers.kinds), "its objects to go")


@pytest.fixture(scope="session")
def charts():
    return given_folder("ADDON_CHARTS")


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("kubernetes")) as etcd:
        yield etcd


@pytest.fixture(scope="session")
def programs():
    return given_folder("CLUSTER_API_PROGRAMS")


@pytest.fixture(scope="session")
def world(tmp_path_factory, programs, etcd):
    """The cloud, a member of one of its projects, and the controllers."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "The webhooks listen on every address, so this needs the network namespace that make test-capi-real gives it"
    )
    server, folder = ApiServer(etcd, "management"), tmp_path_factory.mktemp("cloud")
    with (
        keystone.running(folder) as identity,
        cloud_stand_in.running(identity, folder, Iaas) as cloud,
        real.running(programs, server.ready(), tmp_path_factory.mktemp("controllers")) as controllers,
    ):
        yield cloud, cloud.member("alice"), controllers


@pytest.fixture(scope="module")
def site(tmp_path_factory, world):
    with Site(tmp_path_factory.mktemp("site"), *world, reach_clusters=False) as site:
        yield site
