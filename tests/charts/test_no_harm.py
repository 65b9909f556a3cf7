"""An apply leaves other writers' fields and all data alone, and never calls a failure unchanged."""

import base64
import json
import signal

import pytest

from tests.support.manifests import controller, job, settings, thing, write_chart
from tests.support.server import eventually

CLAIM = thing(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
)


def definition(site, *versions, **properties):
    group = f"{site.namespace}.test"
    shape = {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}
    served = [
        {"name": name, "served": True, "storage": name == versions[0], "schema": {"openAPIV3Schema": shape}}
        for name in versions
    ]
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": "buoys", "kind": "Buoy"}, "versions": served}
    return thing("CustomResourceDefinition", f"buoys.{group}", "apiextensions.k8s.io/v1", spec=spec)


def buoy(site, version="v1", **spec):
    return thing("Buoy", "one", f"{site.namespace}.test/{version}", spec=spec)


def patch(site, manager, *target, **fields):
    site.kubectl("patch", *target, f"--field-manager={manager}", "--type=merge", "--patch", json.dumps(fields))


def test_ports_of_one_number_stay_apart(site):
    def ports():
        return [(port["protocol"], port["targetPort"]) for port in site.get("service", "dns")["spec"]["ports"]]

    tcp, udp = {"name": "t", "port": 53}, {"name": "u", "port": 53, "protocol": "UDP"}
    site.apply(site.chart("a", thing("Service", "dns", spec={"ports": [tcp]})))
    both = site.chart("a", thing("Service", "dns", spec={"ports": [tcp, udp | {"targetPort": 5353}]}))
    site.apply(both)
    assert (ports(), site.apply(both)) == ([("TCP", 53), ("UDP", 5353)], {})
    patch(site, "kubectl-edit", "service", "dns", spec={"ports": [tcp, udp | {"targetPort": 1}]})
    assert (site.apply(both), ports()) == ({"repair": ["t-a"]}, [("TCP", 53), ("UDP", 5353)])


@pytest.mark.usefixtures("either_helm")
@pytest.mark.main_path
def test_a_controllers_fields_outlast_repairs_and_upgrades_until_the_chart_changes_them(site):
    def chart(**data):
        return site.chart(
            "a", settings(**{"ca": "placeholder", "mode": "one", **data}), controller("Deployment", "web", replicas=1)
        )

    def state():
        return site.get("configmap", "settings")["data"], site.get("deployment", "web")["spec"]["replicas"]

    site.apply(chart())
    patch(site, "cainjector", "configmap", "settings", data={"ca": "real"})
    patch(site, "kube-controller-manager", "deployment", "web", "--subresource=scale", spec={"replicas": 2})
    assert site.apply(chart()) == {}
    patch(site, "kubectl-edit", "configmap", "settings", data={"mode": "by hand"})
    assert (site.apply(chart()), state()) == ({"repair": ["t-a"]}, ({"ca": "real", "mode": "one"}, 2))
    assert (site.apply(chart(mode="two")), state()) == ({"upgrade": ["t-a"]}, ({"ca": "real", "mode": "two"}, 2))
    site.apply(chart(ca="own"))
    assert state() == ({"ca": "own", "mode": "one"}, 2)
    site.kubectl("scale", "deployment", "web", "--replicas=0")
    assert (site.apply(chart(ca="own")), state()[1]) == ({"repair": ["t-a"]}, 1)


def test_a_claim_that_has_moved_to_another_release_stays_and_the_plan_lists_what_would_go(site):
    site.apply(site.chart("old", CLAIM), site.chart("new", settings()))
    uid, emptied = site.uid("pvc", "data"), site.chart("old", settings("other"))
    assert f"it deletes PersistentVolumeClaim {site.namespace}/data" in site.run("plan", site.write(emptied)).stdout
    site.kubectl("annotate", "pvc", "data", "--overwrite", "meta.helm.sh/release-name=t-new")
    assert "it deletes" not in site.run("plan", site.file).stdout
    site.apply(site.chart("new", CLAIM), emptied)
    site.run("delete", "--releases", f"{site.namespace}/t-old")
    kept = site.get("pvc", "data")["metadata"]
    assert (kept["uid"], kept.get("deletionTimestamp")) == (uid, None)


@pytest.mark.usefixtures("either_helm")
def test_an_interrupted_first_install_keeps_its_claim(site):
    def chart(script):
        return site.chart("a", CLAIM, job("setup", script, {"helm.sh/hook": "post-install"}))

    with site.start_apply(chart("sleep 600")) as applying:
        try:
            eventually(lambda: "setup" in site.server.kubectl("get", "jobs", "-n", site.namespace), "the hook")
        finally:
            applying.send_signal(signal.SIGINT)
        applying.communicate()
    uid = site.uid("pvc", "data")
    assert "purge" not in site.apply(chart("true"))
    assert (site.uid("pvc", "data"), site.get("job", "setup")["status"]["succeeded"]) == (uid, 1)


