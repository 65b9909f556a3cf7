"""Charts from folders, archives, real git repositories and HTTP servers on loopback."""

import asyncio
import hashlib
import io
import json
import os
import ssl
import subprocess
import tarfile

import pytest

from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.sources import archives, eviction
from moorage.charts.sources.library import Library
from moorage.charts.sources.policy import SourcePolicy
from moorage.config.settings import Settings
from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError
from moorage.pki import certificates
from moorage.server.chart_setup import chart_setup
from tests.support import manifests
from tests.support.manifests import chart, write_chart
from tests.support.web_server import serving


@pytest.fixture
def fetch(tmp_path):
    def run(policy=None, unlisted=(), dependencies=None, cache_bytes=2**30, **source):
        more = {} if dependencies is None else {"dependencies": dependencies}
        text = manifests.text(chart("a", source=source, **more), unlisted=unlisted)
        manifest, _ = load.load(load.Input(documents=[Text(str(tmp_path / "m.yaml"), text.encode())]))

        async def get():
            async with Library(tmp_path / "cache", cache_bytes, policy or SourcePolicy(), lambda _: None) as library:
                return await library.bundle(manifest.charts[0].recipe)

        return asyncio.run(get())

    return run


def archive(version="1.0.0", *extra):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as packed:
        for name, content in (("web/Chart.yaml", f"name: web\nversion: {version}\n".encode()), *extra):
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            member.size = len(content) if isinstance(content, bytes) else 0
            packed.addfile(member, io.BytesIO(content) if member.size else None)
    return buffer.getvalue()


def test_dependencies_replace_the_charts_folder_in_a_copy_alone(fetch, tmp_path):
    write_chart(tmp_path / "app/charts/old", "old")
    (write_chart(tmp_path / "app", "app") / ".helmignore").write_text("*.swp\n")
    write_chart(tmp_path / "lib", "toolkit")
    before = sorted(tmp_path.rglob("*"))
    plain = fetch(type="local", location="app")
    joined = fetch(type="local", location="app", dependencies=["lib"], unlisted=[chart("lib", "lib")])
    assert "charts/old/Chart.yaml" in plain.files
    assert [name for name in joined.files if name.endswith("/Chart.yaml")] == ["charts/toolkit/Chart.yaml"]
    assert sorted(tmp_path.rglob("*")) == before

    (tmp_path / "app/values.swp").touch()
    assert fetch(type="local", location="app").digest == plain.digest
    (tmp_path / "lib/values.yaml").write_text("changed: true")
    assert (
        fetch(type="local", location="app", dependencies=["lib"], unlisted=[chart("lib", "lib")]).digest
        != joined.digest
    )


def test_an_archive_is_cached_until_it_changes(fetch):
    pages = {"/web.tgz": archive(), "/page": b"<html>"}
    with serving(pages) as (url, answered):
        versions = [fetch(type="tar", location=f"{url}/web.tgz", subpath="web").metadata["version"] for _ in range(2)]
        pages["/web.tgz"] = archive("2.0.0")
        versions.append(fetch(type="tar", location=f"{url}/web.tgz").metadata["version"])
        assert (versions, answered) == (["1.0.0", "1.0.0", "2.0.0"], [200, 304, 200])
        for path, cause in (("missing", "answered 404"), ("page", "not a tar archive")):
            with pytest.raises(InvalidError, match=cause) as refusal:
                fetch(type="tar", location=f"{url.replace('//', '//me:secret@')}/{path}")
            assert "secret" not in str(refusal.value)


