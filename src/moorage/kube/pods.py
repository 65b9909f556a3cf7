"""What a drain needs to know of a pod."""

from moorage.kube import fields
from moorage.kube.objects import Object, condition, dig

_CORDON = "node.kubernetes.io/unschedulable"


def name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def controller(pod: Object) -> Object | None:
    return next((item for item in pod["metadata"].get("ownerReferences", ()) if item.get("controller")), None)


def must_leave(pod: Object) -> bool:
    """A DaemonSet would put its pod straight back, and a static pod belongs to the node."""
    return dig(controller(pod), "kind") not in ("DaemonSet", "Node")


def ignores_cordon(pod: Object) -> bool:
    """It tolerates one, or its controller names its node."""
    return ("spec", "nodeName") in fields.set_by_controllers(pod) or any(
        item.get("key", _CORDON) == _CORDON and item.get("effect", "NoSchedule") == "NoSchedule"
        for item in pod["spec"].get("tolerations", ())
    )


def is_serving(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True" and not pod["metadata"].get("deletionTimestamp")


def own_data(pod: Object) -> list[str]:
    """The kinds of its volumes that it can write to, and that go with its node."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    written = {item["name"] for one in containers for item in one.get("volumeMounts", ()) if not item.get("readOnly")}
    volumes = [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] in written]
    return sorted({kind for volume in volumes for kind in ("emptyDir", "hostPath") if kind in volume})


def claims(pod: Object) -> list[str]:
    found = (dig(volume, "persistentVolumeClaim", "claimName") for volume in pod["spec"].get("volumes", ()))
    return [f"{pod['metadata']['namespace']}/{claim}" for claim in found if claim]


def is_selected(pod: Object, selector: Object | None) -> bool:
    labels = dig(pod, "metadata", "labels", default={})

    def holds(rule: Object) -> bool:
        if rule["operator"] in ("In", "NotIn"):
            return bool((labels.get(rule["key"]) in rule["values"]) == (rule["operator"] == "In"))
        return bool((rule["key"] in labels) == (rule["operator"] == "Exists"))

    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(map(holds, selector.get("matchExpressions", ())))
    )
