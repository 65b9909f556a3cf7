"""Imports form no circle, stand at the top of their files, and keep the quick commands quick."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

from tests.support.server import REPOSITORY

SOURCE = REPOSITORY / "src/moorage"
HEAVY = {"sqlalchemy", "fastapi", "cryptography", "rich", "openstack", "rattler"}
# By file, what it may import inside a function.
LATE = {
    "charts/documents/deckhand/budget.py": {"regex"},
    # `--help` and an unchanged apply would feel these.
    "cli/options.py": {"moorage.cli.connect"},
    "cli/armada/local.py": {"moorage.charts.prometheus", "moorage.cli", "moorage.cli.live_rows"},
    # gRPC would cost every server 20 MB, and few have an autoscaler.
    "server/autoscaler.py": {"moorage.api.autoscaler"},
    # These are extras, which may not be installed.
    "store/notices.py": {"psycopg"},
    "store/snapshot_files.py": {"boto3", "boto3.s3.transfer"},
    "util/tracing.py": {"moorage.util"},
}


def test_there_is_no_import_circle():
    graph = grimp.build_graph("moorage", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "moorage.cli.connect" in imports["moorage.cli.options"], "imports inside functions count too"
    order = list(TopologicalSorter(imports).static_order())  # It raises CycleError, which names the circle.
    assert order.index("moorage.model.errors") < order.index("moorage.cli.main")


def test_only_a_few_imports_are_inside_functions():
    found = {}
    for path in SOURCE.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
            for node in ast.walk(function):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    name = getattr(node, "module", node.names[0].name)
                    found.setdefault(str(path.relative_to(SOURCE)), set()).add(name)
    # The OpenStack SDK is large, and a server whose drivers never call a cloud does without it.
    assert {path: names for path, names in found.items() if not path.startswith("drivers/")} == LATE


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "moorage", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize(
    ("arguments", "also_unwanted"), [("--help", {"pydantic", "httpx2", "yaml"}), ("apply --help", set())]
)
def test_quick_commands_load_no_heavy_library(arguments, also_unwanted):
    loaded = loaded_by(*arguments.split())
    assert "typer" in loaded
    assert not loaded & (HEAVY | also_unwanted)
