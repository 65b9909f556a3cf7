"""The Cluster API driver. All that it knows is in the management cluster, but for notes on imported clusters."""

import json
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any

from moorage.drivers.cluster_api import (
    adoption,
    autoscaler,
    checks,
    diagnosis,
    effective,
    facts,
    groups,
    infrastructure,
    magnum_objects,
    names,
    options,
    rollout,
    status,
)
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.cluster_api.facts import ClusterFacts, Finder
from moorage.drivers.cluster_api.groups import Blueprint
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.cluster_api.settings import ClusterApiSettings
from moorage.drivers.contract import (
    Caller,
    Capability,
    Cluster,
    ClusterType,
    Credential,
    Driver,
    DriverContext,
    Finding,
    Image,
    MoorageError,
    NodeGroup,
    Observation,
    Target,
    TemplateSpec,
    UnavailableError,
)
from moorage.drivers.openstack import addons, balancers, cloud_config, credentials, readiness, server_groups
from moorage.drivers.openstack.connections import Cloud
from moorage.drivers.openstack.errors import CloudError
from moorage.drivers.openstack.lookups import Lookups
from moorage.kube.connection import Access
from moorage.kube.objects import Object, dig
from moorage.model.labels import is_on
from moorage.model.provenance import Maker
from moorage.nodes import NodeOptions
from moorage.nodes.kubernetes.etcd_pod import KubeadmEtcdPod
from moorage.nodes.retry import keep_trying

log = logging.getLogger(__name__)
_MASK = "***"
# In an imported cluster's state: what Magnum kept in the management cluster has gone.
_CLEARED = "cleared"


