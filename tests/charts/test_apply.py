"""What happens to releases."""

import base64
import json

import pytest
import yaml

from tests.support import manifests
from tests.support.manifests import controller, helm_test, job, settings, thing, write_chart
from tests.support.server import REPOSITORY

BROKEN = thing("Service", "broken", spec={"ports": [{"port": -1}]})
DUMP = {
    "templates/dump.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: dump}, data: {all: ALL }}".replace(
        "ALL", "{{ toJson .Values | quote }}"
    )
}


def hook(when, name, script):
    return job(name, script, {"helm.sh/hook": when})


@pytest.mark.main_path
def test_the_example(site):
    example = REPOSITORY / "examples/shop/manifest.yaml"
    first = site.run("apply", example, "--cluster", "demo", "--tiller-host", "x", KUBECONFIG="")
    assert first.stdout == "Applied shop: 2 installed\n"
    assert "Notice: Helm has no Tiller" in first.stderr
    assert first.stderr.index("shop-stock: Installed, as revision 1; its tests pass") < first.stderr.index(
        "shop-front: Installing"
    )
    again = site.run("apply", example, MOORAGE_HELM_PROGRAM="/no/helm", PYTHONPROFILEIMPORTTIME="1")
    assert again.stdout == "Applied shop: 2 unchanged\n"
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in again.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "fastapi", "cryptography", "rich", "openstack", "rattler"}
    assert "+          value: Ahoy" in site.run("plan", example, "--set", "chart:front:values.text=Ahoy").stdout
    assert "shop-front" in site.run("tiller", "--releases").stdout
    listed = json.loads(site.run("tiller", "--releases", "-o", "json").stdout)["releases"]
    assert {"namespace": "shop", "release": "shop-front", "revision": 1, "status": "deployed"} in listed
    assert site.run("delete", "--manifest", example).stdout == "Uninstalled: shop/shop-stock, shop/shop-front\n"


def test_moorages_own_chart_is_planned_and_passes_the_api_servers_checks(site):
    plan = site.run("plan", REPOSITORY / "deploy/manifest.yaml").stdout
    assert "moorage/moorage-server   install" in plan
    rendered = site.helm("template", "own", REPOSITORY / "deploy/chart", "--set", "image=x,settings.port=9511")
    assert (
        site.kubectl("apply", "--namespace=default", "--dry-run=server", "-f", "-", stdin=rendered).count("created")
        == 3
    )


@pytest.mark.usefixtures("either_helm")
def test_values_arrive_exactly_and_go_when_removed(site):
    folder = write_chart(site.folder / "dump", templates=DUMP, values="kept: default")
    values = {"kept": "own", "texts": ["008", "y", "1e3", "é😀\u2028"], "odd.key, x": [{"big": 2**53 + 1}]}

    def arrived():
        return json.loads(site.get("configmap", "dump")["data"]["all"])

    assert site.apply(site.chart("a", location=folder, values=values)) == {"install": ["t-a"]}
    assert arrived() == values
    assert site.apply(site.chart("a", location=folder, values=values)) == {}
    assert site.apply(site.chart("a", location=folder)) == {"upgrade": ["t-a"]}
    assert arrived() == {"kept": "default"}
    assert site.apply(site.chart("a", location=folder)) == {}

    # A rollback is a change, though Helm hands our labels on to it.
    assert "Would roll" in site.run("rollback", "--release", "t-a", "--namespace", site.namespace, "--dry-run").stdout
    site.run("rollback", "--release", f"{site.namespace}/t-a", "--wait", "--force")
    assert arrived()["kept"] == "own"
    assert site.apply(site.chart("a", location=folder)) == {"upgrade": ["t-a"]}
    assert site.history("t-a") == ["superseded", "superseded", "superseded", "deployed"]


