from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from moorage.model import edits
from moorage.model.node_settings import Taint
from tests.support.records import a_cluster

CLUSTER = a_cluster(node_count=2, labels={"a": "0"})
WORKERS = CLUSTER.default_workers.uuid
LABELS = st.dictionaries(st.sampled_from("abc"), st.sampled_from("012"))
GROUP_FIELDS = {
    "node_count": st.integers(0, 3),
    "max_node_count": st.none() | st.integers(3, 5),
    "node_labels": LABELS,
    "node_taints": st.lists(st.sampled_from([Taint("a", "NoSchedule"), Taint("b", "NoExecute", "1")]), unique=True).map(
        tuple
    ),
}
REQUESTS = st.tuples(
    st.fixed_dictionaries({}, optional={"name": st.sampled_from("xy"), "labels": LABELS}),
    st.fixed_dictionaries({}, optional=GROUP_FIELDS),
)


def asked(cluster, request):
    """The new spec, and the edits that its operation stores."""
    after = replace(cluster, **request[0]).with_group(replace(cluster.default_workers, **request[1]))
    return after, edits.between(cluster, after, [WORKERS] if "node_count" in request[1] else [])


@given(REQUESTS)
def test_a_reverted_request_leaves_no_trace(request_):
    assert edits.reverted(*asked(CLUSTER, request_)) == CLUSTER


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.data())
def test_the_last_count_that_is_not_withdrawn_holds_in_whatever_order_they_go(counts, data):
    cluster, queue = CLUSTER, []
    for count in counts:
        cluster, stored = asked(cluster, ({}, {"node_count": count}))
        queue.append((count, stored))
    while queue:
        place = data.draw(st.integers(0, len(queue) - 1))
        _, left = queue.pop(place)
        for index in range(place, len(queue)):
            left, rebased = edits.rebase(left, queue[index][1])
            queue[index] = queue[index][0], rebased
        cluster = edits.reverted(cluster, left)
        assert cluster.node_count == (queue[-1][0] if queue else CLUSTER.node_count)


@given(LABELS, LABELS)
def test_a_label_that_a_later_request_has_changed_stays(first, second):
    middle, stored = asked(CLUSTER, ({"labels": first}, {}))
    labels = edits.reverted(replace(middle, labels=second), stored).labels
    for key in "abc":
        assert labels.get(key) == (CLUSTER.labels if first.get(key) == second.get(key) else second).get(key)
