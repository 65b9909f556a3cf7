import base64
from collections.abc import Mapping, Sequence

from moorage.client import patches
from moorage.client.connection import Resource
from moorage.client.records import Addons, Template, parse

Charts = Mapping[str, Mapping[str, bytes]]
"""By a Chart document's name, that chart's files."""


def encode_charts(charts: Charts | None) -> dict[str, dict[str, str]]:
    return {
        name: {path: base64.b64encode(content).decode() for path, content in files.items()}
        for name, files in (charts or {}).items()
    }


class Templates(Resource):
    def create(
        self,
        name: str,
        *,
        image_id: str,
        coe: str = "kubernetes",
        flavor_id: str | None = None,
        master_flavor_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        **fields: str | int | bool | None,
    ) -> Template:
        """`fields` are any of the API's other fields, such as `dns_nameserver`."""
        flavors = {"flavor_id": flavor_id, "master_flavor_id": master_flavor_id}
        body = {"name": name, "image_id": image_id, "coe": coe, "labels": dict(labels or {}), **flavors, **fields}
        return parse(Template, self._call("POST", "clustertemplates", json=body))

    def get(self, template: str) -> Template:
        return parse(Template, self._connection.get("clustertemplates", template))

    def update(
        self,
        template: str,
        *,
        labels: Mapping[str, str] | None = None,
        set_labels: Mapping[str, str] | None = None,
        remove_labels: Sequence[str] = (),
        **fields: str | int | bool | None,
    ) -> Template:
        """`labels` replaces them all. A field given as None goes back to its default."""
        patch = patches.build({**fields, "labels": None if labels is None else dict(labels)}, set_labels, remove_labels)
        patch += [{"op": "remove", "path": f"/{name}"} for name, value in fields.items() if value is None]
        return parse(Template, self._call("PATCH", "clustertemplates", template, json=patch))

    def set_addons(self, template: str, manifest: str, *, charts: Charts | None = None) -> Addons:
        """`manifest` is Armada's YAML. The server fetches any chart that `charts` lacks, when it applies it."""
        body = {"manifest": manifest, "charts": encode_charts(charts)}
        return parse(Addons, self._call("PUT", "clustertemplates", template, "addons", json=body))

    def addons(self, template: str) -> Addons:
        return parse(Addons, self._connection.get("clustertemplates", template, "addons"))

    def remove_addons(self, template: str) -> None:
        self._connection.send("DELETE", "clustertemplates", template, "addons")

    def delete(self, template: str) -> None:
        self._connection.send("DELETE", "clustertemplates", template)

    def list(self) -> list[Template]:
        return [parse(Template, item) for item in self._connection.get_all("clustertemplates", "clustertemplates")]