@pytest.mark.usefixtures("either_helm")
def test_helms_releases_are_adopted_and_a_dependencys_change_is_seen(site):
    plain = write_chart(site.folder / "plain", templates=DUMP, values="a: 1.0")
    parent = write_chart(site.folder / "parent", "parent")
    child = write_chart(parent / "charts/child", "child", {"templates/c.yaml": json.dumps(settings(v="1"))})
    site.helm("install", "t-plain", plain, "--create-namespace", "--set", "b=2")
    site.helm("install", "t-parent", parent)
    charts = (
        site.chart("plain", location=plain, values={"b": 2}),
        site.chart("parent", location=parent, dependencies=["child"]),
    )
    unlisted = [site.chart("child", location=child)]
    assert site.apply(*charts, unlisted=unlisted) == {}
    site.run("apply", site.file, MOORAGE_HELM_PROGRAM="/no/helm")
    assert site.history("t-plain") == site.history("t-parent") == ["deployed"]

    (child / "templates/c.yaml").write_text(json.dumps(settings(v="2")))
    site.helm("upgrade", "t-plain", plain, "--set", "b=3")
    assert site.apply(*charts, unlisted=unlisted) == {"upgrade": ["t-parent", "t-plain"]}
    assert site.get("configmap", "settings")["data"] == {"v": "2"}


@pytest.mark.main_path
def test_a_plan_and_a_dry_run_change_nothing_and_drift_is_repaired(site):
    # The server writes this limit as 1, and drops the field that it does not know.
    pod = manifests.pod_spec(container={"resources": {"limits": {"cpu": "1000m"}, "requests": {"cpu": 0.01}}})
    objects = (
        settings(mode="right"),
        thing("Secret", "key", stringData={"k": "hunter2"}),
        controller("Deployment", "web", pod, typo=1),
    )
    file = site.write(site.chart("a", *objects))
    planned = site.run("plan", file).stdout + site.run("apply", file, "--dry-run", "-o", "json").stdout
    assert ("+  mode: right" in planned, "hunter2" in planned) == (True, False)
    assert site.namespace not in site.kubectl("get", "namespaces")

    site.apply(site.chart("a", *objects))
    assert site.apply(site.chart("a", *objects)) == {}
    site.kubectl("patch", "configmap", "settings", "-p", '{"data": {"mode": "wrong"}}')
    site.kubectl("patch", "secret", "key", "-p", '{"stringData": {"k": "other"}}')
    site.kubectl("delete", "deployment", "web")
    (entry,) = json.loads(site.run("plan", file, "-o", "json").stdout)["groups"][0]["releases"]
    assert entry["action"] == "repair"
    assert "-  mode: wrong\n+  mode: right\n" in entry["diff"]
    assert "aHVudGVyMg" not in entry["diff"]
    assert site.get("configmap", "settings")["data"] == {"mode": "wrong"}

    assert site.apply(site.chart("a", *objects)) == {"repair": ["t-a"]}
    assert site.get("deployment", "web")["status"]["availableReplicas"] == 1
    assert site.get("secret", "key")["data"] == {"k": "aHVudGVyMg=="}
    assert (site.apply(site.chart("a", *objects)), site.history("t-a")) == ({}, ["deployed"])


@pytest.mark.usefixtures("either_helm")
@pytest.mark.main_path
def test_only_a_release_that_never_worked_is_purged(site):
    later = site.chart("later", settings("later"))
    assert "Invalid value: -1" in site.failure(site.chart("a", settings(), BROKEN), later, sequenced=True)
    assert "t-later" not in site.helm("list")
    assert "protected" in site.failure(site.chart("a", settings(), protected={}))
    assert site.apply(site.chart("a", settings(), protected={"continue_processing": True})) == {"protected": ["t-a"]}
    assert site.apply(site.chart("a", settings())) == {"purge": ["t-a"], "install": ["t-a"]}

    uid = site.uid("configmap", "settings")
    assert "Invalid value: -1" in site.failure(site.chart("a", settings(), BROKEN))
    assert site.apply(site.chart("a", settings())) == {"upgrade": ["t-a"]}
    assert site.uid("configmap", "settings") == uid


