"""A node group's objects. Masters are a KubeadmControlPlane, and any other group is a MachineDeployment.

The controllers replace a group's machines when its templates change. So templates are named after what the user has
asked for, never after what we make of it, and a new release of Moorage that words them otherwise replaces no node.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from moorage.drivers.cluster_api import api_server, bootstrap, facts, names, options
from moorage.drivers.cluster_api.facts import ClusterFacts, ServerFacts
from moorage.drivers.cluster_api.infrastructure import ENCRYPTION
from moorage.drivers.cluster_api.inherited import model_of
from moorage.drivers.contract import NodeGroup, Target
from moorage.drivers.openstack import releases, server_groups
from moorage.kube.objects import Object
from moorage.model import versions
from moorage.model.labels import flag
from moorage.reconcile.health import HEALING_LABEL

FEWEST = f"{names.CORE}/cluster-api-autoscaler-node-group-min-size"
MOST = f"{names.CORE}/cluster-api-autoscaler-node-group-max-size"
_CAPACITY = "capacity.cluster-autoscaler.kubernetes.io"
_CORE_VERSION = f"{names.CORE}/v1beta2"
_UNHEALTHY_SECONDS, _STARTUP_SECONDS = 300, 1200
_RENEW_DAYS = 30
# kubeadm mounts this folder into the API server's pod.
_ENCRYPTION_FILE = "/etc/kubernetes/pki/encryption.json"
_SKIPPED_CHECKS = {f"machineset.{names.CORE}/skip-preflight-checks": "KubeadmVersionSkew,ControlPlaneIsStable"}
# From here on, kubeadm reads the configuration that every later one leaves in the cluster (v1beta4).
_JOINS_NEWER_FROM = (1, 31)


def model_name(target: Target, group: NodeGroup, *, labels_in_place: bool) -> str:
    """What the group's templates are called. Without `labels_in_place`, only a new node can get a new label."""
    spec: list[object] = [group.revision, group.wanted_version, group.flavor_id, group.docker_volume_size]
    spec.append(options.shaping_labels(group))
    if not labels_in_place and (group.node_labels or group.node_taints):
        spec += [dict(group.node_labels), sorted(map(json.dumps, group.node_taints))]
    return f"{names.of_group(target.cluster, group)}-{names.digest(spec)}"


