"""A stand-in for the controllers of Cluster API and its OpenStack provider, written from their published contract.

It makes no servers. It makes Machines straight from a MachineDeployment, and a MachineSet only to say what holds it
back. What the real webhooks would refuse, or the real controllers choke on, it notes in `violations`.
"""

import asyncio
import base64
import json
import uuid
from collections import defaultdict
from itertools import count

from moorage.kube.objects import dig
from tests.capi.reconciler import CLUSTER_NAME, CORE, Reconciler, leaving, name_of
from tests.support.cloud import id_of

_OWNERS = {"KubeadmControlPlane": f"{CORE}/control-plane-name", "MachineDeployment": f"{CORE}/deployment-name"}
_OF_A_SET = ("clusterName", "selector", "template")
# The provider's IsServerTerminalError.
_FINAL = ("InstanceStateError", "InstanceCreateFailed")
_FINALIZER = {"finalizers": [f"{CORE}/stand-in"]}


def condition(kind, status, reason, message=""):
    status = "True" if status else "False"
    return {
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


class Controllers(Reconciler):
    def __init__(self, server, provider):
        self.refusals = {}
        """By an image's or an external network's ID, the reason and the message of a failure."""
        self.stalled = set()
        """Images whose servers start and never join."""
        self.undrainable = set()
        """Machines that a budget keeps from being drained."""
        self.sizes = defaultdict(list)
        """By an owner's name, how many machines it had, and how many of them were available, at each look."""
        self.workloads = {}
        """By a cluster's name, what stands for the cluster itself."""
        self.workload_for = None
        self._numbers, self._versions, self._first_specs = count(1), {}, {}
        super().__init__(server, provider)

    def relent(self):
        for setting in (self.refusals, self.stalled, self.undrainable):
            setting.clear()
        self.look_again()

    def _admit(self, kind, item):
        spec, uid = item.get("spec", {}), item["metadata"]["uid"]
        problems = {}
        if kind in ("OpenStackMachineTemplate", "OpenStackCluster"):
            fixed = {key: spec[key] for key in spec.keys() - {"controlPlaneEndpoint", "controlPlaneAvailabilityZones"}}
            fixed = json.loads(json.dumps(fixed), object_hook=lambda level: {**level, "allowedCIDRs": None})
            problems["cannot be changed"] = self._first_specs.setdefault(uid, fixed) != fixed
        if kind == "KubeadmControlPlane":
            minor = int(spec["version"].split(".")[1])
            problems["has an even size"] = spec["replicas"] % 2 == 0
            problems["skips a minor version"] = minor > self._versions.get(uid, minor) + 1
            self._versions[uid] = minor
        if kind == "MachineDeployment":
            labels = spec["template"]["metadata"]["labels"]
            problems["does not select its machines"] = not spec["selector"]["matchLabels"].items() <= labels.items()
            problems["has lost its replicas"] = "replicas" not in spec
        self.violations += [f"{kind} {name_of(item)} {text}" for text, found in problems.items() if found]

    async def _reconcile(self, name):
        if not (cluster := self.get(name, "Cluster", name)):
            return
        if leaving(cluster):
            await self._take_down(name, cluster)
        elif await self._provide_network(name, cluster):
            for owner in self.all(name, *_OWNERS):
                await self._keep_machines(name, owner)
        for machine in self.all(name, "Machine"):
            await (self._remove(name, machine, cluster) if leaving(machine) else self._boot(name, machine, cluster))

    async def _provide_network(self, name, cluster):
        await self._patch(cluster, {"metadata": _FINALIZER})
        if dig(cluster, "status", "initialization", "infrastructureProvisioned"):
            return True
        if not (network := self.get(name, "OpenStackCluster", cluster["spec"]["infrastructureRef"]["name"])):
            return False
        identity, old = network["spec"]["identityRef"], {"ready": False} if self.old_provider else {}
        if not (secret := self.get(name, "Secret", identity["name"])):
            return False
        assert identity["cloudName"] in json.loads(base64.b64decode(secret["data"]["clouds.yaml"]))["clouds"]
        if refusal := self.refusals.get(network["spec"]["externalNetwork"]["id"]):
            await self._patch(network, {"status": {**old, "conditions": [condition("NetworkReady", False, *refusal)]}})
            await self._patch(cluster, {"status": {"phase": "Provisioning"}})
            return False
        endpoint = {"host": "127.0.0.1", "port": 1}
        if self.workload_for:
            self.workloads[name] = self.workload_for(name)
            endpoint["port"] = self.workloads[name].port
        await self._patch(cluster, {"spec": {"controlPlaneEndpoint": endpoint}})
        await self._patch(cluster, {"status": {"initialization": {"infrastructureProvisioned": True}}})
        return True

    async def _keep_machines(self, name, owner):
        spec, masters = owner["spec"], owner["kind"] == "KubeadmControlPlane"
        crew = [
            item
            for item in self.all(name, "Machine")
            if item["metadata"]["labels"].get(_OWNERS[owner["kind"]]) == name_of(owner)
        ]
        if leaving(owner):
            for machine in crew:
                await self._delete(machine)
            return None if crew else await self._release(owner)
        await self._patch(owner, {"metadata": _FINALIZER})
        if f"{CORE}/paused" in dig(owner, "metadata", "annotations", default={}):
            return None
        template = spec["machineTemplate"] if masters else spec["template"]
        version = spec["version"] if masters else template["spec"]["version"]
        # As the real ones do, it takes a change to anything but the labels for a reason to replace a machine.
        recipe = json.dumps([template["spec"], version, spec.get("kubeadmConfigSpec")], sort_keys=True)
        recipe = uuid.uuid5(uuid.NAMESPACE_OID, recipe).hex
        for machine in crew:
            await self._patch(machine, {"metadata": {"labels": template["metadata"]["labels"]}})
        staying = [item for item in crew if not leaving(item)]
        fresh = [item for item in staying if item["metadata"]["annotations"]["stand-in/recipe"] == recipe]
        ready = [item for item in staying if dig(item, "status", "conditions", default=[{}])[0].get("status") == "True"]
        self.sizes[name_of(owner)].append((len(crew), len(ready)))
        wanted, outdated = spec.get("replicas", 1), len(staying) - len(fresh)
        surge = spec["rollout"]["strategy"]["rollingUpdate"]["maxSurge"] if outdated else 0
        room = min(wanted + surge - len(crew), wanted - len(fresh))
        if spec.get("paused") and outdated:
            pass
        elif room > 0 and not masters and (check := self._failed_preflight(name, owner)):
            await self._report_held(owner, check)
        elif room > 0 and (not masters or len(ready) == len(crew)):
            for _ in range(1 if masters else room):
                await self._add(name, owner, template, version, recipe)
        elif len(staying) > wanted and not (masters and len(staying) < len(crew)):
            chosen = f"{CORE}/delete-machine"
            first = min(
                reversed(staying),
                key=lambda item: (chosen not in item["metadata"]["annotations"], item in fresh, item in ready),
            )
            if first not in ready or len(ready) > wanted or not outdated:
                await self._delete(first)
        counts = {"replicas": len(crew), "readyReplicas": len(ready), "availableReplicas": len(ready)}
        seen = {"observedGeneration": owner["metadata"]["generation"], "upToDateReplicas": len(fresh)}
        return await self._patch(owner, {"status": counts | seen})

    def _failed_preflight(self, name, owner):
        """As in core's machineset_preflight.go."""
        (masters,) = self.all(name, "KubeadmControlPlane")
        own, theirs = owner["spec"]["template"]["spec"]["version"], masters["spec"]["version"]
        running = {
            item["spec"]["version"]
            for item in self.all(name, "Machine")
            if _OWNERS["KubeadmControlPlane"] in item["metadata"]["labels"]
        }
        checks = {"ControlPlaneIsStable": running <= {theirs}, "KubeadmVersionSkew": own[:5] == theirs[:5]}
        skipped = dig(owner, "metadata", "annotations", f"machineset.{CORE}/skip-preflight-checks", default="")
        return next((check for check, passes in checks.items() if not passes and check not in skipped), None)

    async def _report_held(self, owner, check):
        cluster, template = owner["spec"]["clusterName"], owner["spec"]["template"]
        if not self.get(cluster, "MachineSet", name_of(owner)):
            metadata = {"name": name_of(owner), "namespace": owner["metadata"]["namespace"], **template["metadata"]}
            await self._create("MachineSet", metadata, {key: owner["spec"][key] for key in _OF_A_SET})
        message = f'Scaling up is blocked because:\n* ("{check}" preflight check failed)'
        status = {"conditions": [condition("ScalingUp", True, "ScalingUp", message)]}
        await self._patch(self.get(cluster, "MachineSet", name_of(owner)), {"status": status})

    async def _add(self, cluster, owner, template, version, recipe):
        model = self.get(cluster, "OpenStackMachineTemplate", template["spec"]["infrastructureRef"]["name"])
        config = self.get(cluster, "KubeadmConfigTemplate", dig(template, "spec", "bootstrap", "configRef", "name"))
        config = owner["spec"].get("kubeadmConfigSpec") or dig(config, "spec", "template", "spec")
        if not (model and config):
            return
        if missing := [
            key for key in ("ca", "etcd", "proxy", "sa") if not self.get(cluster, "Secret", f"{cluster}-{key}")
        ]:
            self.violations.append(f"{cluster} would get authorities of Cluster API's own making: {missing}")
        name = f"{name_of(owner)}-{next(self._numbers):05}"
        labels = {**template["metadata"]["labels"], _OWNERS[owner["kind"]]: name_of(owner)}
        metadata = {"name": name, "namespace": owner["metadata"]["namespace"], "labels": labels}
        await self._create("OpenStackMachine", metadata, model["spec"]["template"]["spec"])
        if self.old_provider:
            await self._create("OpenStackServer", {**metadata, "labels": {CLUSTER_NAME: cluster}}, {})
        reference = {"apiGroup": f"infrastructure.{CORE}", "kind": "OpenStackMachine", "name": name}
        spec = {"clusterName": cluster, "version": version, "infrastructureRef": reference}
        registration = json.dumps(config["joinConfiguration"]["nodeRegistration"])
        notes = {"annotations": {"stand-in/recipe": recipe, "stand-in/registration": registration}}
        await self._create("Machine", metadata | notes | _FINALIZER, {**spec, "bootstrap": {"dataSecretName": name}})

    async def _boot(self, name, machine, cluster):
        if dig(machine, "status", "conditions", default=[{}])[0].get("status") == "True":
            return
        infrastructure = self.get(name, "OpenStackMachine", name_of(machine))
        image = infrastructure["spec"]["image"]["id"]
        # Before v0.15, the message gets no further than the OpenStackServer.
        reporter = self.get(name, "OpenStackServer", name_of(machine)) or infrastructure
        if dig(reporter, "status", "conditions", default=[{}])[0].get("reason") in _FINAL:
            return
        if refusal := self.refusals.get(image):
            reason, message = refusal
            # For a server in ERROR, the message is Nova's alone, under an ID that a test can work out.
            state = {"instanceState": "ERROR", "instanceID": id_of(message)} if reason == "InstanceStateError" else {}
            failure = condition("InstanceReady", False, reason, "" if state else message)
            await self._patch(reporter, {"status": {"conditions": [failure], **state}})
            return
        if "status" in reporter:
            await self._patch(reporter, {"status": {"conditions": [condition("InstanceReady", True, "Ready")]}})
        number = int(name_of(machine)[-5:])
        await self._patch(machine, {"spec": {"providerID": f"openstack:///{uuid.UUID(int=number)}"}})
        addresses = [{"type": "InternalIP", "address": f"10.0.{number // 250}.{number % 250 + 1}"}]
        status = {"initialization": {"infrastructureProvisioned": True}, "addresses": addresses}
        if image not in self.stalled:
            ready = True
            if workload := self.workloads.get(name):
                ready = await asyncio.to_thread(workload.join, machine, self.get(name, "Secret", f"{name}-ca"))
            if not ready:
                asyncio.get_running_loop().call_later(0.2, self._due.add, name)
            message = "" if ready else "* NodeHealthy:\n  * Node.Ready: cni plugin not initialized"
            status |= {"nodeRef": {"name": name_of(machine)}, "conditions": [condition("Ready", ready, "Is", message)]}
            await self._patch(cluster, {"status": {"initialization": {"controlPlaneInitialized": True}}})
        await self._patch(machine, {"status": status})

    async def _remove(self, name, machine, cluster):
        if name_of(machine) in self.undrainable and not leaving(cluster):
            message = "Drain not completed yet:\n* Pod shop/till: cannot evict pod, for its disruption budget"
            draining = [condition("Ready", False, "Deleting"), condition("Deleting", True, "DrainingNode", message)]
            return await self._patch(machine, {"status": {"conditions": draining}})
        self._require_credential(name)
        if workload := self.workloads.get(name):
            await asyncio.to_thread(workload.leave, machine)
        for kind in ("OpenStackServer", "OpenStackMachine"):
            if item := self.get(name, kind, name_of(machine)):
                await self._delete(item)
        return await self._release(machine)

    async def _take_down(self, name, cluster):
        for kind in ("MachineDeployment", "KubeadmControlPlane"):
            if owners := self.all(name, kind):
                for owner in owners:
                    await self._delete(owner)
                    if (owner := self.get(name, kind, name_of(owner))) and f"{CORE}/paused" not in dig(
                        owner, "metadata", "annotations", default={}
                    ):
                        await self._keep_machines(name, owner)
                return
        for network in self.all(name, "OpenStackCluster"):
            self._require_credential(name)
            await self._delete(network)
        await self._release(cluster)

    def _require_credential(self, name):
        (network,) = self.all(name, "OpenStackCluster")
        if not self.get(name, "Secret", network["spec"]["identityRef"]["name"]):
            self.violations.append(f"{name} has lost its cloud's Secret while it still has servers or a network")
