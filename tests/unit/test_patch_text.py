"""Each client's way of writing a map as text is read back as that map."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from moorage.api.magnum.patch_text import structure
from moorage.model import node_settings

KEYS = st.text("abc./_-", min_size=1, max_size=6)


@given(st.dictionaries(KEYS, st.text("ab'\"\\,:= {}\n", max_size=8), max_size=3))
def test_python_and_json(labels):
    assert structure(str(labels)) == structure(json.dumps(labels)) == labels


@given(st.dictionaries(KEYS, st.text("ab'\"\\= {}", max_size=8) | st.sampled_from(["a,b", "a:b"]), max_size=3))
def test_terraform_which_escapes_nothing(labels):
    assert structure("{" + ",".join(f"'{key}':'{value}'" for key, value in labels.items()) + "}") == labels


@given(st.dictionaries(KEYS, st.sampled_from(["", "1", "a,b", "a=b", "a b"]), max_size=3))
def test_old_terraforms_pairs(labels):
    assert structure(",".join(f"{key}={value}" for key, value in labels.items())) == labels


@given(st.text("{}[]'\":,=a1\\ \0\ud800", max_size=12))
def test_any_text_gives_a_structure_or_a_value_error(text):
    with suppress(ValueError):
        assert isinstance(structure(text), dict | list | set | tuple)


@given(st.text(max_size=80))
def test_any_name_makes_a_valid_label_value(name):
    node_settings.check({"key": node_settings.label_value(name)}, ())