@pytest.mark.usefixtures("either_helm")
def test_applies_take_turns_and_a_killed_one_is_recovered(site):
    uids = set()
    for when, action in (("post-install", "install"), ("post-upgrade", "upgrade")):
        with site.start_apply(site.chart("a", settings(), hook(when, "slow", "sleep 3600"))) as first:
            try:
                assert any("Waiting for the hook Job" in line for line in first.stderr)
                assert "Another apply holds the Lease" in site.failure(site.chart("a", settings()))
            finally:
                first.kill()
        assert site.history("t-a")[-1] == f"pending-{action}"
        uids.add(site.uid("configmap", "settings"))
        assert site.apply(site.chart("a", settings())) == {action: ["t-a"]}
        assert uids == {site.uid("configmap", "settings")}


def test_an_apply_that_loses_its_lease_stops(site):
    stuck = controller("Deployment", "web", manifests.pod_spec(nodeSelector={"no": "where"}))
    with site.start_apply(site.chart("a", stuck)) as first:
        assert any("cannot be scheduled" in line for line in first.stderr)
        site.server.kubectl(
            "patch", "-n", "kube-system", "lease", "moorage-apply", "-p", '{"spec": {"holderIdentity": "x"}}'
        )
        assert "could not be renewed" in first.stderr.read()
    site.server.kubectl("delete", "-n", "kube-system", "lease", "moorage-apply")


def test_actions_around_an_upgrade(site):
    site.apply(site.chart("a", job("migrate"), job("warm"), version="v1"), site.chart("other", job("theirs")))
    before = {name: site.uid("job", name) for name in ("migrate", "warm", "theirs")}
    changed = (job("migrate", "echo new"), job("warm"))
    upgrade = {"no_hooks": False, "pre": {"delete": [{"type": "job"}]}}
    failure = site.failure(site.chart("a", *changed, version="v1", upgrade=upgrade), flags=["--disable-update-pre"])
    assert "The Job migrate has changed, and is immutable; list it under upgrade.pre.delete" in failure

    def replaced(*objects, flags=(), **upgrade):
        site.apply(site.chart("a", *objects, version="v1", upgrade=upgrade), flags=flags)
        now = {name: site.uid("job", name) for name in before}
        names = [name for name in now if now[name] != before[name]]
        before.update(now)
        return names

    assert replaced(*changed, **upgrade) == ["migrate", "warm"]
    post = {"create": [{"type": "job", "name": "warm"}]}
    pre = {"create": [{"type": "job", "labels": {"app": "migrate"}}]}
    assert replaced(*changed, settings(v="1"), pre=pre, post=post, flags=["--disable-update-post"]) == ["migrate"]
    assert replaced(*changed, settings(v="2"), post=post) == ["warm"]


@pytest.mark.usefixtures("either_helm")
def test_helm_tests(site):
    failing, passing = helm_test("check", "echo out of order; exit 3"), helm_test("check", "true")
    failure = site.failure(site.chart("a", failing))
    assert all(part in failure for part in ("Its tests failed", "exit code 3", "out of order"))
    assert (site.apply(site.chart("a", failing, test={"enabled": False})), site.history("t-a")) == ({}, ["deployed"])
    assert site.run("test", "--file", site.file).stdout == "0 passed, 0 failed, 1 skipped\n"
    site.run("test", "--file", site.file, "--enable-all", "--cleanup", status=1)
    assert site.get("pods")["items"] == []
    site.apply(site.chart("a", passing))
    site.run("apply", site.file, MOORAGE_HELM_PROGRAM="/no/helm")


