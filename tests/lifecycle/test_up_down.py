"""The README's path, with the background server."""

import json
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support import host
from tests.support.server import MOORAGE, Server, eventually


@pytest.fixture
def fresh(tmp_path):
    with Server(tmp_path) as server:
        yield server


def in_shell(server, script):
    result = subprocess.run(
        [*server.prefix, "sh", "-ec", f'variables=$({MOORAGE} env); eval "$variables"; {script}'],
        env=server.env | {"KUBECACHEDIR": str(server.log.with_name("kube-cache"))},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.main_path
def test_up_env_down(fresh):
    host.require_nodes()
    before = host.shared_state()
    first = fresh.cli("up")
    assert 'env)"' in first.stdout
    assert "Starting the node group default-worker" in first.stderr
    assert in_shell(fresh, "kubectl get nodes --no-headers").count(" Ready ") == 2
    assert "CREATE_COMPLETE" in in_shell(fresh, "helm list; moorage cluster list")
    assert host.shared_state() == before

    kubeconfig = Path(in_shell(fresh, 'printf %s "$KUBECONFIG"'))
    assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600
    issued = kubeconfig.read_text()
    fresh.cli("up")
    assert kubeconfig.read_text() == issued
    assert len(json.loads(fresh.cli("operation", "list", "-o", "json").stdout)) == 1
    assert "already exists, with --nodes 1" in fresh.cli("up", "--nodes", "2", status=1).stderr

    fresh.cli("cluster", "kubeconfig", "demo", "--lifetime", "1s", "--file", kubeconfig)
    eventually(
        lambda: subprocess.run([host.program("kubectl"), "--kubeconfig", kubeconfig, "get", "--raw=/api"]).returncode,
        "the credential to expire",
    )
    assert "demo-worker-0" in in_shell(fresh, "kubectl get nodes")

    with fresh.client() as client:
        cgroup = host.cgroup_of(fresh, client.clusters.get("demo"))
    pids = {*cgroup.pids(), fresh.home.running_server().pid}
    fresh.cli("down", "--all")
    assert not [pid for pid in pids if host.is_alive(pid)]
    assert not any(path.exists() for path in cgroup.folders.values())
    assert not list(fresh.home.driver_folder("local").iterdir())
    assert not kubeconfig.exists()
    assert host.shared_state() == before


def test_without_privilege_it_offers_a_control_plane_alone(tmp_path):
    host.require_root()
    with Server(tmp_path, prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"]) as server:
        refusal = server.cli("up", status=1).stderr
        assert "the right to make namespaces" in refusal
        assert "--nodes 0" in refusal
        assert "the right to make namespaces" in server.cli("doctor", status=1).stdout
        assert not server.home.running_server()

        server.cli("up", "--nodes", "0", "--masters", "3")
        assert "made" in in_shell(server, "kubectl create configmap made; kubectl get configmaps")
        with server.client() as client:
            folder = host.cluster_folder(server, client.clusters.get("demo"))
        mine = host.pids_mentioning(folder.path)
        assert len(mine) == 12
        server.cli("down", "--all")
        assert not [pid for pid in mine if host.is_alive(pid)]
        assert not folder.path.exists()


def test_a_program_that_keeps_stopping_fails_the_create_with_its_log(fresh, tmp_path):
    host.require_nodes()
    broken = tmp_path / "programs/kube-scheduler"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'the scheduler is out of order' >&2\nexit 3\n")
    broken.chmod(0o755)
    fresh.configure(programs_dir=broken.parent)

    error = fresh.cli("up", "--nodes", "0", status=1).stderr
    assert "demo-master-0: kube-scheduler keeps stopping (exit status 3)" in error
    failed = json.loads(fresh.cli("cluster", "show", "demo", "-o", "json").stdout)
    assert failed["status"] == "CREATE_FAILED"
    assert "the scheduler is out of order" in failed["status_reason"]
    assert "the scheduler is out of order" in failed["faults"]["default-master"]

    broken.unlink()
    assert "Clearing away the earlier demo" in fresh.cli("up", "--nodes", "0").stderr
    assert len(list(fresh.home.driver_folder("local").iterdir())) == 1


def test_refusals_name_the_cause_and_make_nothing(fresh):
    host.require_nodes()
    fresh.start()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        fresh.cli("template", "create", "ported", "--apiserver-port", taken.getsockname()[1])
        for arguments, cause in {
            ("--template", "nope"): "no cluster template 'nope'",
            ("--flavor", "m9.huge"): "no flavor 'm9.huge'; the local driver has m1.small",
            ("--masters", "2"): "must be odd",
            ("--nodes", "300"): "at most 245 nodes",
            ("--label", "kube_tag=v1.29.1"): "kube_tag asks for v1.29.1",
            ("--template", "ported"): "is taken by another program",
        }.items():
            assert cause in fresh.cli("cluster", "create", "bad", *arguments, status=1).stderr
    assert fresh.cli("operation", "list", "-o", "json").stdout.strip() == "[]"
    assert not fresh.home.driver_folder("local").exists()


def test_a_missing_program_is_named_before_anything_is_made(fresh, tmp_path):
    fresh.configure(cache=tmp_path / "empty", offline=True, programs_dir=tmp_path)
    assert "The program etcd is missing" in fresh.cli("up", "--nodes", "0", status=1).stderr
    assert not fresh.home.running_server()
    assert not fresh.home.driver_folder("local").exists()
