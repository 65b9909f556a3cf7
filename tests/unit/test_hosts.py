"""The hosts driver's judgement of a host, its programs and its moving of volumes. tests/hosts has the real hosts."""

import hashlib
import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage import nodes
from moorage.binaries import makers
from moorage.binaries.resolver import Binaries
from moorage.cli import ssh_config
from moorage.drivers.hosts import preflight, records, ssh
from moorage.drivers.hosts.driver import HostsDriver
from moorage.drivers.testing import new_context, new_target, new_template
from moorage.model.errors import MoorageError
from tests.support import archives

ROCKY = {
    "clock": "1000",
    "system": "Rocky Linux 9.4 (Blue Onyx)",
    "family": "rocky rhel centos fedora",
    "machine": "aarch64",
    "kernel": "5.14.0-427.13.1.el9_4.aarch64",
    "glibc": "glibc 2.34",
    "systemd": "yes",
    "memory_kb": "4000000 kB",
    "swap_kb": "0 kB",
    "disk_kb": "20000000 30000000",
    "cgroups": "cpuset cpu io memory hugetlb pids",
    "tools": "ip bridge nft",
    "tcp": "0016",
    "address": "192.0.2.1",
    "addresses": "127.0.0.1 192.0.2.1",
}
ARM = nodes.Platform(architecture="arm64", glibc=(2, 34), tools=("ip", "bridge", "nft", "iptables"))


def judged(text=None, **changes):
    text = "".join(f"{key}={value} \n" for key, value in (ROCKY | changes).items()) if text is None else text
    return preflight.judge(text, asked_at=1000, now=1001, node_address=None, is_ours=False, mirrored=False)


def test_a_good_host_has_nothing_said_of_it():
    report = judged()
    assert (report.problems, report.warnings, report.facts.architecture) == ([], [], "arm64")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"systemd": ""}, "systemd"),
        ({"machine": "riscv64"}, "riscv64"),
        ({"kernel": "4.18.0-553.el8"}, "4.18"),
        ({"cgroups": "cpuset cpu pids"}, "controllers memory"),
        ({"tools": "ip bridge"}, "nftables"),
        ({"disk_kb": "1000000 30000000"}, "1.0 GB"),
        ({"memory_kb": "500000 kB"}, "488 MB"),
        ({"clock": "1400"}, "399 s off"),
        ({"clock": "600"}, "400 s off"),
        ({"udp": "2118"}, "UDP ports 8472"),
        ({"others": "kubelet /var/lib/kubelet"}, "/var/lib/kubelet"),
        ({"owner": "1234 node-1"}, "cluster 1234"),
        ({"address": "127.0.0.1"}, "for other hosts"),
    ],
)
def test_each_problem_is_named(change, words):
    (problem,) = judged(**change).problems
    assert words in problem


@pytest.mark.parametrize(
    "change", [{"swap_kb": "1024 kB"}, {"firewall": "ufw"}, {"family": "arch"}, {"synchronized": "no"}]
)
def test_some_things_only_get_a_warning(change):
    assert (judged(**change).problems, len(judged(**change).warnings)) == ([], 1)


@given(st.dictionaries(st.sampled_from(sorted(ROCKY)), st.text()))
def test_whatever_a_host_says_is_judged(changes):
    assert judged(**changes | {"systemd": "", "kernel": "3.10"}).problems


@given(st.text(alphabet="-oa1@:.[] =/\n", max_size=12))
def test_a_destination_is_never_an_option(text):
    try:
        found = ssh_config.destination(text)
    except MoorageError as error:
        assert "[USER@]HOST[:PORT]" in str(error)  # noqa: PT017
    else:
        assert found.host[0].isalnum()
        assert (found.user or "a")[0].isalnum()


@pytest.fixture
def mirror(tmp_path):
    """The makers' files for Arm, each program holding its own name."""
    engine = nodes.StandaloneKubernetes()
    names, held = engine.programs(ARM, is_master=True, from_makers=True), {}
    for name in ("catatonit" if item.endswith(".tar") else item for item in names):
        held.setdefault(makers.download_of(name, "v1.34.3", "arm64"), []).append(name)
    for download, programs in held.items():
        files = {f"bin/{name}": name.encode() for name in programs}
        data = archives.tar(files, "w:gz") if download.address.endswith("gz") else programs[0].encode()
        sums = f"{hashlib.sha256(data).hexdigest()}  file\n".encode()
        for address, content in {download.address: data, download.checksums or "unused": sums}.items():
            (path := tmp_path / "mirror" / address).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield partial(
            new_context(tmp_path).bundles, names, "v1.34.3", ARM, lambda *_: None, from_makers=True, mirror=url
        )
        server.shutdown()


