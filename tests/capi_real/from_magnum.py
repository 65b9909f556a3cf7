"""Clusters in the shapes that Magnum's two drivers for Cluster API give them: their names, labels and owners.

Neither driver runs here, since their machines could not boot. What is on a machine comes from our own driver.
"""

import base64
import gzip
import json
import uuid

import yaml
from cryptography.hazmat.primitives import serialization

from tests.support.magnum_database import REFERENCES, authority

CORE = "cluster.x-k8s.io"
GROUPS = ("default-worker", "extra")


class Magnums:
    """`maker` is `topology` or `helm`."""

    def __init__(self, site, template, maker):
        self.site, self.uuid, self.server = site, str(uuid.uuid4()), site.controllers.server
        project = site.caller.project_id
        self.name, self.namespace = (
            ("kube-a1b2c", "magnum-system") if maker == "topology" else ("old-x7k2m9q4r8tz", f"magnum-{project}")
        )
        self.secret = f"{self.name}-cloud-{'config' if maker == 'topology' else 'credentials'}"
        self._specs = {}
        for item in site.clusters.render("model", template=template.uuid):
            masters = "-master-" in item["metadata"]["name"] and item["kind"] == "OpenStackMachineTemplate"
            self._specs["master" if masters else item["kind"]] = item.get("spec")
        for name in ("master", "OpenStackMachineTemplate"):
            for key in ("serverGroup", "serverMetadata"):
                self._specs[name]["template"]["spec"].pop(key, None)
        self._specs["OpenStackCluster"] |= {
            "identityRef": {"name": self.secret, "cloudName": "default"},
            "tags": [self.name],
        }
        self._plane = self._specs["KubeadmControlPlane"]
        config = self._plane["kubeadmConfigSpec"]
        config["files"] = [item for item in config["files"] if "contentFrom" not in item] or None
        config["clusterConfiguration"]["apiServer"]["extraArgs"] = [{"name": "profiling", "value": "false"}]
        self.server.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self._secrets(self.uuid if maker == "topology" else f"magnum-{self.uuid}-1a2b3c4d")
        self._make("OpenStackMachineTemplate", f"{self.name}-masters", self._specs["master"])
        for kind in ("OpenStackMachineTemplate", "KubeadmConfigTemplate"):
            self._make(kind, f"{self.name}-workers", self._specs[kind])
        (self._in_a_class if maker == "topology" else self._from_the_chart)()

    def all(self, *kinds):
        found = (self.server.http.get(self.site.controllers.kinds[kind]).json()["items"] for kind in kinds)
        return [item for items in found for item in items if item["metadata"]["namespace"] == self.namespace]

    def _in_a_class(self):
        def ref(kind, name):
            return {"templateRef": {"apiVersion": self._version(kind), "kind": kind, "name": f"{self.name}-{name}"}}

        self._make(
            "OpenStackClusterTemplate", f"{self.name}-class", {"template": {"spec": self._specs["OpenStackCluster"]}}
        )
        plane = {"template": {"spec": {"kubeadmConfigSpec": self._plane["kubeadmConfigSpec"]}}}
        self._make("KubeadmControlPlaneTemplate", f"{self.name}-class", plane)
        worker = {
            "bootstrap": ref("KubeadmConfigTemplate", "workers"),
            "infrastructure": ref("OpenStackMachineTemplate", "workers"),
        }
        spec = {
            "infrastructure": ref("OpenStackClusterTemplate", "class"),
            "controlPlane": ref("KubeadmControlPlaneTemplate", "class")
            | {"machineInfrastructure": ref("OpenStackMachineTemplate", "masters")},
            "workers": {"machineDeployments": [{"class": "default-worker", **worker}]},
        }
        self._make("ClusterClass", "magnum-v1", spec)
        groups = [
            {
                "class": "default-worker",
                "name": name,
                "replicas": count,
                "metadata": {"labels": {f"node.{CORE}/nodegroup": name}},
            }
            for name, count in zip(GROUPS, (1, 0), strict=True)
        ]
        topology = {
            "classRef": {"name": "magnum-v1"},
            "version": self._plane["version"],
            "controlPlane": {"replicas": 1},
            "workers": {"machineDeployments": groups},
        }
        network = self._specs["Cluster"]["clusterNetwork"]
        self._make("Cluster", self.name, {"clusterNetwork": network, "topology": topology}, {"cluster-uuid": self.uuid})

    def _from_the_chart(self):
        def ref(kind, name):
            return {"apiGroup": self._version(kind).partition("/")[0], "kind": kind, "name": self.name + name}

        own = {"capi.stackhpc.com/cluster": self.name}
        machines = {
            "metadata": {"labels": own},
            "spec": {"infrastructureRef": ref("OpenStackMachineTemplate", "-masters")},
        }
        refs = {
            "controlPlaneRef": ref("KubeadmControlPlane", "-control-plane"),
            "infrastructureRef": ref("OpenStackCluster", ""),
        }
        made = [
            self._make("OpenStackCluster", self.name, self._specs["OpenStackCluster"], own),
            self._make(
                "KubeadmControlPlane", f"{self.name}-control-plane", self._plane | {"machineTemplate": machines}, own
            ),
            self._make("Cluster", self.name, self._specs["Cluster"] | refs, own),
            self._make("Secret", f"{self.name}-metrics-server-config", None, own),
        ]
        for name, count in zip(GROUPS, (1, 0), strict=True):
            labels = own | {"capi.stackhpc.com/component": "worker", "capi.stackhpc.com/node-group": name}
            machine = {
                "clusterName": self.name,
                "version": self._plane["version"],
                "bootstrap": {"configRef": ref("KubeadmConfigTemplate", "-workers")},
                "infrastructureRef": ref("OpenStackMachineTemplate", "-workers"),
            }
            spec = {"clusterName": self.name, "replicas": count, "selector": {"matchLabels": labels}}
            made.append(
                self._make(
                    "MachineDeployment",
                    f"{self.name}-{name}",
                    spec | {"template": {"metadata": {"labels": labels}, "spec": machine}},
                    labels,
                )
            )
        record = base64.b64encode(gzip.compress(json.dumps({"manifest": yaml.safe_dump_all(made)}).encode())).decode()
        self._make(
            "Secret",
            f"sh.helm.release.v1.{self.name}.v1",
            None,
            {"owner": "helm", "name": self.name},
            stringData={"release": record},
        )

    def _secrets(self, credential_name):
        keystone, caller = self.site.cloud.keystone, self.site.caller
        request = {"application_credential": {"name": credential_name}}
        reply = keystone.http.post(
            f"users/{caller.user_id}/application_credentials", json=request, headers={"X-Auth-Token": caller.token}
        )
        made = reply.raise_for_status().json()["application_credential"]
        auth = {
            "auth_url": keystone.url,
            "application_credential_id": made["id"],
            "application_credential_secret": made["secret"],
        }
        clouds = {"clouds": {"default": {"auth": auth, "auth_type": "v3applicationcredential"}}}
        self._make("Secret", self.secret, None, stringData={"clouds.yaml": yaml.safe_dump(clouds)})
        for purpose in REFERENCES:
            certificate, key, _ = authority(purpose)
            if purpose == "sa":
                public = serialization.load_pem_private_key(key.encode(), None).public_key()
                certificate = public.public_bytes(
                    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
                ).decode()
            data = {"tls.crt": certificate, "tls.key": key}
            self._make(
                "Secret",
                f"{self.name}-{purpose}",
                None,
                {f"{CORE}/cluster-name": self.name},
                type=f"{CORE}/secret",
                stringData=data,
            )

    def _version(self, kind):
        return self.site.controllers.kinds[kind].rpartition("/")[0].removeprefix("/apis/").removeprefix("/api/")

    def _make(self, kind, name, spec, labels=None, **body):
        root, _, plural = self.site.controllers.kinds[kind].rpartition("/")
        item = {
            "apiVersion": self._version(kind),
            "kind": kind,
            "metadata": {"name": name, "labels": labels or {}},
            **body,
        }
        self.server.create(
            f"{root}/namespaces/{self.namespace}/{plural}", item := item | ({"spec": spec} if spec else {})
        )
        return item
