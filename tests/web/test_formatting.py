"""What the pages work out for themselves. No browser is needed."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from moorage.model.operation import Event, Operation, State
from moorage.web import formatting
from moorage.web.forms import Form

START = datetime(2030, 1, 1, tzinfo=UTC)
WORDS = st.text("abc<>/. é", min_size=1).map(str.strip).filter(bool)


@given(st.dictionaries(WORDS, st.tuples(WORDS, WORDS).map("=".join)), st.text())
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