def test_an_arm_host_gets_the_makers_programs_and_a_pause_image_of_its_own(mirror):
    found = {bundle.name: bundle.files[f"bin/{bundle.name}"] for bundle in mirror()}
    with tarfile.open(fileobj=io.BytesIO(found.pop("base-images.tar"))) as tar:
        (image,) = json.load(tar.extractfile("manifest.json"))
        assert json.load(tar.extractfile(image["Config"]))["architecture"] == "arm64"
    assert {"kubelet", "etcdctl", "containerd", "ptp", "coredns"} <= found.keys()
    assert all(path.read_text() == name for name, path in found.items())


def test_a_download_with_a_wrong_checksum_is_refused_and_not_kept(mirror, tmp_path):
    (path := tmp_path / "mirror" / makers.download_of("kubelet", "v1.34.3", "arm64").address).write_text("other")
    with pytest.raises(MoorageError, match="kubelet does not have the checksum"):
        mirror()
    path.write_text("kubelet")
    assert mirror()


# Stands in for OpenSSH's client. Like tar, a host that takes volumes fails if it is sent none.
FAKE_SSH = r"""#!/bin/bash
address=${@: -2:1}
if [[ " $AWAY " == *" $address "* ]]; then echo "ssh: No route to host" >&2; exit 255; fi
IFS= read -r -d "" script
case ${@: -1} in
*give_volumes) echo volumes ;;
*take_volumes) test -n "$(cat)" -a -z "$FULL" || { echo "The volumes did not all arrive" >&2; exit 1; } ;;
esac
"""
OLD, NEW = "127.0.0.1", "127.0.0.12"


@pytest.fixture
def replacement(tmp_path, monkeypatch):
    """Takes the step that replaces the worker `old` by `new`, and returns the hosts as they then are."""
    (tmp_path / "ssh").write_text(FAKE_SSH)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    driver = HostsDriver(new_context(tmp_path, {"patience_seconds": 0}))
    target = new_target(new_template(image_id="hosts-k8s-1.34"))
    workers, store = target.cluster.default_workers, records.Store(driver.context.state)
    driver.ensure_infrastructure(target)
    shared = {"revision": "", "version": None, "certified_at": 0, "joins": True, "keeps": "nothing", "stage": "booted"}
    hosts = {
        name: records.Host(
            name=name,
            pool="default",
            login=ssh.Login(address=address, user="root"),
            sudo=False,
            node_address=address,
            facts=judged().facts,
            warnings=[],
            added_at=0,
            cluster=target.cluster.uuid,
            member=records.Member(name=name, number=number, group=workers.uuid, disks=[name], **shared),
        )
        for number, (name, address) in enumerate({"old": OLD, "new": NEW}.items())
    }
    store.update(lambda found: found.hosts.update(hosts))

    def replace_worker(**troubles):
        for name, value in troubles.items():
            monkeypatch.setenv(name, value)
        driver.hand_over(target, "old", "new")
        monkeypatch.setenv("AWAY", "")  # A host that comes back now must not be wiped with its volumes on it.
        driver.delete_machine(target, workers, "old")
        return store.read().hosts

    return replace_worker


def test_volumes_move_to_the_new_host(replacement):
    hosts = replacement()
    assert (hosts["old"].is_spare, hosts["new"].member.disks) == (True, ["new", "old"])


def test_a_dead_host_is_given_up_with_its_volumes_on_it(replacement):
    hosts = replacement(AWAY=OLD)
    assert (hosts["old"].member, hosts["old"].leftovers.disks, hosts["new"].member.disks) == (None, ["old"], ["new"])


@pytest.mark.parametrize(
    ("troubles", "words"),
    [
        ({"AWAY": NEW}, f"{NEW} cannot be reached"),
        ({"AWAY": f"{OLD} {NEW}"}, f"{NEW} cannot be reached"),
        ({"FULL": "yes"}, "did not all arrive"),
    ],
)
def test_volumes_are_not_given_up_for_a_fault_of_the_new_host(replacement, troubles, words):
    with pytest.raises(MoorageError, match=words):
        replacement(**troubles)


def test_a_server_without_openssh_says_so_when_it_is_given_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MoorageError, match="needs OpenSSH's client"):
        ssh.pinned(ssh.Login(address=OLD, user="root", private_key="key"))


@pytest.mark.parametrize(
    ("version", "folder"), [("v1.33.4", "k8s-1.33"), ("v1.35.0", "k8s-1.35.0"), (None, "k8s-1.34")]
)
def test_a_machine_gets_the_version_that_its_driver_asks_for(tmp_path, version, folder):
    for name in ("k8s-1.33", "k8s-1.34", "k8s-1.35.0"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "kubelet").touch(0o755)
    context = replace(new_context(tmp_path), toolbox=Binaries(tmp_path / "cache", tmp_path, offline=True))
    (bundle,) = context.bundles(["kubelet"], version, ARM, lambda *_: None)
    assert bundle.files == {"bin/kubelet": tmp_path / folder / "kubelet"}
