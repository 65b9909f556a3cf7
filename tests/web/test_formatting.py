"""What the pages work out for themselves. No browser is needed."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.model.operation import Event, Operation, State
from moorage.web import formatting, pairs, wording
from moorage.web.forms import Form

START = datetime(2030, 1, 1, tzinfo=UTC)
WORDS = st.text("abc<>/. é", min_size=1).map(str.strip).filter(bool)


@given(st.dictionaries(WORDS, st.tuples(WORDS, WORDS).map("=".join)), st.text().filter(lambda text: "," not in text))
def test_labels_are_read_back_or_refused(labels, noise):
    form = Form({"good": "\n\n".join(f" {key} = {value}" for key, value in labels.items()), "noise": noise})
    assert (form.labels("good"), form.errors) == (labels, {})
    lines = [line for line in noise.split("\n") if line.strip()]
    assert (len(form.labels("noise")) == len(lines)) != ("noise" in form.errors)


@given(st.lists(st.integers(0, 10**7), min_size=1).map(sorted))
def test_steps_add_up_and_their_bars_fit(moments):
    events = [Event(START + timedelta(milliseconds=moment), "step") for moment in moments]
    whose = {"uuid": "o", "cluster_id": "c", "cluster_name": "c", "project_id": "p", "user_id": None}
    when = {"timeout_seconds": 1, "created_at": START, "finished_at": events[-1].time}
    operation = Operation(action="resize", state=State.SUCCEEDED, **whose, **when)
    *steps, closing = formatting.steps(events, operation)
    assert closing.lasted is None
    assert sum((step.lasted for step in steps), timedelta()) == events[-1].time - events[0].time
    assert all(0 <= step.start < step.start + step.width <= 100.11 for step in steps)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a=1,b=2", {"a": "1", "b": "2"}),
        ("a=1, b = 2\nzones=x,y,c=", {"a": "1", "b": "2", "zones": "x,y", "c": ""}),
        ("options=--feature-gates=A=true,B=true", {"options": "--feature-gates=A=true,B=true"}),
        ('a="1,b=2"', {"a": "1,b=2"}),
    ],
)
def test_commas_part_labels_but_not_lists(text, labels):
    form = Form({"labels": text})
    assert (form.labels("labels"), form.errors) == (labels, {})


@given(st.dictionaries(WORDS, st.text('a=," \n\\é')))
def test_labels_come_back_from_their_text(labels):
    assert Form({"labels": pairs.write(labels)}).labels("labels") == labels


def test_a_refusal_is_put_in_the_pages_words():
    message = f"The node_count 1 is below the label min_node_count of {'0' * 8}{'-0000' * 4}{'0' * 8}"
    assert wording.plain(message, lambda _: "t") == "The number of nodes 1 is below the label min_node_count of t"
