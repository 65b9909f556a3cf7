"""A newcomer's cluster, from a list of addresses to hosts that are as they were. The tests run in order."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.hosts import workloads
from tests.support import host
from tests.support.kubectl import Kubectl, fetch_script, start_web
from tests.support.server import eventually

pytestmark = pytest.mark.main_path


@pytest.fixture(scope="module")
def site(rack, new_server):
    shared = host.shared_state()
    with rack.machines(2) as machines, new_server() as (server, client):
        yield SimpleNamespace(server=server, client=client, machines=machines)
    assert host.shared_state() == shared


def test_three_commands_lead_to_nodes(site, rack):
    master, worker = site.machines
    site.server.cli(
        "host", "add", f"root@{master.address}", f"ops@{worker.address}", "--key", rack.key, "--ssh-config", "/dev/null"
    )
    site.server.cli("up", "--template", "hosts-k8s-1.34")
    script = f'eval "$({site.server.program} env)" && kubectl get nodes --no-headers'
    listed = subprocess.check_output([shutil.which("bash"), "-c", script], env=site.server.env, text=True)
    site.nodes = [f"{master.name}-1", f"{worker.name}-2"]
    assert [line.split()[:2] for line in listed.splitlines()] == [[name, "Ready"] for name in site.nodes]
    assert [(item.state, item.node) for item in site.client.hosts.list()] == [("in use", name) for name in site.nodes]
    site.kubectl = Kubectl(site.server, "demo")


def test_pods_talk_across_hosts_by_name_and_get_volumes(site):
    start_web(site.kubectl, "web", site.nodes[1])
    anywhere = [{"operator": "Exists"}]
    said = site.kubectl.output_of("caller", fetch_script("http://web"), on=site.nodes[0], tolerations=anywhere)
    assert said == "hello from web\n"
    site.first = workloads.start_keeper(site.kubectl)


def test_health_needs_no_ssh_session(site):
    before = [machine.logins() for machine in site.machines]
    site.machines[0].run("systemctl stop moorage-kube-apiserver")
    eventually(lambda: site.client.clusters.get("demo").health_status != "HEALTHY", "a check of its health")
    site.machines[0].run("systemctl start moorage-kube-apiserver")
    eventually(lambda: site.client.clusters.get("demo").health_status == "HEALTHY", "another check")
    assert [machine.logins() for machine in site.machines] == before


def test_hosts_that_reboot_rejoin_without_moorage(site):
    site.server.stop()
    for machine in site.machines:
        machine.power_off()
    for machine in site.machines:
        machine.power_on()
    for machine in site.machines:
        machine.wait_for_ssh()
    assert workloads.kept(site.kubectl) == site.first
    said = site.kubectl.output_of(
        "again", fetch_script("http://web"), on=site.nodes[0], tolerations=[{"operator": "Exists"}]
    )
    assert said == "hello from web\n"
    site.server.start()


def test_delete_leaves_the_hosts_as_they_were(site):
    site.server.cli("down", "demo")
    assert [machine.changes() for machine in site.machines] == [{}, {}]
    assert [item.state for item in site.client.hosts.list()] == ["free", "free"]
