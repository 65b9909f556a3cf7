"""The driver contract, as far as a stack of Magnum's allows. docs/guides/from-magnum.md has the whole picture."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from moorage.drivers.contract import (
    Caller,
    Capability,
    Cluster,
    Credential,
    Driver,
    DriverContext,
    Image,
    InvalidError,
    Machine,
    MoorageError,
    NodeGroup,
    Observation,
    Target,
    TemplateSpec,
    UnavailableError,
)
from moorage.drivers.heat import trusts
from moorage.drivers.heat.stacks import Stack, Stacks, failure
from moorage.drivers.magnum_heat import members
from moorage.drivers.openstack import balancers
from moorage.drivers.openstack.connections import Cloud, Connection
from moorage.drivers.openstack.errors import CloudError
from moorage.model.provenance import STATE_KEY

_WHY = "its servers are set up by scripts of Magnum's Heat driver, which Moorage does not have"


class MagnumHeatDriver(Driver):
    provides = ()
    # As controllers would, Heat chooses the machines and makes them. Nothing is drained, as nothing was by Magnum.
    capabilities = frozenset({Capability.CONTROLLERS})

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._cloud = Cloud(context.options)
        # By a group's UUID. Heat is slow to resolve outputs, and they change only with the stack.
        self._workers: dict[str, tuple[Stack, list[Machine]]] = {}

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        raise InvalidError(f"The driver magnum_heat takes no new image: {_WHY}")

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        raise InvalidError("The driver magnum_heat only keeps imported clusters; use heat or cluster_api")

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str]:
        return ()

    def check_upgrade(self, target: Target) -> None:
        raise InvalidError(f"This cluster cannot be upgraded: {_WHY}. Make a new cluster, and move the workloads")

    def check_cluster(self, target: Target, caller: Caller) -> None:
        cluster = target.cluster
        if not all(group.is_inherited for group in cluster.nodegroups):
            raise InvalidError(f"This cluster can get no new node group: {_WHY}. Resize one that it has")
        with self._cloud.as_caller(caller) as connection:
            root = _shown(Stacks(connection, cluster, target.progress), _stack_id(cluster, cluster.masters))
        if cluster.masters.nodes_to_remove or (root and members.master_count(cluster, root) != cluster.master_count):
            raise InvalidError(f"This cluster's masters cannot change: {_WHY}")
        if not members.NAMES[target.template.coe].to_remove and any(item.nodes_to_remove for item in cluster.workers):
            raise InvalidError("The stack of a swarm lets nobody choose the nodes to remove")

    def issue_credential(self, cluster: Cluster, caller: Caller) -> Credential:
        return trusts.issue(self._cloud, cluster, caller, for_nodes_too=False)

    def revoke_credential(self, credential: Credential) -> None:
        trusts.revoke(self._cloud, credential)

    def observe(self, target: Target) -> Observation:
        cluster, machines, busy, faults = target.cluster, [], {}, []
        with self._stacks(target, only_reading=True) as stacks:
            found = {item: _shown(stacks, item) for item in {_stack_id(cluster, group) for group in cluster.nodegroups}}
            if root := found[_stack_id(cluster, cluster.masters)]:
                machines += members.masters(cluster, root)
            for group in cluster.workers:
                if stack := found[_stack_id(cluster, group)]:
                    own = self._workers_of(target, stacks, group, stack)
                    machines += own
                    is_short = len(own) != group.node_count or any(item.name in group.nodes_to_remove for item in own)
                    if stack.busy or (group.status.busy and is_short):
                        busy[group.name] = stack.awaited
                    faults += [failure(stack)] if stack.failed and group.status.busy else []
        return Observation(
            exists=any(found.values()),
            infrastructure_ready=bool(root),
            machines=tuple(machines),
            waiting_for=next((item.awaited for item in found.values() if item and item.going), None),
            fault=next(iter(faults), None) if root or cluster.status.deleting else "Its Heat stack has been deleted",
            api_address=cluster.api_address,
            has_kubernetes=target.template.coe == "kubernetes",
            stack_id=cluster.stack_id,
            coe_version=cluster.coe_version,
            container_version=cluster.container_version,
            busy_groups=busy,
        )

    def ensure_infrastructure(self, target: Target) -> None:
        """It is all in the stack that Magnum made."""

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        if group.status.deleting:
            self.delete_nodegroup(target, group)
        elif not group.is_master:
            self._resize(target, group)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        raise MoorageError("Heat removes this cluster's machines, as their group is resized")

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        with self._stacks(target) as stacks:
            if not group.is_default and (stack := _shown(stacks, _stack_id(target.cluster, group))):
                stacks.delete(stack)
                stacks.watch(stack)
        self._workers.pop(group.uuid, None)

    def delete_infrastructure(self, target: Target) -> None:
        """Added groups and the Services' load balancers are on the network of the first stack, so that goes last."""
        cluster = target.cluster
        for group in cluster.workers:
            self.delete_nodegroup(target, group)
        with self._stacks(target) as stacks:
            balancers.remove(stacks.connection, cluster.uuid)
            if root := _shown(stacks, _stack_id(cluster, cluster.masters)):
                stacks.delete(root)

    def _resize(self, target: Target, group: NodeGroup) -> None:
        names = members.NAMES[target.template.coe]
        with self._stacks(target) as stacks:
            if not (stack := _shown(stacks, _stack_id(target.cluster, group))):
                raise MoorageError(f"The Heat stack of {group.name} has been deleted")
            if stack.busy:
                raise UnavailableError(f"Waiting for {stack.awaited}")
            present = {item.name for item in self._workers_of(target, stacks, group, stack)}
            leaving = [members.index_of(name) for name in group.nodes_to_remove if name in present]
            if leaving or stack.failed or len(present) != group.node_count:
                removal = {names.to_remove: leaving} if leaving and names.to_remove else {}
                stacks.change(stack, {names.size: group.node_count, **removal}, roll_back=False)

    def _workers_of(self, target: Target, stacks: Stacks, group: NodeGroup, stack: Stack) -> list[Machine]:
        seen, machines = self._workers.get(group.uuid, (None, []))
        if seen != stack and not stack.busy and (whole := stacks.show(stack)):
            names = members.NAMES[target.template.coe]
            machines = members.workers(target.cluster, group, whole, names, stacks.members(stack, names.workers))
            self._workers[group.uuid] = stack, machines
        return machines

    @contextmanager
    def _stacks(self, target: Target, *, only_reading: bool = False) -> Iterator[Stacks]:
        try:
            with self._connect(target, only_reading=only_reading) as connection:
                yield Stacks(connection, target.cluster, target.progress)
        except CloudError as error:
            if error.status != 401 and "/auth/tokens" not in str(error):
                raise
            raise MoorageError(
                f"Magnum's trust for {target.cluster.name} no longer works; any member of its project can replace it "
                f"with: moorage cluster rotate-credential {target.cluster.uuid}. {error}"
            ) from None

    def _connect(self, target: Target, *, only_reading: bool) -> AbstractContextManager[Connection]:
        """Magnum's last releases have dropped the trusts from their database. An admin can still read a stack."""
        if target.credential:
            return trusts.connect(self._cloud, target.cluster, target.credential)
        made = target.state.read().get(STATE_KEY, {})
        if made.get("trust_id"):
            login = {"user_id": made["trustee_user_id"], "password": made["trustee_password"]}
            return self._cloud.as_user(**login, trust_id=made["trust_id"])
        if only_reading:
            return self._cloud.as_service()
        raise MoorageError(
            f"Magnum has no trust for this cluster; first run: moorage cluster rotate-credential {target.cluster.uuid}"
        )


def _stack_id(cluster: Cluster, group: NodeGroup) -> str:
    """An added group's is its own."""
    assert cluster.provenance
    return cluster.provenance.name if group.is_default else group.stack_id or ""


def _shown(stacks: Stacks, stack_id: str) -> Stack | None:
    return stacks.show(listed, outputs=False) if stack_id and (listed := stacks.find(stack_id)) else None
