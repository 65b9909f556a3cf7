"""The parts of the local driver that need no privilege."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.binaries.resolver import Binaries, Program
from moorage.drivers.contract import DriverContext
from moorage.drivers.local import capacity, egress, layout, privileges, programs
from moorage.drivers.local.driver import LocalDriver
from moorage.drivers.testing import new_target
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.node_settings import host_label
from moorage.nodes.kubernetes import containerd
from tests.support.records import ADMIN, a_target, a_template


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setattr(privileges, "detect", lambda _: privileges.Privileges(layout.Mode.ROOT))
    monkeypatch.setattr(Binaries, "obstacle", lambda *_: None)
    options = {"egress": False, "allow_non_admins": True, "cgroup_parent": None}
    return LocalDriver(DriverContext(folder=tmp_path / "local", options=options, toolbox=Binaries(tmp_path)))


def test_the_operator_can_allow_others(driver):
    assert not driver.admins_only


def test_too_little_memory(driver, monkeypatch):
    monkeypatch.setattr(capacity, "free_memory", lambda: 500 * capacity.MIB)
    with pytest.raises(InvalidError, match=r"Too little memory: these nodes need \d+ MiB and the host has 500 MiB"):
        driver.check_cluster(a_target(), ADMIN)


def test_too_little_disk(driver, monkeypatch):
    usage = shutil.disk_usage("/")._replace(free=100 * capacity.MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InvalidError, match=r"Too little disk: .* has 100 MiB free"):
        driver.check_cluster(a_target(), ADMIN)


def test_a_stopped_clusters_port_is_not_given_away():
    first = capacity.choose_port(None, [])
    assert capacity.choose_port(None, set(range(65536)) - {first}) == first
    with pytest.raises(InvalidError, match="taken by another cluster"):
        capacity.choose_port(first, [first])


def test_programs_of_the_wrong_kind_are_refused(tmp_path):
    old = tmp_path / "kube-apiserver"
    old.write_text("#!/bin/sh\necho Kubernetes v1.31.4\n")
    old.chmod(0o755)
    with pytest.raises(MoorageError, match=r"is version 1\.31\.4, but the image needs Kubernetes 1\.34"):
        programs.kubernetes_version({"kube-apiserver": Program(old)}, "1.34")
    with pytest.raises(MoorageError, match="not a static program"):
        programs.check_static(Program(Path(sys.executable)))


@given(st.text())
def test_any_name_becomes_a_host_label(name):
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,18}[a-z0-9])?", host_label(name, 20))


def test_only_what_is_on_the_hosts_loopback_is_relayed():
    template = a_template(
        http_proxy="http://user:word@localhost:3128", https_proxy="proxy.test:8080", insecure_registry="registry.test"
    )
    assert egress.host_ports(new_target(template)) == [("localhost", 3128)]
    options = egress.node_options(template)
    variables = options.proxy_env
    assert (variables["HTTP_PROXY"], variables["HTTPS_PROXY"]) == (
        "http://user:word@10.213.0.2:3128",
        "proxy.test:8080",
    )
    assert 'server = "http://registry.test"' in containerd.insecure_host(options.registry_address)
    assert options.insecure_registry == "registry.test"


def test_without_egress_or_a_nameserver_no_query_is_forwarded():
    assert egress.nameservers(a_template(), egress=False) == []
    assert egress.nameservers(a_template(), egress=True) == ["10.213.0.2"]


def test_an_image_must_fit_the_orchestrator(driver):
    with pytest.raises(InvalidError, match="cannot run swarm; use swarm"):
        driver.check_template(a_template(coe="swarm", image_id="k8s-1.34"), ADMIN)
    with pytest.raises(InvalidError, match="cannot run kubernetes; use k8s-"):
        driver.check_template(a_template(image_id="swarm"), ADMIN)


def test_a_swarm_needs_root():
    with pytest.raises(InvalidError, match="runs as root"):
        privileges.Privileges(layout.Mode.ROOTLESS).mode_for(is_swarm=True, workers=1)