def test_an_apply_whose_waits_failed_fails_again(site):
    chart = site.chart("a", job("migrate", "exit 1", ttlSecondsAfterFinished=0))
    assert "has failed" in site.failure(chart)
    eventually(lambda: not site.get("jobs")["items"], "the Job's TTL")
    assert "unchanged" not in site.run("plan", site.file).stdout
    assert "has failed" in site.failure(chart)


def test_definitions_under_crds_are_upgraded_and_never_deleted(site):
    def write(**properties):
        (site.raw / "crds").mkdir(exist_ok=True)
        (site.raw / "crds/buoy.yaml").write_text(json.dumps(definition(site, "v1", **properties)))

    site.apply(site.chart("a", settings()))
    write(size={"type": "integer"})
    site.apply(site.chart("a", buoy(site, size=1)))
    write(size={"type": "integer"}, colour={"type": "string"})
    site.apply(site.chart("a", buoy(site, size=1, colour="red")))
    assert site.get(f"buoys.{site.namespace}.test", "one")["spec"] == {"size": 1, "colour": "red"}
    site.run("delete", "--manifest", site.file)
    assert site.get(f"buoys.{site.namespace}.test")["items"] == []


@pytest.mark.usefixtures("either_helm")
def test_a_release_outlives_a_version_and_a_kind(site):
    def define(*versions, served=()):
        item = definition(site, *versions)
        for version in item["spec"]["versions"]:
            version["served"] = version["name"] in (served or versions)
        site.server.kubectl.apply(item)
        offered = f"/apis/{site.namespace}.test"
        eventually(
            lambda: (
                site.server.kubectl.run("get", "--raw", offered).stdout.count("groupVersion")
                == len(served or versions) + 1
            ),
            "discovery",
        )

    define("v1", "v2")
    site.apply(site.chart("a", buoy(site), settings()))
    uid = site.uid(f"buoys.{site.namespace}.test", "one")
    define("v2", "v1", served=["v2"])
    assert site.apply(site.chart("a", buoy(site, "v2"), settings())) == {"upgrade": ["t-a"]}
    assert site.uid(f"buoys.v2.{site.namespace}.test", "one") == uid
    site.kubectl("delete", "crd", f"buoys.{site.namespace}.test")
    assert "Uninstalled" in site.run("delete", "--manifest", site.file).stdout
    assert "settings" not in site.kubectl("get", "configmaps")


def test_a_chart_with_its_own_namespace_and_lists(site):
    listed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [settings(mode="right")]}
    chart = site.chart("a", thing("Namespace", site.namespace), listed)
    assert site.apply(chart) == {"install": ["t-a"]}
    assert site.get("namespace", site.namespace)["metadata"]["labels"]["app"] == site.namespace
    site.kubectl("delete", "configmap", "settings")
    assert site.apply(chart) == {"repair": ["t-a"]}


def test_waits_that_could_never_end_pass(site):
    paused = controller("Deployment", "web", paused=True)
    assert site.apply(site.chart("a", paused, CLAIM, wait={"native": {"enabled": True}})) == {"install": ["t-a"]}
    assert "web is paused" in site.last.stderr


def test_values_are_printed_as_they_were_written(site):
    template = json.dumps(settings(text="{{ .Values.id }} {{ .Values.hosts }}"))
    folder = write_chart(site.folder / "plain", templates={"templates/a.yaml": template})
    chart = site.chart("a", location=folder, values={"id": 356136738, "hosts": ["a", "b"]})
    site.apply(chart, flags=["--set", "chart:a:values.hosts[1]=new"])
    assert site.get("configmap", "settings")["data"] == {"text": "356136738 [a new]"}


def test_a_site_is_applied_from_its_folder_and_its_secrets_stay_masked(site):
    def write(password, template="{{ .Values.url }} {{ .Values.password | b64enc }}"):
        write_chart(site.folder / "plain", templates={"templates/a.yaml": json.dumps(settings(text=template))})
        chart = site.chart("a", location=site.folder / "plain", values={"url": "db://app:SECRET@db"})
        source = {"schema": "deckhand/Passphrase/v1", "name": "db", "path": "."}
        places = [{"path": ".values.password"}, {"path": ".values.url", "pattern": "SECRET"}]
        chart["metadata"]["substitutions"] = [{"src": source, "dest": places}]
        site.write(chart)
        secret = {"schema": source["schema"], "metadata": {"name": "db"}, "data": password}
        (site.folder / "secret.yaml").write_text(json.dumps(secret))

    site.file = site.folder / "site/charts.yaml"
    site.file.parent.mkdir()
    locations = site.file.parent, site.folder / "secret.yaml"
    write("hunter2")
    site.run("apply", *locations)
    assert site.get("configmap", "settings")["data"]["text"].startswith("db://app:hunter2@db ")
    write("s3cond", "{{ .Values.url }} {{ .Values.password | b64enc }} more")
    shown = site.run("plan", *locations).stdout
    write("s3cond", "{{ fail .Values.url }}")
    shown += "".join(site.run(verb, *locations, status=1).stderr for verb in ("plan", "apply"))
    assert shown.count("db://app:(masked)@db") >= 4
    for password in (b"hunter2", b"s3cond"):
        assert password.decode() not in shown
        assert base64.b64encode(password).decode() not in shown