@pytest.mark.usefixtures("either_helm")
def test_a_definition_and_its_resource_in_one_first_apply(site):
    def pair(kind):
        group, plural = f"{site.namespace}.test", f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
        definition = thing("CustomResourceDefinition", f"{plural}.{group}", "apiextensions.k8s.io/v1", spec=spec)
        return definition, thing(kind, "one", f"{group}/v1", spec={"size": 1})

    (boats, boat), (oars, oar) = pair("Boat"), pair("Oar")
    charts = (site.chart("define", oars), site.chart("both", boats, boat, oar))
    assert site.run("plan", site.write(*charts, sequenced=True)).stdout.count("+  size: 1") == 2
    assert site.apply(*charts, sequenced=True) == {"install": ["t-both", "t-define"]}
    site.kubectl("patch", boats["metadata"]["name"], "one", "--type=merge", "-p", '{"spec": {"size": 2}}')
    assert site.apply(*charts) == {"repair": ["t-both"]}
    assert site.get(boats["metadata"]["name"], "one")["spec"] == {"size": 1}


def test_cleanup_removes_this_manifests_releases_alone(site):
    kept, dropped = site.chart("kept", settings("kept")), site.chart("dropped", settings("dropped"))
    site.apply(kept, dropped, prefix="pro")
    site.apply(site.chart("theirs", settings("theirs")), prefix="pro", name="another")
    for name in ("production-r", "pro-by-hand"):
        site.helm("install", name, site.raw)
    assert site.apply(kept, prefix="pro") == {}
    assert f"# remove {site.namespace}/pro-dropped" in site.run("plan", site.file, "--enable-chart-cleanup").stdout
    assert site.apply(kept, prefix="pro", flags=["--enable-chart-cleanup"]) == {
        "purge": [f"{site.namespace}/pro-dropped"]
    }
    assert "pro-by-hand: it has the prefix" in site.last.stderr
    assert site.helm("list", "-q").split() == ["pro-by-hand", "pro-kept", "pro-theirs", "production-r"]

    site.run("delete", "--releases", "pro-kept,absent", "--no-purge")
    assert site.history("pro-kept") == ["uninstalled"]
    assert site.apply(kept, prefix="pro") == {"install": ["pro-kept"]}


def test_kubeconfigs_as_kubectl_takes_them(site):
    config = yaml.safe_load(site.server.kubeconfig.read_text())
    (user,) = config.pop("users")
    names = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}
    version = "client.authentication.k8s.io/v1"
    status = {name: base64.b64decode(user["user"][key]).decode() for name, key in names.items()}
    (site.folder / "answer").write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    plugin = {"apiVersion": version, "command": "cat", "args": [f"{site.folder}/answer"], "interactiveMode": "Never"}
    (site.folder / "users").write_text(json.dumps({"users": [{"name": user["name"], "user": {"exec": plugin}}]}))
    (site.folder / "rest").write_text(json.dumps(config))
    site.env["KUBECONFIG"] = f"{site.folder}/absent:{site.folder}/users:{site.folder}/rest"
    assert site.apply(site.chart("a", settings())) == {"install": ["t-a"]}
    assert "has no context 'other'" in site.failure(site.chart("a"), flags=["--context", "other"])
    assert "answered 401" in site.failure(site.chart("a"), flags=["--bearer-token", "wrong"])


def test_recreate_pods_takes_only_those_that_a_controller_makes_again(site):
    objects = (controller("StatefulSet", "kept"), thing("Pod", "bare", spec=manifests.pod_spec()))
    options = {"version": "v1", "upgrade": {"options": {"recreate_pods": True}}}
    site.apply(site.chart("a", *objects, **options))
    before = {name: site.uid("pod", name) for name in ("kept-0", "bare")}
    site.apply(site.chart("a", *objects, settings(), **options))
    assert [name for name in before if site.uid("pod", name) != before[name]] == ["kept-0"]


def test_a_source_that_cannot_be_had_stops_everything(site):
    failure = site.failure(
        site.chart("a", settings()), *(site.chart(name, location=site.folder / name) for name in "bc"), sequenced=True
    )
    assert failure.count("no such file or folder") == 2
    assert site.namespace not in site.kubectl("get", "namespaces")
