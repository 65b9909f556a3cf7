"""Our edit of a snapshot's file, held to the real etcd."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from moorage.model.errors import MoorageError
from moorage.nodes.kubernetes import etcd_file
from tests.support import host
from tests.support.server import eventually

AHEAD = 1_800_000_000_000_000
PLACE = ("--name=one", "--initial-cluster=one=unix://peer:0", "--initial-advertise-peer-urls=unix://peer:0")


@contextmanager
def etcd(folder, data):
    def etcdctl(*arguments, check=True):
        command = [
            host.program("etcdctl"),
            "--endpoints=unix://client:0",
            "--command-timeout=60s",
            *map(str, arguments),
        ]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=check)

    urls = [
        f"--{name}-urls=unix://{name.rpartition('-')[2]}:0"
        for name in ("listen-peer", "listen-client", "advertise-client")
    ]
    command = [
        host.program("etcd"),
        f"--data-dir={data}",
        "--heartbeat-interval=10",
        "--election-timeout=50",
        *PLACE,
        *urls,
    ]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: etcdctl("get", "any", check=False).returncode == 0, "etcd")
            yield etcdctl
        finally:
            process.terminate()


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_restored_etcd_is_ahead_of_every_watcher(tmp_path, is_compacted):
    with etcd(tmp_path, "old") as etcdctl:
        for value in ("first", "x" * 50_000, "last"):
            etcdctl("put", "key", value)
        if is_compacted:
            etcdctl("compact", 3, "--physical")
        etcdctl("snapshot", "save", path := tmp_path / "saved.db")
    for revision in (AHEAD - 5, AHEAD):  # A snapshot of a restored cluster is restored in its turn.
        etcd_file.bump_revision(path, revision)
    etcd_file.check(path)
    etcdctl("snapshot", "status", path)  # It checks every page.
    etcdctl("snapshot", "restore", path, "--data-dir=new", *PLACE)
    with etcd(tmp_path, "new") as etcdctl:
        assert etcdctl("get", "key", "--print-value-only").stdout == "last\n"
        assert json.loads(etcdctl("put", "key", "new", "-w", "json").stdout)["header"]["revision"] == AHEAD + 1
        assert "compacted" in etcdctl("watch", "key", "--rev=1000", check=False).stderr

    whole = path.read_bytes()
    for damaged in (b"", whole[:-4096], whole[:9000] + b"?" + whole[9001:]):
        path.write_bytes(damaged)
        with pytest.raises(MoorageError, match="damaged"):
            etcd_file.check(path)