def test_tls_is_checked(fetch, tmp_path):
    authority = certificates.new_cas("test", 0)[Authority.KUBERNETES]
    pair = certificates.issue(authority, "charts", serves=["127.0.0.1"])
    (tmp_path / "server.pem").write_text(pair.certificate + pair.key)
    (tmp_path / "ca.pem").write_text(authority.certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    with serving({"/web.tgz": archive()}, tls) as (url, _):
        with pytest.raises(InvalidError, match="chart_ca_file"):
            fetch(type="tar", location=f"{url}/web.tgz")
        assert (
            fetch(SourcePolicy(ca_file=tmp_path / "ca.pem"), type="tar", location=f"{url}/web.tgz").metadata["name"]
            == "web"
        )


def test_an_archive_neither_writes_nor_reads_outside_its_folder(fetch, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private").write_text("x")
    for members in (
        [("../../outside/new", b"x")],
        [(str(outside / "new"), b"x")],
        [("web/door", str(outside)), ("web/door/new", b"x")],
        [("web/stolen", str(outside / "private"))],
    ):
        (tmp_path / "web.tgz").write_bytes(archive("1.0.0", *members))
        with pytest.raises(InvalidError, match=r"outside|Cannot unpack"):
            fetch(type="tar", location=str(tmp_path / "web.tgz"), subpath="web")
        assert [path.name for path in outside.iterdir()] == ["private"]


def test_a_limited_policy_holds_across_redirects_and_links(fetch, tmp_path):
    (write_chart(tmp_path / "open/linked") / "stolen").symlink_to(write_chart(tmp_path / "closed") / "Chart.yaml")
    write_chart(tmp_path / "open/fine")
    with (
        serving({"/web.tgz": archive()}) as (other, untouched),
        serving({"/away": f"{other}/web.tgz", "/near": "/web.tgz", "/web.tgz": archive()}) as (url, _),
    ):
        policy = SourcePolicy(is_limited=True, hosts=(url.removeprefix("http://"),), folders=(tmp_path / "open",))
        assert fetch(policy, type="tar", location=f"{url}/near").files
        assert fetch(policy, type="local", location=str(tmp_path / "open/fine")).files
        for source in (
            {"type": "tar", "location": f"{url}/away"},
            {"type": "tar", "location": f"{url}/web.tgz", "proxy_server": other},
            {"type": "git", "location": f"{other}/repository"},
            {"type": "git", "location": str(tmp_path / "closed")},
            {"type": "helm", "location": other, "chart": "web"},
            {"type": "oci", "location": f"{other.replace('http', 'oci')}/web"},
            {"type": "local", "location": str(tmp_path / "open"), "subpath": "../closed"},
            {"type": "local", "location": str(tmp_path / "open/linked")},
        ):
            with pytest.raises(InvalidError, match="The server may not"):
                fetch(policy, **source)
        assert untouched == []


def test_a_limited_policy_lets_helm_fetch_no_schema(fetch, tmp_path):
    policy, folder = SourcePolicy(is_limited=True, folders=(tmp_path,)), write_chart(tmp_path / "app")
    (folder / "values.schema.json").write_text('{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/a"}')
    assert fetch(policy, type="local", location=str(folder)).files
    (folder / "charts").mkdir()
    (folder / "charts/web.tgz").write_bytes(archive("1.0.0", ("web/values.schema.json", b'{"$ref": "other.json"}')))
    assert fetch(type="local", location=str(folder)).files
    with pytest.raises(InvalidError, match="may not fetch schemas"):
        fetch(policy, type="local", location=str(folder))


def test_git_by_branch_tag_commit_and_ref(fetch, tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
        return subprocess.check_output(["git", *identity, "-C", tmp_path / "repo", *arguments], text=True).strip()

    def commit(version):
        write_chart(tmp_path / "repo/web", version=version)
        git("add", ".")
        git("commit", "-qm", version)
        return git("rev-parse", "HEAD")

    def version(**reference):
        return fetch(type="git", location=str(tmp_path / "repo"), subpath="web", **reference).metadata["version"]

    (tmp_path / "repo").mkdir()
    git("init", "-qb", "main")
    first = commit("1.0.0")
    git("tag", "-am", "one", "v1")
    git("update-ref", "refs/changes/1", commit("2.0.0"))
    assert version() == version(reference="main") == "2.0.0"
    commit("3.0.0")
    references = {"main": "3.0.0", first[:8]: "1.0.0", "v1": "1.0.0", first: "1.0.0", "refs/changes/1": "2.0.0"}
    assert {reference: version(reference=reference) for reference in references} == references
    with pytest.raises(InvalidError, match="no branch, tag or commit nothing"):
        version(reference="nothing")
    with pytest.raises(InvalidError, match="not a git location"):
        fetch(type="git", location="ext::touch x")


def test_a_helm_repository(fetch):
    packed = {version: archive(version) for version in ("1.9.0", "1.10.0", "2.0.0-rc1")}
    entries = [
        {"version": version, "urls": [f"web-{version}.tgz"], "digest": hashlib.sha256(content).hexdigest()}
        for version, content in packed.items()
    ]
    pages = {f"/charts/web-{version}.tgz": content for version, content in packed.items()}
    pages["/charts/index.yaml"] = json.dumps({"entries": {"other": [{"version": "9"}], "web": entries}}).encode()
    pages["/charts/web-2.0.0-rc1.tgz"] = archive("6.6.6")
    with serving(pages) as (url, _):
        source = {"type": "helm", "location": f"{url}/charts", "chart": "web"}
        assert [fetch(**source | more).metadata["version"] for more in ({}, {"version": "1.9.0"})] == [
            "1.10.0",
            "1.9.0",
        ]
        for more, cause in (
            ({"version": "3"}, "it has 1.9.0, 1.10.0"),
            ({"chart": "x"}, "no chart x"),
            ({"version": "2.0.0-rc1"}, "digest"),
        ):
            with pytest.raises(InvalidError, match=cause):
                fetch(**source | more)
    assert fetch(**source, version="1.9.0").files


def packed(folder, version, kilobytes=400):
    """The source of a chart in an archive, and its entry in the cache."""
    content = archive(version, ("web/filler", os.urandom(kilobytes * 1024)))
    (path := folder / f"{version}.tgz").write_bytes(content)
    return {"type": "tar", "location": str(path)}, folder / "cache" / hashlib.sha256(content).hexdigest()


def test_a_full_cache_loses_the_charts_used_longest_ago(fetch, tmp_path):
    sources, entries = zip(*(packed(tmp_path, f"{number}.0.0") for number in range(3)), strict=True)
    for index in (0, 1):
        fetch(**sources[index], cache_bytes=2**20)
        os.utime(entries[index], (index, index))
    fetch(**sources[0], cache_bytes=2**20)
    fetch(**sources[2], cache_bytes=2**20)
    assert [entry.exists() for entry in entries] == [True, False, True]
    assert fetch(**sources[1], cache_bytes=2**20).metadata["version"] == "1.0.0"


def test_a_chart_larger_than_the_setting_is_served_and_not_kept(tmp_path):
    source, _ = packed(tmp_path, "1.0.0", kilobytes=1500)
    manifest, _ = load.load(load.Input(documents=[Text("m", manifests.text(chart("a", source=source)).encode())]))
    setup = chart_setup(Settings(cache=tmp_path, chart_cache_megabytes=1), print, for_others=False)

    async def get():
        async with setup.library(print) as library:
            return await library.bundle(manifest.charts[0].recipe)

    assert len(asyncio.run(get()).files["filler"]) == 1500 * 1024
    assert not list(setup.cache.rglob("filler"))


def test_what_is_being_read_or_written_stays_in_the_cache(fetch, tmp_path):
    source, entry = packed(tmp_path, "1.0.0")
    fetch(**source)
    (abandoned := entry.with_name(".unfinished-long-ago")).mkdir()
    os.utime(abandoned, (0, 0))
    with eviction.reading(entry), archives.filling(entry.with_name("new")) as scratch:
        eviction.trim(entry.parent, 0)
        assert [path.exists() for path in (entry / "web/filler", scratch, abandoned)] == [True, True, False]
    eviction.trim(entry.parent, 0)
    assert not entry.exists()


def test_a_chart_that_another_process_evicts_before_it_is_read_is_fetched_again(fetch, tmp_path, monkeypatch):
    unpack, unpacked = archives.unpack, []

    def unpack_and_lose_the_first(*arguments):
        unpacked.append(folder := unpack(*arguments))
        if len(unpacked) == 1:
            eviction.trim(folder.parent, 0)
        return folder

    monkeypatch.setattr(archives, "unpack", unpack_and_lose_the_first)
    assert fetch(**packed(tmp_path, "1.0.0")[0]).metadata["version"] == "1.0.0"
    assert len(unpacked) == 2
