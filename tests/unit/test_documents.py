"""Reading, overriding and resolving Armada's documents."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from moorage.charts import plan
from moorage.charts.documents import load, reader
from moorage.charts.documents.document import Text
from moorage.charts.documents.problems import ManifestError
from tests.support import manifests
from tests.support.host import skip_or_fail
from tests.support.manifests import chart
from tests.support.server import REPOSITORY

REAL = REPOSITORY.parent / "shared/data/manifests"
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


def loaded(text, *settings, values=(), **options):
    content = text if isinstance(text, bytes) else text.encode()
    overrides = [Text("over.yaml", item.encode()) for item in values]
    return load.load(load.Input(documents=[Text("m.yaml", content)], values=overrides, settings=settings, **options))


def first_chart(*arguments, **options):
    return loaded(*arguments, **options)[0].charts[0]


def errors(*arguments, **options):
    with pytest.raises(ManifestError) as refusal:
        loaded(*arguments, **options)
    return [str(problem) for problem in refusal.value.problems if problem.kind != "warning"]


def with_values(lines):
    return manifests.text(chart("a", values="HERE")).replace("values: HERE", "values:\n    " + "\n    ".join(lines))


def test_real_manifests_give_the_plans_that_armada_computes():
    if not REAL.exists():
        skip_or_fail(f"{REAL} is absent")
    expectations = sorted((REAL / "expected").glob("*.json"))
    assert len(expectations) == 8
    for path in expectations:
        base = (REAL / f"{path.name.partition('.')[0]}.yaml").read_text()
        values = [(REAL / f"{path.stem}.yaml").read_text()] if ".values" in path.name else []
        assert plan.outline(loaded(base, values=values)[0]) == json.loads(path.read_text()), path.name


@given(ANY_JSON)
def test_the_reader_reads_what_pyyaml_writes(value):
    problems = []
    assert reader.read(yaml.safe_dump({"key": value}).encode(), "f", problems) == [{"key": value}]


@given(st.data())
def test_any_damage_gives_problems_and_no_crash(data):
    waits = {"resources": {"job": False, "deployment": [{"min_ready": 1}]}, "labels": {"a": "b"}}
    actions = {"pre": {"delete": [{"type": "job"}]}}
    pair = (chart("a", wait=waits, dependencies=["b"]), chart("b", version="v1", upgrade=actions, test=True))
    documents = list(yaml.safe_load_all(manifests.text(*pair)))
    holder = data.draw(st.sampled_from(documents))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = data.draw(ANY_JSON)
    try:
        assert loaded(yaml.safe_dump_all(documents))[0].groups is not None
    except ManifestError as error:
        assert all(problem.place.file == "m.yaml" for problem in error.problems)  # noqa: PT017


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"# A note\n---\n---\nschema: deckhand/Other/v1\n---\n{text}---\n# The end\n...\n".encode(),
        lambda text: json.dumps(list(yaml.safe_load_all(text))).encode(),
    ],
)
def test_a_file_as_people_save_it(save):
    text = manifests.text(chart("a", values={"motd": "é\nü\n"}))
    assert loaded(save(text)) == loaded(text)


def test_scalars_anchors_and_merges():
    lines = ["base: &base {a: 1, b: 2}", "own: {b: 3, <<: *base}", "texts: ['008', 'y', '1e3', y, 1e3, 2026-01-01]"]
    manifest, warnings = loaded(with_values([*lines, "bare: [on, off, 0644, 22:22]"]), "chart:a:values.base.a=9")
    assert manifest.charts[0].values == {
        "base": {"a": 9, "b": 2},
        "own": {"a": 1, "b": 3},
        "texts": ["008", "y", "1e3", "y", "1e3", "2026-01-01"],
        "bare": [True, False, 420, 1342],
    }
    assert [str(warning).partition(" is read")[0] for warning in warnings] == [
        f"m.yaml:14: the bare {word}" for word in ("on", "off", "0644", "22:22")
    ]


def test_every_problem_comes_at_once_with_its_file_line_and_path():
    bad = chart("a", wiat={}, namespace="Prod", wait={"resources": [{"type": "pod", "min_ready": 1}, {"type": "svc"}]})
    text = manifests.text(bad, chart("b", dependencies=["c"], wait={"labels": {"n": 1}}))
    assert errors(text) == [
        "m.yaml:6: Chart a: data.namespace: must be up to 63 lower-case letters, digits and '-', not 'Prod'",
        "m.yaml:10: Chart a: data.wiat: is not a known field; did you mean wait?",
        "m.yaml:13: Chart a: data.wait.resources[0]: has min_ready, which a pod does not take",
        "m.yaml:15: Chart a: data.wait.resources[1].type: "
        "must be one of job, daemonset, statefulset, deployment, pod, not 'svc'",
        "m.yaml:27: Chart b: data.dependencies[0]: there is no Chart c",
        "m.yaml:30: Chart b: data.wait.labels.n: must be text, not 1; quote it",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 100_000, "nested deeper than the limit"),
        ("k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(200)), "nested deeper"),
        ("k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(60)), "aliases expanded"),
        ("a: &a [*a]", "no finished anchor"),
        ("#" * (reader.MOST_BYTES + 1), "larger than the limit"),
        ("a: !!python/name:os.system x", "is not supported"),
        ("a:\n\tb: 1", "m.yaml:2: this is not valid YAML"),
        (b"a: 1\nb: \xe9\n", "m.yaml:2: this is not UTF-8"),
        ("", "no document with the schema armada/Manifest"),
        (manifests.text(chart("a", dependencies=["b"]), chart("b", dependencies=["a"])), "round in a circle"),
        (manifests.text(chart("a"), chart("b", release="a")), "twice at once"),
        (manifests.text(chart("a" * 52)), "longer than Helm's"),
        (manifests.text(chart("a", "--upload-pack=x")), "start with '-'"),
        (manifests.text(chart("a", source={"type": "git", "location": "x", "reference": "--all"})), "must be a branch"),
        (manifests.text(chart("a"), prefix="-x"), "release_prefix: must be lower-case"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(text, cause):
    (error,) = errors(text)
    assert cause in error


def test_a_document_that_deckhand_has_yet_to_render():
    def with_metadata(item, **metadata):
        return manifests.text(item | {"metadata": {"name": "a", **metadata}})

    substitutions = [
        {"src": {"schema": "deckhand/Passphrase/v1", "name": "x", "path": "."}, "dest": {"path": ".values.db.password"}}
    ]
    child = {"parentSelector": {"name": "base"}}
    for text, cause in (
        (with_metadata(chart("a"), substitutions=substitutions), "there is no deckhand/Passphrase/v1 x"),
        (with_metadata(chart("a"), layeringDefinition={"abstract": True}), "there is no Chart a"),
        (with_metadata(manifests.document("Chart", "a", values={}), layeringDefinition=child), "is required"),
    ):
        assert cause in errors(text)[0]
    rendered = chart("a", values={"db": {"password": "x"}})
    assert first_chart(with_metadata(rendered, substitutions=substitutions, layeringDefinition=child)).name == "a"


def test_a_setting_takes_the_type_that_its_field_needs():
    text = manifests.text(chart("a", values={"tag": "1", "ports": [1], "ratio": 0.5}), chart("b"))
    settings = [
        "wait.timeout=5",
        "wait.labels.n=1",
        "test.enabled=False",
        "release=7",
        "values.tag=2",
        "values.ports=80,443",
    ]
    settings += ["values.ratio=1.5", r"values.new.a\.b=true", "values.new.new=x=y", "values.zip=008", "values.empty="]
    manifest, _ = loaded(text, *(f"chart:a:{item}" for item in settings), "chart_group:all:chart_group=a")
    (found,) = manifest.charts
    assert (found.timeout, found.waits[0].labels, found.test, found.release.name) == (5, {"n": "1"}, False, "t-7")
    assert found.values == {
        "tag": "2",
        "ports": [80, 443],
        "ratio": 1.5,
        "new": {"a.b": True, "new": "x=y"},
        "zip": "008",
        "empty": "",
    }
    assert errors(text, "chart:c:values.x=secret", "chart:a:wait.timeout=soon") == [
        "--set chart:a:wait.timeout: Chart a: data.wait.timeout: must be a whole number, not 'soon'",
        "--set chart:c:values.x: there is no chart c",
    ]


def test_values_files_merge_deeply_and_come_before_settings():
    text = manifests.text(chart("a", values={"x": {"a": 1, "b": 2}, "list": [1, 2]}))
    over = [manifests.document("Chart", name, values={"x": {"b": 3, "c": 4}, "list": "p,q"}) for name in ("a", "typo")]
    manifest, (warning,) = loaded(text, "chart:a:values.x.c=5", values=[yaml.safe_dump_all(over)])
    assert manifest.charts[0].values == {"x": {"a": 1, "b": 3, "c": 5}, "list": ["p", "q"]}
    assert "Chart typo" in str(warning)


def test_v2s_map_edits_the_default_waits():
    wait = {
        "labels": {"a": "1", "b": "1"},
        "resources": {"job": False, "pod": False, "deployment": {"labels": {"b": "2"}}},
    }
    assert [
        (item.type, item.required, dict(item.labels))
        for item in first_chart(manifests.text(chart("a", wait=wait))).waits
    ] == [
        ("daemonset", False, {"a": "1", "b": "1"}),
        ("statefulset", False, {"a": "1", "b": "1"}),
        ("deployment", True, {"a": "1", "b": "2"}),
    ]


def test_one_of_several_manifests_must_be_chosen():
    other = manifests.document("Manifest", "other", release_prefix="o", chart_groups=["all"])
    text = manifests.text(chart("a"), unlisted=[other])
    assert "several manifests" in errors(text)[0]
    assert first_chart(text, target_manifest="other", timeout=7).release.name == "o-a"


def test_a_long_text_under_many_aliases_is_refused():
    lines = [f"a: &a {'x' * 90_000}", f"b: &b [{', '.join(['*a'] * 200)}]", f"c: [{', '.join(['*b'] * 200)}]"]
    assert "passes the limit of 32 MiB" in errors(with_values(lines))[0]


def test_a_version_that_yaml_would_shorten_gives_a_warning():
    assert "the bare 1.10 is read as 1.1" in str(loaded(with_values(["tag: 1.10"]))[1][0])