class ClusterApiDriver(Driver):
    provides = (ClusterType("vm", "ubuntu", "kubernetes"), ClusterType("vm", "flatcar", "kubernetes"))
    capabilities = frozenset({Capability.CONTROLLERS, Capability.SAVE_ETCD, Capability.STOP})
    settings_model = ClusterApiSettings

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        settings = context.settings_as(ClusterApiSettings)
        self.management = Management(settings.kubeconfig)
        self._cloud = Cloud(context.options)
        self._settings, self._default_labels = settings, effective.BUILT_IN_DEFAULTS | settings.default_labels
        self._finder = Finder(self._cloud, self._default_labels)
        self._manifest = settings.addons or addons.DEFAULT_MANIFEST
        self._calls_clusters = settings.reach_clusters
        self._faults = lru_cache(256)(self._ask_nova)

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        with self._cloud.as_caller(caller) as connection:
            image = Lookups(connection).image(image_id)
        return Image(image.system(), image.version({**self._default_labels, **labels}))

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str]:
        return {*options.LABELS, *addons.LABELS, *addons.asked_by(self._manifest)}

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        template = replace(template, labels={**self._default_labels, **template.labels})
        options.check_template(template)
        with self._cloud.as_caller(caller) as connection:
            facts.check_template(template, Lookups(connection))

    def check_cluster(self, target: Target, caller: Caller) -> None:
        target, objects = self._effective(target)
        if all(group.is_inherited for group in target.cluster.nodegroups):  # Nothing of ours is made from its labels.
            checks.check_masters(objects, target.cluster, None, balanced=True)
            return
        cluster, network = target.cluster, options.network(target.cluster, target.template)
        if secret := objects.get("Secret", names.of_cloud_secret(cluster)):
            checks.check_network(shared := facts.of_cluster(secret), network)
            if not cluster.provenance:
                checks.check_masters(
                    objects, cluster, self._model(target, cluster.masters), balanced=shared.is_balanced(cluster)
                )
        if cluster.provenance:
            own_model = None if cluster.masters.is_inherited else self._model(target, cluster.masters)
            checks.check_masters(objects, cluster, own_model, balanced=_has_balancer(objects, cluster))
        unmade = []
        for group in cluster.nodegroups:
            if not (group.status.deleting or group.is_inherited):
                options.check_group(target.template_of(group), group)
                checks.check_workers(objects, cluster, group)
                self._keystones_cas(group)  # It raises if they would not fit.
                if not objects.get("OpenStackMachineTemplate", model := self._model(target, group)):
                    unmade.append((group, model))
        # Only its creator can see its keypair.
        self._finder.check(target, caller, unmade, shared=not secret and caller.user_id == cluster.user_id)

    def check_upgrade(self, target: Target) -> None:
        adoption.check_upgrade(self.management.objects(target.cluster), target.cluster)

    def observe(self, target: Target) -> Observation:
        cluster = target.cluster
        objects = self.management.objects(cluster)
        if not objects and cluster.status.deleting:
            self._confirm_gone(cluster)
        seen = status.observe(objects, cluster, partial(self._nova_fault, target), has_kubernetes=self._calls_clusters)
        if not cluster.provenance:
            return seen
        # Clients know it by these, also while its Cluster is being made again, or cannot be found.
        known = {
            name: getattr(seen, name) or getattr(cluster, name) for name in ("api_address", "stack_id", "coe_version")
        }
        if cluster.status.deleting and not target.state.read().get(_CLEARED):
            return replace(seen, exists=True, **known)
        lost = f"The management cluster has nothing of it in {names.namespace(cluster)}"
        return replace(seen, fault=seen.fault if objects or cluster.status.deleting else lost, **known)

    def on_change(self, cluster: Cluster, wake: Callable[[], None]) -> Callable[[], None]:
        return self.management.listen(cluster, wake)

    def ensure_infrastructure(self, target: Target) -> None:
        if target.cluster.provenance:
            adoption.drop_topology(self.management, target, only_finishing=True)
            return
        target, objects = self._effective(target)
        cluster, credential = target.cluster, self._credential(target)
        credentials.require_working(self._cloud, credential, f"run: moorage cluster rotate-credential {cluster.uuid}")
        wanted = self._shared(target, self._finder.cluster(target, objects), credential)
        if not objects:
            self.management.ensure_namespace(names.namespace(cluster))
        for item in wanted:
            live = objects.get(item["kind"], item["metadata"]["name"])
            if item["kind"] != "OpenStackCluster" or not live:
                self.management.apply(item, live)
            elif changes := infrastructure.changes(live, item):
                self.management.patch(live, changes)
        self._ensure_autoscaler(cluster)

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        target, objects = self._effective(target)
        if group.is_inherited:
            adoption.resize(self.management, objects, target, group)
            return
        plan = self._blueprint(target, replace(group, labels=target.cluster.group(group.uuid).labels), objects)
        if plan.server_group:
            with self._cloud.as_credential(self._credential(target)) as connection:
                server_groups.ensure(connection, *plan.server_group)
        if target.cluster.provenance:
            secret = self._cloud_secret(target.cluster, plan.shared, self._credential(target))
            self.management.apply(secret, objects.get("Secret", secret["metadata"]["name"]))
            adoption.convert(self.management, objects, plan)
            objects = self.management.objects(target.cluster)
        rollout.ensure(self.management, objects, plan)
        self._ensure_autoscaler(target.cluster)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        for member in status.members(self.management.objects(target.cluster), group):
            if member.name == name:
                self.management.delete(member.machine)

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        if group.is_master or target.cluster.status.deleting:
            # Cluster API skips the drains only if the Cluster itself is going, and a budget could block them for good.
            self.delete_infrastructure(target)
        else:
            objects = self.management.objects(target.cluster)
            adoption.leave_topology(self.management, objects, target.cluster, group)
            rollout.delete(self.management, objects, group)
            with self._cloud.as_credential(self._credential(target)) as connection:
                server_groups.remove(connection, f"{names.of_group(target.cluster, group)}-")
                if target.cluster.provenance:
                    server_groups.remove(connection, f"{names.of_cluster(target.cluster)}-{group.name}", exactly=True)

    def delete_infrastructure(self, target: Target) -> None:
        """Each call takes it as far as it can go now. The provider needs the cloud's Secret to the last."""
        cluster, objects = target.cluster, self.management.objects(target.cluster)
        if cluster.provenance:
            adoption.drop_topology(self.management, target, only_finishing=True)
            if target.credential:
                magnum_objects.set_credential(self.management, cluster, target.credential)
        if objects.all("OpenStackCluster", "Machine"):
            way_out = "have a member of the cluster's project delete it again, which gives it a new one"
            credentials.require_working(self._cloud, self._credential(target), way_out)
        autoscaler.remove(self.management, objects, cluster)
        rollout.pause(self.management, status.owner(objects, cluster, cluster.masters), paused=False)
        for item in objects.all("Cluster"):
            self.management.delete(item)
        if objects.all("Machine"):
            return
        secret = objects.get("Secret", names.of_cloud_secret(cluster))
        marked = secret or (objects.get("Cluster", names.of_cluster(cluster)) if cluster.provenance else {})
        if marked and not dig(marked, "metadata", "annotations", status.SWEPT):
            self._sweep(target)
            self.management.patch(marked, {"metadata": {"annotations": {status.SWEPT: "true"}}})
        # Without a Cluster, which a crash can leave unwritten, no controller deletes the rest.
        for kinds in (("Cluster",), ("OpenStackCluster",), ()):
            for item in self.management.objects(cluster).all(*kinds):
                self.management.delete(item)
            if self.management.objects(cluster).all(*kinds):
                return
        if cluster.provenance:
            magnum_objects.remove(self.management, cluster)
            target.state.update(lambda state: state.update({_CLEARED: True}))

    def hold(self, target: Target, *, held: bool) -> None:
        rollout.hold(self.management, self.management.objects(target.cluster), target.cluster, held=held)

    def save_etcd(self, target: Target, path: Path) -> None:
        if not self._calls_clusters:
            raise MoorageError("A snapshot needs the cluster's API, and the setting cluster_api_reach_clusters is off")
        masters = status.members(self.management.objects(target.cluster), target.cluster.masters)
        names_in_turn = cycle([member.name for member in masters if member.joined and not member.leaving] or [""])
        access = Access.to(target)

        def attempt() -> None:
            pod = KubeadmEtcdPod(
                access.server, access.log_in().tls, next(names_in_turn), NodeOptions(), target.progress
            )
            pod.save(path)

        keep_trying("Taking a snapshot of etcd", attempt, target.progress, 20)

    def stop(self, target: Target) -> None:
        """The controllers let no control plane go below one master."""
        objects = self.management.objects(target.cluster)
        autoscaler.remove(self.management, objects, target.cluster)
        for group in target.cluster.workers:
            rollout.give_back(self.management, objects, target.cluster, group)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        target, objects = self._effective(target)
        if not (secret := objects.get("Secret", names.of_cloud_secret(target.cluster))):
            return []
        classes = addons.storage_classes(target.cluster.labels, facts.of_cluster(secret).cloud)
        return [infrastructure.for_the_cluster(secret), *classes]

    def addon_manifest(self, target: Target) -> tuple[Path, Sequence[str]] | None:
        # An imported cluster keeps the add-ons that Magnum's driver gave it. Ours would be second ones.
        if not self._calls_clusters or target.cluster.provenance:
            return None
        target, objects = self._effective(target)
        shared, plug_in = self._finder.cluster(target, objects), target.template.network_driver
        more = {"flannel": {"podCidr": shared.network["pod_range"]}}
        return self._manifest, addons.overrides(self._manifest, target, shared.cloud, plug_in, more)

    def render(self, target: Target) -> Sequence[Mapping[str, Any]]:
        nothing = Objects({})
        target = effective.resolved(target, nothing, self._default_labels, partial(self._model, target))
        items = self._shared(target, self._finder.cluster(target, nothing), Credential(id=_MASK, user_id=_MASK))
        for group in target.cluster.nodegroups:
            items += self._blueprint(target, group, nothing).as_new()
        if any(map(options.autoscaler_bounds, target.cluster.nodegroups)):
            items += autoscaler.as_objects(target.cluster, self._settings.autoscaler_image)
        masked = [{**item, "data": dict.fromkeys(item["data"], _MASK)} if "data" in item else item for item in items]
        # A proxy's address may hold a password.
        return list(json.loads(re.sub(r"(://[^/:@\s\"]*:)[^/\s\"]*@", rf"\1{_MASK}@", json.dumps(masked))))

    def issue_credential(self, cluster: Cluster, caller: Caller) -> Credential:
        return credentials.issue(self._cloud, cluster, caller)

    def rotate_credential(self, target: Target) -> None:
        cluster, credential = target.cluster, self._credential(target)
        objects = self.management.objects(cluster)
        if cluster.provenance:
            magnum_objects.set_credential(self.management, cluster, credential)
        live = objects.get("Secret", names.of_cloud_secret(cluster))
        # The chart's add-ons take theirs from Magnum's Secret by themselves.
        maker = cluster.provenance and cluster.provenance.maker
        if not live and (maker is not Maker.TOPOLOGY or cluster.status.deleting):
            return
        secret = self._cloud_secret(cluster, self._finder.cluster(self._effective(target)[0], objects), credential)
        self.management.apply(secret, live)
        whole = objects.get("Cluster", names.of_cluster(cluster))
        started = dig(whole, "status", "initialization", "controlPlaneInitialized") and not cluster.status.deleting
        if (
            self._calls_clusters
            and started
            and maker is not Maker.HELM
            and (address := status.api_address(objects, cluster))
        ):
            cloud_config.renew(target, address, infrastructure.for_the_cluster(secret), credential.id)

    def revoke_credential(self, credential: Credential) -> None:
        credentials.revoke(self._cloud, credential)

    def diagnose(self) -> Sequence[Finding]:
        def manifest() -> str:
            addons.read(self._manifest)
            return (
                str(self._manifest)
                if self._calls_clusters
                else "Moorage installs none, since it cannot call the clusters"
            )

        return [
            *diagnosis.of_management(self.management),
            Finding.of("cloud", partial(credentials.check_account, self._cloud)),
            Finding.of("add-ons", manifest),
        ]

    def diagnose_cloud(self) -> Sequence[Finding]:
        return readiness.diagnose(self._cloud, {kind.os for kind in self.provides})

    def _effective(self, target: Target) -> tuple[Target, Objects]:
        objects = self.management.objects(target.cluster)
        if target.cluster.provenance:
            own = target.keyring
            target = replace(
                target, keyring=cache(lambda: replace(own(), credentials=own().credentials or self._magnums(target)))
            )
        return effective.resolved(target, objects, self._default_labels, partial(self._model, target)), objects

    def _magnums(self, target: Target) -> tuple[Credential, ...]:
        found = magnum_objects.credential(self.management, target.cluster) if target.cluster.provenance else None
        return (found,) if found else ()

    def _nova_fault(self, target: Target, server_id: str) -> str | None:
        with suppress(MoorageError):
            return self._faults(self._credential(target), server_id)
        return None

    def _ask_nova(self, credential: Credential, server_id: str) -> str:
        with self._cloud.as_credential(credential) as connection:
            return str(dig(connection.compute.get_server(server_id).fault, "message", default=""))

    def _ensure_autoscaler(self, cluster: Cluster) -> None:
        if not cluster.masters.is_inherited:  # Until then it has the one of Magnum's driver.
            autoscaler.ensure(
                self.management, self.management.objects(cluster), cluster, self._settings.autoscaler_image
            )

    def _keystones_cas(self, group: NodeGroup) -> str:
        return self._cloud.private_cas() if group.is_master and is_on(group.labels, "keystone_auth_enabled") else ""

    def _model(self, target: Target, group: NodeGroup) -> str:
        return groups.model_name(target, group, labels_in_place=self._calls_clusters)

    def _blueprint(self, target: Target, group: NodeGroup, objects: Objects) -> Blueprint:
        model = self._model(target, group)
        return Blueprint(
            target=target,
            group=group,
            model=model,
            shared=self._finder.cluster(target, objects),
            server=self._finder.server(target, group, model, objects),
            provider_version=self.management.provider_version(),
            cloud_ca=self._keystones_cas(group),
        )

    def _shared(self, target: Target, shared: ClusterFacts, credential: Credential) -> list[Object]:
        """The Cluster comes last: no controller acts until it exists."""
        cluster = target.cluster
        if allowed := options.network(cluster, target.template).api_master_lb_allowed_cidrs:
            allowed = list(dict.fromkeys([*allowed, *map(str, self._settings.allowed_cidrs)]))
        return [
            self._cloud_secret(cluster, shared, credential),
            *infrastructure.key_secrets(cluster, target.keys),
            infrastructure.openstack_cluster(cluster, shared, self.management.provider_version(), allowed),
            infrastructure.cluster_object(cluster, shared),
        ]

    def _cloud_secret(self, cluster: Cluster, shared: ClusterFacts, credential: Credential) -> Object:
        return infrastructure.cloud_secret(cluster, shared, credential, self._cloud.region, self._cloud.ca_bundle())

    def _credential(self, target: Target) -> Credential:
        if not (credential := target.credential or next(iter(self._magnums(target)), None)):
            raise MoorageError("The cluster has no credential for its cloud; rotate its credential to give it one")
        return credential

    def _sweep(self, target: Target) -> None:
        """What the cluster has in the cloud that Cluster API knows nothing of."""
        try:
            with self._cloud.as_credential(self._credential(target)) as connection:
                server_groups.remove(connection, names.prefix_of_groups(target.cluster))
                balancers.remove(connection, target.cluster.uuid)
                if made := target.cluster.provenance:
                    server_groups.remove(connection, f"{made.name}-")
                    server_groups.remove(connection, made.name, exactly=True)
                    balancers.remove(connection, made.name)
        except CloudError as error:
            # If a load balancer is left on the cluster's network, the provider says so.
            log.warning("Cannot remove what the cluster %s has left in the cloud: %s", target.cluster.uuid, error)

    def _confirm_gone(self, cluster: Cluster) -> None:
        """A watch can lag, and a kubeconfig can name the wrong cluster. Neither may pass for a finished delete."""
        namespace = names.namespace(cluster)
        last = {"Secret": names.of_cloud_secret(cluster), "Cluster": names.of_cluster(cluster)}
        if any(self.management.fetch(kind, namespace, name) for kind, name in last.items()):
            raise UnavailableError("The management cluster has objects that its watches have yet to show")
        if cluster.stack_id and not self.management.fetch("Namespace", "", namespace):
            raise MoorageError(
                f"The management cluster has no namespace {namespace}, so it is not where this cluster was made; "
                "see the setting cluster_api_kubeconfig. If the cluster has truly gone, create that namespace"
            )


def _has_balancer(objects: Objects, cluster: Cluster) -> bool:
    spec = objects.get("OpenStackCluster", names.of_cluster(cluster)).get("spec", {})
    return bool(
        dig(spec, "apiServerLoadBalancer", "enabled") or dig(spec, "apiServer", "managedLoadBalancer", "enabled")
    )