def joins_newer_masters(group: NodeGroup) -> bool:
    return (versions.parse(group.wanted_version) or ()) >= _JOINS_NEWER_FROM


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    target: Target
    group: NodeGroup
    model: str
    shared: ClusterFacts
    server: ServerFacts
    provider_version: str
    cloud_ca: str = ""

    @cached_property
    def node(self) -> options.Node:
        return options.node(self.target.template_of(self.group), self.group.labels)

    @property
    def heals(self) -> bool:
        labels = {**self.target.cluster.labels, **self.group.labels}
        return flag(labels, HEALING_LABEL, default=False) and self._is_replaceable

    @property
    def server_group(self) -> tuple[str, str] | None:
        """Its name and its policy, which Nova lets nobody change."""
        policy = self.server.format > 1 and server_groups.policy(self.group.labels, is_master=self.group.is_master)
        return (f"{self._name()}-{policy}", policy) if policy else None

    @property
    def _is_replaceable(self) -> bool:
        return not self.group.is_master or self.shared.is_balanced(self.target.cluster)

    def as_new(self) -> list[Object]:
        """All that a create writes for the group."""
        if self.group.is_master:
            items = [self.control_plane({})]
        else:
            items = [self.config_template(), self.deployment(self.group.node_count)]
        return [self.machine_template(), *items, *([self.health_check()] if self.heals else [])]

    def machine_template(self) -> Object:
        node, group, server = self.node, self.group, self.server
        old = self.provider_version.endswith("v1beta1")
        placement = {"availabilityZone": {"from": "Machine"}} if server.volumes_in_zone else {}
        volumes = {
            "containerd": (group.docker_volume_size, node.container_volume_type),
            "etcd": (group.is_master and node.etcd_volume_gb, node.etcd_volume_type),
        }
        extra_ports = [{"network": {"id": item}} for item in server.extra_network_ids]
        root = {"sizeGiB": node.boot_volume_gb, "type": node.boot_volume_type, **placement}
        spec = {
            "image": {"id": server.image_id},
            **({"flavorID": server.flavor_id} if old else {"flavor": {"id": server.flavor_id}}),
            "rootVolume": root if node.boot_volume_gb else None,
            "additionalBlockDevices": [
                {"name": name, "sizeGiB": size, "storage": {"type": "Volume", "volume": {"type": kind, **placement}}}
                for name, (size, kind) in volumes.items()
                if size
            ],
            "serverGroup": {"filter": {"name": self.server_group and self.server_group[0]}},
            # A port that names no network is on the cluster's own.
            "ports": [{}, *extra_ports] if extra_ports else None,
            "serverMetadata": [
                {"key": names.REVISION, "value": group.revision},
                {"key": names.MODEL, "value": self.model},
            ],
        }
        return self._object(
            self.provider_version,
            "OpenStackMachineTemplate",
            self.model,
            annotations=facts.as_annotation(server),
            spec={"template": {"spec": spec}},
        )

    def config_template(self) -> Object:
        """For workers. Only new machines get a change to it."""
        spec = {"template": {"spec": self._kubeadm_config()}}
        return self._object(f"{names.BOOTSTRAP}/v1beta2", "KubeadmConfigTemplate", self.model, spec=spec)

    def control_plane(self, live: Object) -> Object:
        """Any change to the kubeadmConfigSpec replaces the masters, so it changes only along with the template."""
        spec = {
            "replicas": self.group.node_count,
            "version": self.group.wanted_version,
            "machineTemplate": {"metadata": {"labels": self._labels()}, "spec": {"infrastructureRef": self._machine()}},
            "kubeadmConfigSpec": self._kubeadm_config(),
            "rollout": {
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}},
                "before": {"certificatesExpiryDays": _RENEW_DAYS if self._is_replaceable else None},
            },
        }
        item = self._object(f"{names.CONTROL_PLANE}/v1beta2", "KubeadmControlPlane", self._name(), spec=spec)
        if model_of(live) == self.model:
            item["spec"]["kubeadmConfigSpec"] = live["spec"]["kubeadmConfigSpec"]
        return item

    def deployment(self, replicas: int | None) -> Object:
        """No node is unavailable until its successor is ready, and no drain has a time limit."""
        machine = {
            "clusterName": names.of_cluster(self.target.cluster),
            "version": self.group.wanted_version,
            "failureDomain": self.node.zone,
            "bootstrap": {"configRef": names.reference(names.BOOTSTRAP, "KubeadmConfigTemplate", self.model)},
            "infrastructureRef": self._machine(),
        }
        limits = {"maxSurge": self.target.batch_size, "maxUnavailable": 0}
        spec = {
            "clusterName": machine["clusterName"],
            "replicas": replicas,
            "selector": {"matchLabels": self._labels()},
            "template": {"metadata": {"labels": self._labels()}, "spec": machine},
            "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": limits}},
            "deletion": {"order": "Newest"},
        }
        # Else a group on the version before could not grow, heal or go back, nor any while the masters are paused.
        annotations = self._autoscaling() | (_SKIPPED_CHECKS if joins_newer_masters(self.group) else {})
        return self._object(_CORE_VERSION, "MachineDeployment", self._name(), annotations=annotations, spec=spec)

    def health_check(self) -> Object:
        """It does nothing when most nodes look dead at once, which is seldom their own fault."""
        size = (options.autoscaler_bounds(self.group) or (0, self.group.node_count))[1]
        spec = {
            "clusterName": names.of_cluster(self.target.cluster),
            "selector": {"matchLabels": self._labels()},
            "checks": {
                "nodeStartupTimeoutSeconds": _STARTUP_SECONDS,
                "unhealthyNodeConditions": [
                    {"type": "Ready", "status": status, "timeoutSeconds": _UNHEALTHY_SECONDS}
                    for status in ("False", "Unknown")
                ],
            },
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": "50%" if size > 1 else 1}},
        }
        return self._object(_CORE_VERSION, "MachineHealthCheck", self._name(), spec=spec)

    def _kubeadm_config(self) -> dict[str, Any]:
        keystone = api_server.Keystone(
            auth_url=self.shared.auth_url,
            ca=self.cloud_ca,
            project_id=self.target.cluster.project_id,
            release=releases.of_provider(self.group.wanted_version),
        )
        extras = api_server.extras(self.node, keystone) if self.group.is_master else api_server.Extras()
        encrypts = self.group.is_master and self.target.keys.secrets_key
        extras.flags |= {"encryption-provider-config": _ENCRYPTION_FILE} if encrypts else {}
        spec = bootstrap.kubeadm_config(self.group, self.node, self.shared, self.server, extras)
        if encrypts:
            secret = {"name": f"{names.of_cluster(self.target.cluster)}-{ENCRYPTION}", "key": ENCRYPTION}
            spec["files"].append({"path": _ENCRYPTION_FILE, "contentFrom": {"secret": secret}, "permissions": "0600"})
        return spec

    def _autoscaling(self) -> dict[str, str]:
        """With what a node would be like, without which the autoscaler cannot start from none."""
        if not (bounds := options.autoscaler_bounds(self.group)):
            return {}
        capacity = {
            "cpu": str(self.server.cpus),
            "memory": f"{self.server.ram_mb}Mi",
            "labels": ",".join(f"{key}={value}" for key, value in sorted(self.group.node_labels.items())),
            "taints": ",".join(f"{item.key}={item.value or ''}:{item.effect}" for item in self.group.node_taints),
        }
        given = {f"{_CAPACITY}/{name}": text for name, text in capacity.items() if text}
        return {FEWEST: str(bounds[0]), MOST: str(bounds[1]), **given}

    def _name(self) -> str:
        return names.of_group(self.target.cluster, self.group)

    def _labels(self) -> dict[str, str]:
        return names.labels(self.target.cluster, self.group)

    def _machine(self) -> dict[str, str]:
        return names.reference(names.INFRASTRUCTURE, "OpenStackMachineTemplate", self.model)

    def _object(self, api_version: str, kind: str, name: str, **body: Any) -> dict[str, Any]:
        return names.new_object(api_version, kind, name, self.target.cluster, self.group, **body)
