"""The manual's examples run, or at least are commands that exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main
import yaml

from docs import commands_page, settings_page
from moorage.binaries.catalog import CondaBundle
from moorage.cli.main import app
from tests.support import host
from tests.support.server import REPOSITORY, Server

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*/*.md"))]
# The others' examples need a cloud, a registry or a browser, or are run by their own suites.
# "changes" leaves the shared cluster large, so it comes last.
RUN = "sites from-armada api armada-api identity client upgrades federations production changes"
_BLOCK = re.compile(r"(<!-- not run.*-->\n)?^```(\w+)\n((?s:.*?))^```", re.MULTILINE)


def blocks(page, language, *, runnable=False):
    found = _BLOCK.findall(page.read_text())
    return [text for excuse, kind, text in found if kind == language and not (runnable and excuse)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.main_path
def test_links_commands_and_settings_exist(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        other = page.parent / path if path else page
        assert other.exists(), target
        assert not anchor or anchor in anchors(other), target
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("moorage ")):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            words = words[1:]
            command = command.get_command(None, words[0])
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("-")} <= known, words
    for text in blocks(page, "toml"):
        assert tomllib.loads(text).keys() - {"project"} <= settings_page.all_fields().keys()
    if page != PAGES[0]:
        assert f"({page.relative_to(REPOSITORY)}" in PAGES[0].read_text(), "the README does not list it"


@pytest.mark.main_path
def test_the_reference_of_commands_is_current():
    assert (REPOSITORY / "docs/reference/commands.md").read_text() == commands_page.page(), "run: make docs"


@pytest.mark.main_path
def test_the_public_modules_are_those_that_declare_their_names():
    source = REPOSITORY / "src"
    declaring = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for path in source.rglob("*.py")
        if "\n__all__ = " in path.read_text()
    }
    assert (
        set(re.findall(r"(?m)^\| `(moorage[\w.]+)`", (REPOSITORY / "docs/reference/public-api.md").read_text()))
        == declaring
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    host.require_nodes()
    with Server(tmp_path_factory.mktemp("manual")) as server:
        server.env["PATH"] = f"{Path(sys.executable).parent}:{server.env['PATH']}"
        yield server


@pytest.fixture(scope="module")
def demo(server):
    server.cli("up")


def run_examples(server, name, prelude=""):
    (page,) = REPOSITORY.glob(f"docs/*/{name}.md")
    python = [f"python - <<'END'\n{text}END\n" for text in blocks(page, "python")]
    script = "".join([*blocks(page, "sh", runnable=True), *python])
    assert script
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-exc", prelude + script],
        cwd=REPOSITORY,
        env=server.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.main_path
def test_the_laptop_tutorial_runs_from_nothing(server):
    run_examples(server, "laptop")


def test_the_tutorial_of_manifests_runs(server):
    run_examples(server, "armada")


def test_the_guide_to_local_clusters_runs(server):
    run_examples(server, "local-clusters")


@pytest.mark.main_path
def test_the_ci_jobs_are_well_formed(tmp_path):
    github, gitlab = blocks(REPOSITORY / "docs/guides/ci.md", "yaml")
    folder = host.binaries().fetch_bundle(CondaBundle(("actionlint=1.7.12",), ("bin/actionlint",)), lambda *_: None)
    checked = subprocess.run(
        [folder / "bin/actionlint", "-"], input=github, cwd=tmp_path, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout
    # actionlint knows only GitHub's format.
    subprocess.run(["bash", "-n"], input="\n".join(yaml.safe_load(gitlab)["test"]["script"]), text=True, check=True)


@pytest.mark.usefixtures("demo")
@pytest.mark.parametrize("name", RUN.split())
def test_the_examples_run(server, name):
    run_examples(server, name, 'variables=$(moorage env demo)\neval "$variables"\n')
