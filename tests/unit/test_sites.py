"""Deckhand's layering and substitution."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from moorage.charts.documents import load, writer
from moorage.charts.documents.deckhand import budget, paths
from moorage.charts.documents.document import Text
from moorage.charts.documents.problems import ManifestError
from tests.support import manifests
from tests.support.server import REPOSITORY
from tests.unit.test_documents import ANY_JSON

KIND, PASSPHRASE = "example/Kind/v1", "deckhand/Passphrase/v1"
POLICY = {
    "schema": "deckhand/LayeringPolicy/v1",
    "metadata": {"name": "policy"},
    "data": {"layerOrder": ["global", "type", "site"]},
}


def doc(name, data, layer="site", *rules, schema=KIND, parent=None, actions=("merge .",), abstract=False, **metadata):
    layering = {"layer": layer, "abstract": abstract}
    if parent:
        steps = [dict(zip(("method", "path"), action.split(), strict=True)) for action in actions]
        layering |= {"parentSelector": {"is": parent}, "actions": steps}
    metadata = {"name": name, "labels": {"is": f"{name}-{layer}"}, "layeringDefinition": layering} | metadata
    return {"schema": schema, "metadata": metadata | ({"substitutions": list(rules)} if rules else {}), "data": data}


def rule(name, path, dest, schema=KIND, **source):
    return {
        "src": {"schema": schema, "name": name, "path": path, **source},
        "dest": {"path": dest} if isinstance(dest, str) else dest,
    }


def texts(*documents):
    return [
        Text(f"{n}.yaml", yaml.safe_dump(item, sort_keys=False).encode()) for n, item in enumerate((POLICY, *documents))
    ]


def rendered(*documents):
    return {item.name: item.data for item in load.render(texts(*documents))[0][1:]}


def moorage(*arguments, folder):
    command = [Path(sys.executable).with_name("moorage"), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("actions", "result"),
    [
        (["merge ."], {"a": {"x": 7, "y": 2, "z": 3}, "b": [4], "c": 9}),
        (["merge .a"], {"a": {"x": 7, "y": 2, "z": 3}, "b": [1, 2], "c": 9}),
        (["replace .data.a", "merge b"], {"a": {"x": 7, "z": 3}, "b": [4], "c": 9}),
        (["replace $"], {"a": {"x": 7, "z": 3}, "b": [4]}),
        (["merge .b[0]"], {"a": {"x": 1, "y": 2}, "b": [4, 2], "c": 9}),
        (["merge .", "delete .a", "delete .b[0]"], {"b": [], "c": 9}),
        (["delete ."], {}),
        ([], {"a": {"x": 7, "z": 3}, "b": [4]}),
    ],
)
def test_actions(actions, result):
    parent = doc("p", {"a": {"x": 1, "y": 2}, "b": [1, 2], "c": 9}, "global", abstract=True)
    child = doc("c", {"a": {"x": 7, "z": 3}, "b": [4]}, parent="p-global", actions=actions)
    assert rendered(child, parent) == {"c": result}


def test_the_nearest_parent_wins_and_a_replacement_stands_for_its_parent():
    assert rendered(
        doc("far", {"far": 1}, "global", labels={"is": "base"}),
        doc("near", {"near": 1}, "type", labels={"is": "base", "more": "labels"}),
        doc("near", {"new": 1}, parent="base", replacement=True),
        doc("sibling", {}, parent="base"),
        doc("user", {}, "global", rule("near", ".", ".got")),
    ) == {"far": {"far": 1}, "near": (near := {"near": 1, "new": 1}), "sibling": near, "user": {"got": near}}


def test_substitutions():
    data = {"url": "a:PW@b/PW", "deep": {"one": "PW", "two": [{"three": "PW"}]}, "all": {"x": ["PW"]}}
    places = [
        {"path": ".list[1].'a.b'"},
        {"path": ".url", "pattern": "P."},
        {"path": ".deep", "pattern": "PW", "recurse": {"depth": 1}},
        {"path": ".all", "pattern": "PW", "recurse": {"depth": -1}},
    ]
    rules = rule("pw", ".", places, PASSPHRASE), rule("images", ".web[0]", ".tag", pattern="^(.*):(.*)", match_group=2)
    sources = doc("pw", r"s\1", schema=PASSPHRASE), doc("images", {"web": ["nginx:1.2"]})
    assert rendered(doc("child", {}, parent="p-global"), doc("p", data, "global", *rules), *sources)["child"] == {
        "url": r"a:s\1@b/s\1",
        "deep": {"one": r"s\1", "two": [{"three": "PW"}]},
        "all": {"x": [r"s\1"]},
        "list": [{}, {"a.b": r"s\1"}],
        "tag": "1.2",
    }


@pytest.mark.parametrize(("deepcopy", "port"), [(False, 2), (True, 1)])
def test_a_change_deep_in_a_substituted_value_reaches_its_source_unless_it_was_copied(deepcopy, port):
    user = doc("user", {}, "site", rule("s", ".e", ".e", deepcopy=deepcopy), rule("s", ".two", ".e.api.port"))
    assert rendered(doc("s", {"e": {"api": {"port": 1}}, "two": 2}), user)["s"]["e"] == {"api": {"port": port}}


def test_a_delete_takes_the_first_equal_value_as_deckhands_does_and_says_so():
    family = doc("p", {"a": 1, "b": 1}, "global"), doc("c", {}, parent="p-global", actions=["delete .b"])
    (*_, child), (warning,) = load.render(texts(*family))
    assert (child.data, "this deletes .a" in warning.message) == ({"b": 1}, True)


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        (
            [doc("a", {}, "site", rule("pv", ".", ".x")), doc("pw", 1)],
            "1.yaml:12: Kind a: metadata.substitutions[0].src: there is no example/Kind/v1 pv",
        ),
        ([doc("a", {}, "site", rule("b", ".", ".x")), doc("b", 1, abstract=True)], "b (2.yaml:3) is abstract"),
        ([doc("a", {}, "site", rule("b", ".no", ".x")), doc("b", {})], "b (2.yaml:3) has nothing at .no"),
        ([doc("a", {"x": 1}, "site", rule("b", ".", ".x.y")), doc("b", 1)], "what should hold .y is not a map"),
        ([doc("a", {}, "site", rule("b", ".", {"path": ".x", "pattern": "A"})), doc("b", 1)], "a pattern needs text"),
        (
            [doc("a", {}, "site", rule("b", ".", {"path": ".x", "pattern": "("})), doc("b", 1)],
            "not a regular expression",
        ),
        ([doc("a", {}, "site", rule("b", ".", ".x[*]")), doc("b", 1)], "not a path to one value"),
        ([doc("a", {}, "site", rule("b", ".", ".x[99999999]")), doc("b", 1)], "over the limit"),
        ([doc("a", {}, "site", rule("b", ".", ".x")), doc("b", {}, "site", rule("a", ".", ".x"))], "in a circle"),
        ([doc("a", {}, "sight", abstract=False), doc("b", {}, abstract=True)], "sight is not in the layerOrder"),
        ([doc("a", {}, parent="b-site"), doc("b", {})], "is not in a higher layer"),
        ([doc("a", {}, parent="b-type"), doc("b", {}, "type", schema="x/Other/v1")], "has another schema"),
        ([doc("a", {}, parent="p"), *(doc(n, {}, "type", labels={"is": "p"}) for n in "bc")], "several parents"),
        ([doc("a", {}, parent="b-type", actions=["merge .x"]), doc("b", {}, "type")], "has nothing at .x to merge"),
        ([doc("a", {}, parent="b-type", actions=["mix ."]), doc("b", {}, "type")], "must be one of merge"),
        ([doc("a", {}, parent="a-type"), doc("a", {}, "type")], "add replacement: true"),
        ([doc("a", {}, replacement=True), doc("a", {}, "type")], "needs a parent of the same name"),
    ],
)
def test_a_fault_is_named_with_its_place(documents, cause):
    with pytest.raises(ManifestError) as refusal:
        rendered(*documents)
    assert cause in str(refusal.value)
    assert all(problem.place.line for problem in refusal.value.problems)


def test_what_multiplies_or_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(budget, "PATTERN_SECONDS", 0.05)
    monkeypatch.setattr(budget, "MOST_VALUES", 10_000)

    def chain(data, dest):
        return [doc("0", "xx"), *(doc(str(n + 1), data, "site", rule(str(n), ".", dest)) for n in range(40))]

    slow = doc("a", "a" * 60 + "!", "site", rule("b", ".", {"path": ".", "pattern": "(a|aa)+$"})), doc("b", "x")
    ring = doc("a", {}, "site", rule("b", ".", ".c"), rule("b", ".", ".c.in.again")), doc("b", {"in": {}})
    for documents in (
        chain({}, [{"path": f".k{n}"} for n in range(9)]),
        chain("x" * 9, {"path": ".", "pattern": "x"}),
        slow,
        ring,
    ):
        with pytest.raises(ManifestError, match="the limit of"):
            rendered(*documents)


@given(ANY_JSON, st.sampled_from(["labels", "replacement", "substitutions", "layeringDefinition"]), st.integers(0, 4))
def test_any_metadata_is_rendered_or_refused(value, key, depth):
    item = doc(
        "a", {"x": "y"}, "site", rule("p", ".", {"path": ".x", "pattern": "y"}), parent="p-type", replacement=False
    )
    holder = item["metadata"]
    for _ in range(depth):
        if holder[key] and isinstance(holder[key], dict | list):
            holder, key = holder[key], list(holder[key])[-1] if isinstance(holder[key], dict) else 0
    holder[key] = value
    try:
        assert rendered(item, doc("p", {"q": 1}, "type"))["p"] == {"q": 1}
    except ManifestError as error:
        assert error.problems[0].place.file == "1.yaml"  # noqa: PT017 (either outcome is right)


@given(st.lists(st.integers(0, 99) | st.text(st.characters(exclude_characters='"\n'), min_size=1), max_size=5))
def test_a_path_is_read_as_it_is_written(path):
    assert paths.parse(paths.written(tuple(path))) == tuple(path)


@given(ANY_JSON)
def test_what_is_printed_reads_back_the_same(data):
    documents, _ = load.render([Text("a", yaml.safe_dump(doc("a", data)).encode())])
    assert yaml.safe_load(writer.as_yaml(documents)) == doc("a", data)


def test_a_fault_matters_only_in_what_the_manifest_uses():
    broken = manifests.chart("b", namespace="Wrong")
    unrendered = manifests.chart("c") | {"metadata": {"name": "c", "substitutions": [rule("no", ".", ".values.x")]}}
    text = manifests.text(manifests.chart("a"), unlisted=[broken, unrendered])
    _, warnings = load.load(load.Input([Text("m", text.encode())]))
    assert [(item.document[1], item.message.endswith("does not use it)")) for item in warnings] == [
        ("b", True),
        ("c", True),
    ]
    with pytest.raises(ManifestError, match="2 problems"):
        load.load(load.Input([Text("m", manifests.text(broken, unrendered).encode())]))


def test_the_example_from_its_folder(tmp_path):
    folder = REPOSITORY / "examples"
    (tmp_path / "out.yaml").write_text(output := moorage("render", "site", folder=folder).stdout)
    assert moorage("render", "out.yaml", folder=tmp_path).stdout == output
    plans = [
        moorage("plan", "--offline", "-ojson", place, folder=folder).stdout for place in ("site", tmp_path / "out.yaml")
    ]
    assert json.loads(plans[0]) == json.loads(plans[1])
    explained = moorage("render", "site", "--explain", "--name", "front", folder=folder).stdout
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in explained.splitlines() if line}
    assert rows[".values.replicas"] == "site/lab/charts.yaml:12 1"
    assert rows[".values.text"] == 'site/global/charts.yaml:16, with site/lab/secrets.yaml:5 "The word is (masked)"'
    assert "did you mean front" in moorage("render", "site", "--name", "frnt", folder=folder).stderr
    assert "has no .yaml" in moorage("render", "shop/charts", folder=folder).stderr


_REFERENCE = """
import pathlib, sys, yaml
from deckhand.engine.layering import DocumentLayering
files = [path for folder in sys.argv[1:] for path in sorted(pathlib.Path(folder).rglob("*.yaml"))]
found = [item for path in files for item in yaml.safe_load_all(path.read_bytes()) if item]
yaml.safe_dump_all(map(dict, DocumentLayering(found, validate=False, cleartext_secrets=True).render()), sys.stdout)
"""


@pytest.mark.skipif(
    not {"TREASUREMAP", "DECKHAND_PYTHON"} <= os.environ.keys(), reason="see docs/guides/development.md"
)
@pytest.mark.parametrize("folders", ["global type/skiff site/airskiff", "global type/foundry site/seaworthy"])
def test_airships_sites_come_out_as_from_deckhand(folders):
    def by_name(text):
        return {(item["schema"], item["metadata"]["name"]): item for item in yaml.load_all(text, yaml.CSafeLoader)}

    command, root = [os.environ["DECKHAND_PYTHON"], "-c", _REFERENCE, *folders.split()], os.environ["TREASUREMAP"]
    theirs = by_name(subprocess.check_output(command, cwd=root))
    assert len(theirs) > 300
    assert by_name(moorage("render", *folders.split(), folder=root).stdout) == theirs
