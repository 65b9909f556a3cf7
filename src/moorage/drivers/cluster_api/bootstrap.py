"""What a machine does on its first boot: a KubeadmConfigSpec, for cloud-init on Ubuntu and Ignition on Flatcar."""

import json
from collections.abc import Mapping
from typing import Any

from moorage.drivers.cluster_api.api_server import Extras
from moorage.drivers.cluster_api.facts import ClusterFacts, ServerFacts
from moorage.drivers.cluster_api.options import Node
from moorage.model.cluster import NodeGroup
from moorage.model.node_settings import NODEGROUP_LABEL, ROLE_LABEL, label_value
from moorage.nodes.kubernetes import containerd

_MOUNT_SCRIPT = "/etc/moorage/mount-volume"
# Which device a volume becomes depends on the flavor and the bus, so it is known by being blank and of its size.
_MOUNT = """\
#!/bin/sh
# Usage: mount-volume GIB FOLDER. What the image has in the folder moves onto the volume.
set -eu
for disk in $(lsblk -bdnpo NAME,SIZE,TYPE | awk -v gib="$1" '$2 == gib * 2^30 && $3 == "disk" { print $1 }'); do
  blkid -p "$disk" >/dev/null && continue
  mkfs.ext4 -q "$disk"
  mkdir -p "$2" /run/volume
  mount "$disk" /run/volume
  rmdir /run/volume/lost+found
  cp -a "$2/." /run/volume
  umount /run/volume
  echo "UUID=$(blkid -p -s UUID -o value "$disk") $2 ext4 defaults 0 2" >>/etc/fstab
  mount "$disk" "$2"
  exit
done
echo "There is no blank disk of $1 GiB for $2" >&2
exit 1
"""
# Ignition has no templates, so the server's name and ID come from Flatcar's metadata agent.
_FLATCAR_DROP_IN = """\
[Unit]
Requires=coreos-metadata.service
Wants=containerd.service
After=containerd.service coreos-metadata.service
[Service]
EnvironmentFile=/run/metadata/flatcar
"""
_FLATCAR_COMMANDS = (
    'export NODE_NAME="${COREOS_OPENSTACK_HOSTNAME%%.*}" SERVER_ID="$COREOS_OPENSTACK_INSTANCE_UUID"',
    "envsubst </etc/kubeadm.yml >/etc/kubeadm.yml.new",
    "mv /etc/kubeadm.yml.new /etc/kubeadm.yml",
)


def kubeadm_config(
    group: NodeGroup, node: Node, shared: ClusterFacts, server: ServerFacts, extras: Extras
) -> dict[str, Any]:
    flatcar = server.system == "flatcar"
    name, server_id = ("${NODE_NAME}", "${SERVER_ID}") if flatcar else ("{{ local_hostname }}", "{{ instance_id }}")
    labels = {ROLE_LABEL: label_value(group.role), NODEGROUP_LABEL: label_value(group.name), **group.node_labels}
    flags = {
        "cloud-provider": "external",
        "provider-id": f"openstack:///{server_id}",
        "node-labels": ",".join(f"{key}={value}" for key, value in sorted(labels.items())),
        **node.kubelet_flags,
    }
    taints = [{"key": item.key, "effect": item.effect, "value": item.value or None} for item in group.node_taints]
    registration = {"name": name, "kubeletExtraArgs": _arguments(flags), "taints": taints}
    files, commands = _preparation(group, node, shared)
    files |= extras.files
    spec: dict[str, Any] = {
        "files": [{"path": path, "content": text, "permissions": "0600"} for path, text in files.items()],
        "postKubeadmCommands": extras.last_commands,
        "preKubeadmCommands": [*commands, *(_FLATCAR_COMMANDS if flatcar else ())],
        "joinConfiguration": {"nodeRegistration": registration},
    }
    if shared.public_key:
        # Not Nova's key_name: a keypair is one user's, and the cluster's credential may become another's.
        rights = {} if flatcar else {"sudo": "ALL=(ALL) NOPASSWD:ALL", "shell": "/bin/bash"}
        spec["users"] = [{"name": "core" if flatcar else "ubuntu", "sshAuthorizedKeys": [shared.public_key], **rights}]
    if flatcar:
        drop_in = {"name": "10-metadata.conf", "contents": _FLATCAR_DROP_IN}
        units = {"systemd": {"units": [{"name": "kubeadm.service", "enabled": True, "dropins": [drop_in]}]}}
        spec |= {"format": "ignition", "ignition": {"containerLinuxConfig": {"additionalConfig": json.dumps(units)}}}
    if group.is_master:
        endpoint = {"localAPIEndpoint": {"bindPort": shared.network["apiserver_port"]}}
        spec["joinConfiguration"]["controlPlane"] = endpoint
        spec["initConfiguration"] = {"nodeRegistration": registration, **endpoint}
        spec["clusterConfiguration"] = {
            "imageRepository": node.image_repository,
            "apiServer": {
                "certSANs": [*node.certificate_names, *extras.certificate_names],
                "extraArgs": _arguments({**extras.flags, **node.api_server_flags}),
                "extraVolumes": extras.volumes,
            },
            "controllerManager": {"extraArgs": _arguments({"cloud-provider": "external", **node.controller_flags})},
            "scheduler": {"extraArgs": _arguments(node.scheduler_flags)},
        }
    return spec


def _preparation(group: NodeGroup, node: Node, shared: ClusterFacts) -> tuple[dict[str, str], list[str]]:
    files, commands = {}, []
    if node.proxies.keys() - {"no_proxy"}:
        network = shared.network
        ranges = (shared.node_range, network["pod_range"], network["service_cluster_ip_range"])
        direct = ("localhost", "127.0.0.1", *ranges, f".{network['dns_cluster_domain']}", node.proxies.get("no_proxy"))
        variables = {**node.proxies, "no_proxy": ",".join(filter(None, direct))}
        lines = (f'Environment="{name.upper()}={text.replace("%", "%%")}"\n' for name, text in variables.items())
        files["/etc/systemd/system/containerd.service.d/50-proxy.conf"] = "[Service]\n" + "".join(lines)
    if host := node.insecure_registry:
        files[f"{containerd.REGISTRIES}/{host}/hosts.toml"] = containerd.insecure_host(host)
    volumes = {
        "/var/lib/containerd": group.docker_volume_size,
        "/var/lib/etcd": group.is_master and node.etcd_volume_gb,
    }
    for folder, size in volumes.items():
        if size:
            files[_MOUNT_SCRIPT] = _MOUNT
            commands.append(f"sh {_MOUNT_SCRIPT} {size} {folder}")
    if files:
        commands = ["systemctl stop containerd", *commands, "systemctl daemon-reload", "systemctl start containerd"]
    return files, commands


def _arguments(flags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in flags.items()]
