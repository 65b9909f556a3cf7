"""Repositories and registries give the chart that the real Helm pulls from them."""

import base64
import gzip
import hashlib
import json
import os
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.charts.sources import ranges, registries
from moorage.charts.sources.policy import SourcePolicy
from moorage.model.errors import InvalidError
from tests.support import host
from tests.support.manifests import write_chart
from tests.support.registry import LOGIN, registry
from tests.support.web_server import serving
from tests.unit.test_chart_sources import archive, fetch  # noqa: F401 (a fixture)

# ruff: noqa: F811
VERSIONS = ("0.1.0", "0.1.5", "0.2.0", "1.2.3+build", "1.2.9", "1.10.0", "2.0.0-rc.2", "2.0.0-rc.10", "v2.1.0")
BASIC = "Basic " + base64.b64encode(":".join(LOGIN).encode()).decode()


@pytest.fixture
def helm(tmp_path, monkeypatch):
    program = host.program("helm")
    for name in ("XDG_CONFIG_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(*arguments):
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "helm")}
        return subprocess.run([program, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def index(*entries):
    listed = [{"apiVersion": "v2", "name": "web", "version": "1.0.0", **entry} for entry in entries]
    return json.dumps({"apiVersion": "v1", "entries": {"web": listed}}).encode()


def test_a_range_chooses_what_helm_chooses(fetch, helm):
    pages = {f"/{number}.tgz": archive(version) for number, version in enumerate(VERSIONS)}
    pages["/index.yaml"] = index(*({"version": version, "urls": [f"{n}.tgz"]} for n, version in enumerate(VERSIONS)))
    wanted = (
        "1.2.3",
        "^1.2",
        "1.x",
        "~1.2",
        "^0.1",
        "1",
        ">=1.2 <1.10 || 0.2",
        "<2.1.0-0",
        "0.1 - 1.2",
        ">1.2, !=2.1.0",
        "2.1.0",
    )
    with serving(pages) as (url, _):
        for version in wanted:
            found = fetch(type="helm", location=url, chart="web", version=version).metadata["version"]
            assert f"version: {found}\n" in helm("show", "chart", "web", "--repo", url, "--version", version).stdout, (
                version
            )


@given(st.text("0123456789.x*^~<>=!|, -+v", max_size=12))
def test_any_range_chooses_a_known_version_or_is_refused(wanted):
    try:
        assert ranges.choose(VERSIONS, wanted) in (*VERSIONS, None)
    except InvalidError as error:
        assert "neither a version nor a range" in str(error)  # noqa: PT017 (either outcome is right)


def test_repositories_as_they_are_served(fetch):
    def files(location):
        return set(fetch(type="helm", location=location, chart="web").files)

    def guarded(content):
        return lambda headers: (200, {}, content) if headers["Authorization"] == BASIC else (401, {}, b"")

    content, pages = archive("1.0.0", ("web/.helmignore", b"*.txt\n"), ("web/a.txt", b"kept")), {}
    digest = hashlib.sha256(content).hexdigest()
    with serving(pages) as (url, _), serving({"/web.tgz": guarded(content)}) as (other, refused):
        pages |= {
            "/signed/index.yaml?sig=1": index({"urls": ["web.tgz"]}),
            "/signed/web.tgz?sig=1": content,
            "/coded/index.yaml": lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(coded)),
            "/coded/web.tgz": lambda _: (200, {"Content-Encoding": "gzip"}, content),
            "/private/index.yaml": guarded(index({"urls": [f"{url}/private/web.tgz"]})),
            "/private/web.tgz": guarded(content),
            "/elsewhere/index.yaml": guarded(index({"urls": [f"{other}/web.tgz"]})),
        }
        coded, with_login = (
            index({"urls": ["web.tgz"], "digest": f"sha256:{digest}"}),
            url.replace("//", f"//{':'.join(LOGIN)}@"),
        )
        for location in (f"{url}/coded", f"{url}/signed?sig=1", f"{with_login}/private"):
            assert "a.txt" in files(location)
        with pytest.raises(InvalidError, match="401") as refusal:
            files(f"{with_login}/elsewhere")
    assert (refused, LOGIN[1] in str(refusal.value)) == ([401], False)


def test_a_real_registry_with_logins(fetch, helm, tmp_path, monkeypatch):
    def version(location, policy=None, **more):
        return fetch(policy, type="oci", location=location, **more).metadata["version"]

    with registry(tmp_path, with_login=True) as port:
        chart = f"oci://127.0.0.1:{port}/charts/web"
        with pytest.raises(InvalidError, match="needs a login"):
            version(chart)
        helm("registry", "login", "--plain-http", f"127.0.0.1:{port}", "-u", LOGIN[0], "-p", LOGIN[1])
        for number in ("1.2.3+build", "1.10.0"):
            helm("package", write_chart(tmp_path / "web", "web", version=number))
            pushed = helm("push", "--plain-http", f"web-{number}.tgz", chart.removesuffix("/web"))
        digest = (pushed.stdout + pushed.stderr).split()[-1]
        assert [version(chart), version(chart, version="1.2.3"), version(chart, version="~1.2")] == [
            "1.10.0",
            *["1.2.3+build"] * 2,
        ]
        assert version(f"{chart}@{digest}") == "1.10.0"
        with pytest.raises(InvalidError, match="does not match the digest"):
            version(f"{chart}@{digest}", version="1.2.3")
        # As Bitnami's is.
        with serving({"/index.yaml": index({"version": "1.10.0", "urls": [f"{chart}:1.10.0"]})}) as (url, _):
            assert fetch(type="helm", location=url, chart="web").metadata["version"] == "1.10.0"

        shutil.rmtree(tmp_path / "XDG_CONFIG_HOME")
        (docker := tmp_path / "DOCKER_CONFIG").mkdir()
        (docker / "config.json").write_text('{"credsStore": "test"}')
        answer = json.dumps(dict(zip(("Username", "Secret"), LOGIN, strict=True)))
        (docker / "docker-credential-test").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (docker / "docker-credential-test").chmod(0o755)
        monkeypatch.setenv("PATH", f"{docker}:{os.environ['PATH']}")
        assert version(chart) == "1.10.0"
        with pytest.raises(InvalidError, match="needs a login"):  # A server lends its logins to nobody.
            version(chart, SourcePolicy(is_limited=True, hosts=(f"127.0.0.1:{port}",)))


def test_tags_on_several_pages(fetch):
    content = archive("2.0.0")
    layer = {
        "mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
        "digest": f"sha256:{hashlib.sha256(content).hexdigest()}",
    }
    pages = {
        "/v2/web/tags/list": lambda _: (
            200,
            {"Link": '</v2/web/tags/list?last=1.0.0>; rel="next"'},
            b'{"tags": ["1.0.0"]}',
        ),
        "/v2/web/tags/list?last=1.0.0": b'{"tags": ["2.0.0", "latest"]}',
        "/v2/web/manifests/2.0.0": json.dumps({"layers": [layer]}).encode(),
        f"/v2/web/blobs/{layer['digest']}": content,
    }
    with serving(pages) as (url, _):
        assert fetch(type="oci", location=f"oci{url.removeprefix('http')}/web").metadata["version"] == "2.0.0"


@pytest.mark.parametrize("name", ["docker.io", "registry-1.docker.io"])
def test_docker_hubs_login_is_found_under_the_name_that_docker_saves(name, helm, tmp_path):
    (tmp_path / "DOCKER_CONFIG").mkdir()
    (tmp_path / "DOCKER_CONFIG/config.json").write_text('{"auths": {"https://index.docker.io/v1/": {"auth": "abc"}}}')
    assert registries._saved_login(name) == "Basic abc"


def test_git_over_ssh_against_a_real_sshd(fetch, tmp_path, monkeypatch):
    sshd = shutil.which("sshd", path="/usr/sbin") or host.skip_or_fail("sshd is absent")
    for name in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", tmp_path / name], check=True)
    write_chart(tmp_path / "repo", version="3.0.0")
    for step in ("init -q", "add .", "-c user.name=Test -c user.email=test@localhost commit -qm one"):
        subprocess.run(["git", *step.split()], cwd=tmp_path / "repo", check=True)
    serve = f"{sshd} -i -f /dev/null -h {tmp_path}/host -oAuthorizedKeysFile={tmp_path}/user.pub"
    serve += " -oStrictModes=no -oUsePAM=yes"
    if os.geteuid() == 0:  # It then needs a folder in /run.
        serve = f"unshare --mount sh -c 'mount -t tmpfs none /run && mkdir /run/sshd && exec {serve}'"
    options = ["-F", "/dev/null", f"-oProxyCommand={serve}", f"-oUserKnownHostsFile={tmp_path}/known"]
    monkeypatch.setenv("GIT_SSH_COMMAND", shlex.join(["ssh", *options]))

    def version(key, location=f"localhost:{tmp_path}/repo"):
        policy = SourcePolicy(ssh_key=tmp_path / key)
        return fetch(policy, type="git", location=location, auth_method="SSH").metadata["version"]

    with pytest.raises(InvalidError, match="Host key verification failed"):
        version("user")
    (tmp_path / "known").write_text(f"localhost {(tmp_path / 'host.pub').read_text()}")
    with pytest.raises(InvalidError, match="Permission denied"):
        version("stranger")
    assert version("user") == version("user", f"ssh://localhost{tmp_path}/repo") == "3.0.0"
