import uuid
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.api.magnum import microversion
from moorage.kube import nodes, workloads
from moorage.model import labels, lifecycle
from moorage.model.errors import InvalidError
from moorage.model.images import full_image_name
from moorage.model.lookup import as_uuid
from moorage.model.status import Status, check_change
from tests.support.records import a_cluster, a_template

LABELS = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("12"))


@pytest.mark.parametrize("status", Status)
def test_delete_works_from_every_status(status):
    assert check_change(status, Status.DELETE_IN_PROGRESS) is None


def test_nothing_revives_a_cluster_that_is_going():
    with pytest.raises(InvalidError, match="DELETE_IN_PROGRESS cannot become CREATE_COMPLETE"):
        check_change(Status.DELETE_IN_PROGRESS, Status.CREATE_COMPLETE)


@given(st.lists(st.sampled_from(["resize", "rollback", "rotate-credential", True, False]), max_size=12))
def test_a_status_is_busy_exactly_while_work_is_queued(happenings):
    """Each is an action that is accepted, or whether the first one in the queue succeeds."""
    cluster, queue = a_cluster(), []
    groups = {"create": cluster.nodegroups, "rotate-credential": ()}
    for happening in ("create", "resize", True, *happenings):
        if happening == "rollback" and not queue:
            continue
        if isinstance(happening, str):
            statuses = {"create": lifecycle.CREATE, "rollback": lifecycle.ROLLBACK}.get(happening, lifecycle.UPDATE)
            queue.append(
                lifecycle.Activity(statuses, {group.uuid: statuses for group in groups.get(happening, cluster.workers)})
            )
            after = lifecycle.accepted(cluster, queue[-1])
        elif queue:
            after = lifecycle.ended(cluster, queue.pop(0)._replace(failed=not happening), queue)
        if after.status is not cluster.status:
            check_change(cluster.status, after.status)
        cluster = after
        assert cluster.status.busy == bool(queue)
        assert cluster.default_workers.status.busy == any(item.groups for item in queue)
        assert not (cluster.status.settled and cluster.default_workers.status.failed)


@given(LABELS, LABELS)
def test_the_three_label_maps_rebuild_the_parent(parent, child):
    changes = labels.compare(parent, child)
    kept = {key: value for key, value in child.items() if key not in changes.added}
    assert kept | changes.overridden | changes.skipped == parent
    assert all(child[key] != value for key, value in changes.overridden.items())


def test_a_request_overrides_its_template_even_with_false():
    template = a_template(flavor_id="small", master_flavor_id="large", keypair_id="key", labels={"min_node_count": "1"})
    cluster = a_cluster(template, flavor_id="medium", floating_ip_enabled=False)
    assert [(group.flavor_id, group.min_node_count) for group in cluster.nodegroups] == [("large", 0), ("medium", 1)]
    assert (cluster.keypair, cluster.floating_ip_enabled) == ("key", False)
    with pytest.raises(InvalidError, match="below the label min_node_count"):
        a_cluster(template, node_count=0)


@given(st.uuids())
def test_every_spelling_of_a_uuid_is_one_uuid(value):
    assert {as_uuid(text) for text in (str(value), value.hex, str(value).upper())} == {str(value)}
    assert as_uuid(f"{uuid.UUID(int=value.int)}\n") is None


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("app", "docker.io/library/app:latest"),
        ("team/app:1.0", "docker.io/team/app:1.0"),
        ("localhost/app:1", "localhost/app:1"),
        ("registry:5000/app", "registry:5000/app:latest"),
    ],
)
def test_image_names(short, full):
    assert full_image_name(short) == full


@given(st.text("aB1./:-_ ", max_size=10))
def test_an_image_name_is_refused_or_stays_as_it_is_once_full(name):
    try:
        full = full_image_name(name)
    except InvalidError:
        return
    assert full_image_name(full) == full


@given(st.integers(0, 99), st.integers(0, 99), st.sampled_from(["{}", "compute 2.1, {}", " {} ,volume 3.0"]))
def test_a_microversion_is_found_among_other_services(major, minor, form):
    assert microversion.parse(form.format(f"container-infra {major}.{minor}")) == (major, minor)


@given(st.text())
def test_any_microversion_header_parses_or_raises_value_error(header):
    with suppress(ValueError):
        assert isinstance(microversion.parse(f"container-infra {header}"), microversion.Version)


def test_a_ready_node_that_is_still_tainted_cannot_take_pods():
    node = {"metadata": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert nodes.obstacle(node) is None
    assert "not-ready" in nodes.obstacle(node | {"spec": {"taints": [{"key": "node.kubernetes.io/not-ready"}]}})


@pytest.mark.parametrize("lagging", [None, "observedGeneration", "updatedReplicas", "availableReplicas"])
def test_a_deployment_is_ready_only_when_all_its_counts_agree(lagging):
    status = dict.fromkeys(("observedGeneration", "replicas", "updatedReplicas", "availableReplicas"), 2)
    deployment = {"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status | {lagging: 1}}
    assert (workloads.obstacle(deployment | {"kind": "Deployment"}, workloads.Demand()) is None) == (lagging is None)
