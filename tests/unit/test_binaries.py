"""Fetching, from a conda channel of the test's own on loopback."""

import hashlib
import http.server
import json
import random
import threading
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import pytest
from rattler import Subdir

from moorage.binaries.resolver import Binaries
from moorage.model.errors import MoorageError
from moorage.nodes import NotReadyError
from moorage.nodes.swarm.docker import Docker
from tests.support.archives import tar

FILE_NAME = "coredns-1.8.4-0.tar.bz2"
RECORD = {"name": "coredns", "version": "1.8.4", "build": "0", "build_number": 0, "depends": []}
PROGRAM = b"#!/bin/sh\n#" + random.Random(0).randbytes(600_000)
PACKAGE = tar(
    {
        "bin/coredns": PROGRAM,
        "bin/unwanted": b"",
        "info/index.json": RECORD,
        "info/paths.json": {
            "paths_version": 1,
            "paths": [{"_path": f"bin/{name}", "path_type": "hardlink"} for name in ("coredns", "unwanted")],
        },
    },
    "w:bz2",
)


@pytest.fixture
def channel():
    state = SimpleNamespace(body=PACKAGE, downloads=0)
    entry = RECORD | {"size": len(PACKAGE), "sha256": hashlib.sha256(PACKAGE).hexdigest()}
    index = json.dumps({"info": {"subdir": str(Subdir.current())}, "packages": {FILE_NAME: entry}}).encode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(FILE_NAME):
                state.downloads += 1
                self.reply(len(PACKAGE), state.body)
            elif self.path.endswith("/repodata.json"):
                self.reply(len(index), index)
            else:
                self.send_error(404)

        def do_HEAD(self):
            self.send_error(404)

        def reply(self, length, body):
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{listener.server_port}/channel"
        yield state
        listener.shutdown()


@pytest.fixture
def binaries(tmp_path, channel, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return Binaries(tmp_path / "cache", conda_channel=channel.url)


def fetch(binaries, name="coredns", progress=lambda *_: None):
    return binaries.fetch([name], "1.34", progress)[name].path


def files_in(binaries):
    return [path.name for path in binaries.cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_program_is_fetched_once_with_progress(binaries, channel):
    reports = []
    assert fetch(binaries, progress=lambda *report: reports.append(report)).read_bytes() == PROGRAM
    assert reports[-1] == ("Downloading coredns-1.8.4", len(PACKAGE), len(PACKAGE))
    assert len(reports) > 2
    fetch(replace(binaries, offline=True))
    assert (channel.downloads, files_in(binaries)) == (1, ["coredns"])


@pytest.mark.parametrize(
    ("body", "cause"), [(PACKAGE[:1000], "was interrupted"), (PACKAGE[::-1], "checksum")], ids=range(2)
)
def test_a_bad_download_leaves_nothing_and_can_be_tried_again(binaries, channel, body, cause):
    channel.body = body
    with pytest.raises(MoorageError, match=f"Could not fetch coredns-1.8.4: .*{cause}"):
        fetch(binaries)
    assert files_in(binaries) == []
    channel.body = PACKAGE
    assert fetch(binaries).read_bytes() == PROGRAM


def test_a_cancelled_download_leaves_nothing(binaries):
    def interrupt(_doing, done, _total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(binaries, progress=interrupt)
    assert files_in(binaries) == []


def test_a_package_that_the_channel_lacks_is_named(binaries):
    with pytest.raises(MoorageError, match="the channel has no etcd"):
        fetch(binaries, "etcd")


def test_the_users_folder_comes_first_and_its_version_folder_before_that(binaries, channel, tmp_path):
    for folder in (tmp_path / "own", tmp_path / "own/k8s-1.34"):
        folder.mkdir()
        (folder / "coredns").touch(0o755)
        assert fetch(replace(binaries, programs_dir=tmp_path / "own")) == folder / "coredns"
    assert channel.downloads == 0


def test_a_failure_without_words_is_named_by_its_kind(binaries, monkeypatch):
    def fail(*_, **__):
        raise httpx2.ReadError("")

    monkeypatch.setattr(httpx2.Client, "send", fail)
    with pytest.raises(MoorageError, match=r"interrupted \(ReadError\)"):
        fetch(binaries)
    with pytest.raises(NotReadyError, match="does not answer: ReadError"):
        Docker(socket="unused").ping()
