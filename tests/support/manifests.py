"""Writes manifests, and a chart whose objects are whatever its values say."""

import yaml

from tests.support.kubectl import BUSYBOX

_TEMPLATE = "{{- range .Values.objects }}\n---\n{{ toYaml . }}\n{{- end }}\n"


def write_chart(folder, name="raw", templates=None, version="1.0.0", values=""):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: {name}\nversion: {version}\n")
    (folder / "values.yaml").write_text(values)
    for file, text in (templates or {"templates/objects.yaml": _TEMPLATE}).items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)
    return folder


def document(kind, name, version="v2", **data):
    return {"schema": f"armada/{kind}/{version}", "metadata": {"name": name}, "data": data}


def chart(name, location="raw", *objects, version="v2", namespace="default", **data):
    fields = {"release": name, "namespace": namespace, "source": {"type": "local", "location": str(location)}}
    fields |= {"chart_name": name} if version == "v1" else {}
    fields |= {"values": {"objects": list(objects)}} if objects else {}
    return document("Chart", name, version, **fields | data)


def text(*charts, name="site", prefix="t", sequenced=False, unlisted=()):
    """One group of the charts."""
    group = document(
        "ChartGroup", "all", sequenced=sequenced, chart_group=[item["metadata"]["name"] for item in charts]
    )
    manifest = document("Manifest", name, release_prefix=prefix, chart_groups=["all"])
    return yaml.safe_dump_all([*charts, *unlisted, group, manifest], sort_keys=False)


def thing(kind, name, api="v1", annotations=None, **fields):
    metadata = {"name": name, "labels": {"app": name}, **({"annotations": annotations} if annotations else {})}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def settings(name="settings", **data):
    return thing("ConfigMap", name, data=data)


def pod_spec(script="sleep 3600", image=BUSYBOX, restart="Always", container=None, **spec):
    main = {"name": "main", "image": image, "command": ["sh", "-c", script], **(container or {})}
    return {"containers": [main], "restartPolicy": restart, "terminationGracePeriodSeconds": 0, **spec}


def controller(kind, name, pod=None, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod or pod_spec()}
    return thing(kind, name, "apps/v1", spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec})


def job(name, script="true", annotations=None, **spec):
    template = {"spec": pod_spec(script, restart="Never")}
    return thing("Job", name, "batch/v1", annotations, spec={"backoffLimit": 0, "template": template, **spec})


def helm_test(name, script):
    return thing("Pod", name, annotations={"helm.sh/hook": "test"}, spec=pod_spec(script, restart="Never"))
