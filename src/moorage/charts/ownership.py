"""Which live objects are a release's own: those of its manifest, and whatever those have made."""

from collections.abc import Iterator

from moorage.charts.releases import Revision
from moorage.kube import objects
from moorage.kube.api import KNOWN
from moorage.kube.informers import Informers
from moorage.kube.objects import Object, Ref, dig

CONTROLLERS = ("Deployment", "DaemonSet", "StatefulSet")
WORKLOADS = (*CONTROLLERS, "Job", "Pod")
_MOST_GENERATIONS = 5


def placed(item: Object, namespace: str) -> Ref:
    """A manifest's object takes the release's namespace, unless it names one or its kind has none."""
    ref = objects.ref(item)
    is_global = ref.kind in KNOWN and not KNOWN[ref.kind].namespaced
    return ref._replace(namespace="" if is_global else ref.namespace or namespace)


class Own:
    def __init__(self, informers: Informers, namespace: str, revision: Revision | None = None) -> None:
        self._informers, self.namespace = informers, namespace
        self.declared = {placed(item, namespace): item for item in (revision.objects if revision else ())}
        self.hooks = {placed(item, namespace) for _, item in (revision.hooks if revision else ())}
        self.workloads = [ref for ref, item in self.declared.items() if ref.kind in WORKLOADS and is_built_in(item)]
        self.namespaces = {namespace, *(ref.namespace for ref in self.workloads)}

    def live(self, kind: str) -> Iterator[Object]:
        return (item for place in self.namespaces for item in self._informers.all(kind, place) if self.has(item))

    def has(self, item: Object) -> bool:
        return any(ref in self.declared or ref in self.hooks for ref in self.lineage(item))

    def lineage(self, item: Object | None) -> Iterator[Ref]:
        """The object, its owner, and so on. A ReplicaSet is passed over, by its name."""
        if item:
            yield objects.ref(item)
        for _ in range(_MOST_GENERATIONS):
            if not (item and (owners := dig(item, "metadata", "ownerReferences"))):
                return
            owner = next((entry for entry in owners if entry.get("controller")), owners[0])
            ref = Ref(owner["kind"], item["metadata"].get("namespace", ""), owner["name"])
            if ref.kind == "ReplicaSet" and (suffix := dig(item, "metadata", "labels", "pod-template-hash")):
                ref = ref._replace(kind="Deployment", name=ref.name.removesuffix(f"-{suffix}"))
            yield ref
            item = self._informers.get(ref)


def is_built_in(item: Object) -> bool:
    """A custom kind may have the name of a built-in one, so the API version is compared too."""
    return item["kind"] in KNOWN and item.get("apiVersion") == KNOWN[item["kind"]].api_version
