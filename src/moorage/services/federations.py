"""Creating, reading, changing and deleting federations."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

from moorage.model import changes, edits, limits
from moorage.model.changes import Fields
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, NotFoundError
from moorage.model.federation import Federation, FederationView
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.operation import Operation, State
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import type_of
from moorage.operations.health_check import check_health
from moorage.operations.kinds.create_federation import CreateFederation
from moorage.operations.kinds.delete_federation import DeleteFederation
from moorage.operations.kinds.federation_kind import FederationKind
from moorage.operations.kinds.update_federation import UpdateFederation
from moorage.reconcile.waves import Member
from moorage.services import admission, names
from moorage.services.context import Context, made_up_name
from moorage.store.database import Transaction

READ_ANY = "federation:get_one_all_projects"


def create_federation(
    context: Context, caller: Caller, name: str | None, host: str, members: Sequence[str], properties: Mapping[str, str]
) -> Operation:
    context.policy.require(caller, "federation:create")
    names.check(name)
    found = [_joinable(context, caller, reference, None) for reference in (host, *members)]
    federation = Federation(
        uuid=str(uuid.uuid4()),
        name=name or made_up_name("federation"),
        project_id=caller.project_id,
        user_id=caller.user_id,
        hostcluster_id=found[0].uuid,
        member_ids=tuple(dict.fromkeys(cluster.uuid for cluster in found[1:])),
        properties=properties,
        created_at=datetime.now(UTC),
    )
    with context.database.write() as tx:
        for cluster in found:
            _check_free(tx, context.find_again(tx, cluster), None)
        tx.federations.add(federation)
        return CreateFederation().submit(context, tx, federation, caller.user_id, "Accepted a new federation")


def list_federations(context: Context, caller: Caller, page: Page, *, whole: bool = False) -> list[FederationView]:
    rule = "federation:detail" if whole else "federation:get_all"
    context.policy.require(caller, rule)
    project_id = context.policy.project_scope(caller, f"{rule}_all_projects")
    with context.database.read() as tx:
        return [view(tx, item) for item in tx.federations.page(project_id, page)]


def get_federation(context: Context, caller: Caller, reference: str) -> FederationView:
    with context.database.read() as tx:
        return view(tx, find(context, tx, caller, reference, "federation:get", READ_ANY))


def update_federation(
    context: Context,
    caller: Caller,
    reference: str,
    *,
    edit: Callable[[Federation], Fields] = lambda _: {},
    joining: Sequence[str] = (),
    leaving: Sequence[str] = (),
) -> Operation:
    """`edit` gives the name and the properties to set. An admin of another project may do all but add members."""
    any_project = None if joining else "federation:update_all_projects"
    with context.database.read() as tx:
        before = find(context, tx, caller, reference, "federation:update", any_project)
        gone = {member(view(tx, before), item).uuid for item in leaving}
    joiners = {item.uuid: item for item in (_joinable(context, caller, name, before) for name in joining)}
    with context.database.write() as tx:
        federation = changeable(context, tx, caller, before.uuid, any_project)
        for cluster in joiners.values():
            _check_free(tx, context.find_again(tx, cluster), federation)
        member_ids = (*(item for item in federation.member_ids if item not in gone), *joiners)
        if len(member_ids) > limits.FEDERATION_MEMBERS:
            raise InvalidError(f"A federation has at most {limits.FEDERATION_MEMBERS} members")
        after = replace(federation, **edit(federation), member_ids=member_ids, updated_at=datetime.now(UTC))
        if after.name != federation.name:
            names.check(after.name)
        tx.federations.save(after)
        members = [Member(cluster_id=item.uuid, name=item.name, wave=1) for item in joiners.values()]
        kind = UpdateFederation(members=members, edits=edits.between(federation, after))
        return kind.submit(context, tx, after, caller.user_id, "Accepted a change of the federation")


def delete_federation(context: Context, caller: Caller, reference: str) -> Operation:
    """Works from every state, and cancels what is under way."""
    with context.database.write() as tx:
        federation = find(context, tx, caller, reference, "federation:delete", "federation:delete_all_projects")
        for operation in tx.operations.unfinished(federation.uuid):
            if operation.action == DeleteFederation.action:
                return operation
            transitions.steer(context, tx, operation, "cancel", withdraw=False)
        return DeleteFederation().submit(context, tx, federation, caller.user_id, "Accepted the delete")


def list_operations(context: Context, caller: Caller, reference: str, page: Page) -> list[Operation]:
    context.policy.require(caller, "operation:get_all")
    with context.database.read() as tx:
        return tx.operations.page(None, find(context, tx, caller, reference, "federation:get", READ_ANY).uuid, page)


def find(
    context: Context, tx: Transaction, caller: Caller, reference: str, rule: str, all_projects_rule: str | None
) -> Federation:
    federation = context.find(tx.federations.find, "federation", caller, reference, all_projects_rule)
    context.policy.require(caller, rule, federation)
    return federation


def changeable(
    context: Context, tx: Transaction, caller: Caller, reference: str, all_projects_rule: str | None = None
) -> Federation:
    federation = find(context, tx, caller, reference, "federation:update", all_projects_rule)
    if any(item.action == DeleteFederation.action for item in tx.operations.unfinished(federation.uuid)):
        raise InvalidError(f"The federation {federation.name} is being deleted")
    return federation


def view(tx: Transaction, federation: Federation) -> FederationView:
    host, *members = filter(None, map(tx.clusters.get, (federation.hostcluster_id, *federation.member_ids)))
    ended = (item for size in (1, limits.HISTORY) for item in tx.operations.newest(federation.uuid, size))
    unfinished = sorted(
        tx.operations.unfinished(federation.uuid), key=lambda item: item.action != DeleteFederation.action
    )
    operation = next(chain(unfinished, (item for item in ended if not item.withdrawn)), None)
    operation = operation or tx.operations.newest(federation.uuid, 1)[0]
    kind, has_failed = type_of(operation), operation.state is not State.SUCCEEDED and not operation.withdrawn
    prefix = kind.status_prefix if issubclass(kind, FederationKind) else "UPDATE"
    status = f"{prefix}_{'IN_PROGRESS' if unfinished else 'FAILED' if has_failed else 'COMPLETE'}"
    return FederationView(federation=federation, host=host, members=members, operation=operation, status=status)


def member(found: FederationView, reference: str) -> Cluster:
    named = [item for item in found.members if reference in (item.uuid, item.name)]
    if not named:
        raise NotFoundError(f"The federation {found.federation.name} has no member {reference!r}")
    if len(named) > 1:
        raise ConflictError(f"{len(named)} members are named {reference!r}; use a UUID instead")
    return named[0]


def check_reachable(context: Context, cluster: Cluster) -> None:
    """A busy cluster is left to its operations, which say what they wait for."""
    target = context.read_target(cluster)
    if not cluster.status.busy and (cause := check_health(context, target).unreachable):
        raise InvalidError(f"The cluster {cluster.name} cannot be reached ({cause}); nothing was changed")


def _joinable(context: Context, caller: Caller, reference: str, federation: Federation | None) -> Cluster:
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference)
        _check_free(tx, cluster, federation)
    # Joining lets the federation write to the cluster.
    context.policy.require(caller, "cluster:change_releases", cluster)
    context.driver_for(caller, cluster.driver)
    admission.require_kubernetes(context, cluster, "Federations")
    check_reachable(context, cluster)
    return cluster


def _check_free(tx: Transaction, cluster: Cluster, joining: Federation | None) -> None:
    changes.check_changeable(cluster)
    other = tx.federations.of_cluster(cluster.uuid)
    if other and not (joining and other.uuid == joining.uuid and cluster.uuid not in other.member_ids):
        raise ConflictError(f"The cluster {cluster.name} is already in the federation {other.name}")
