"""Every record that a real Magnum serves, beside what Moorage serves of it after an import."""

import json
from contextlib import ExitStack

import pytest
from cryptography import x509

from moorage.client import ApiError
from moorage.pki import certificates
from moorage.store import magnum as database
from tests.capi.api_server import ApiServer, running_etcd
from tests.importing import real_magnum
from tests.support.server import Server, fetch

# A row's number is the database's own, and a template names the driver that makes its next cluster.
# Magnum itself has dropped bay_uuid, the old name of cluster_uuid.
OURS = {"links", "id", "driver", "bay_uuid"}


def served(http, project_id, *, is_admin):
    """By path, every record that the user can read."""

    def get(path):
        return http.get(path).raise_for_status().json()

    found = {}
    for item in get("clustertemplates")["clustertemplates"]:
        found[f"clustertemplates/{item['uuid']} in the list"] = item
        found[path] = get(path := f"clustertemplates/{item['uuid']}")
    for item in get("clusters")["clusters"]:
        found[f"clusters/{item['uuid']} in the list"] = item
        found[path] = get(path := f"clusters/{item['uuid']}")
        for group in get(f"{path}/nodegroups")["nodegroups"]:
            # Magnum lists every group with the default bounds, whatever it has.
            found[f"{path}/nodegroups/{group['uuid']} in the list"] = group | {"min_node_count": 0, "max_node_count": 0}
            found[inner] = get(inner := f"{path}/nodegroups/{group['uuid']}")
        if not is_admin:
            found[inner] = get(inner := f"certificates/{item['uuid']}")
    found["quota"] = get(f"quotas/{project_id}/Cluster")
    return found


def differences(theirs, ours):
    assert theirs.keys() == ours.keys()
    return [
        (path, key, value, ours[path].get(key, "absent"))
        for path, record in theirs.items()
        for key, value in record.items()
        if key not in OURS and value != ours[path].get(key, "absent")
    ]


def stored_certificates(magnum, store):
    if store == "barbican":
        token = {"X-Auth-Token": magnum.keystone.token("magnum", "service")}
        return fetch(f"{magnum.barbican_url}/v1/secrets", headers=token).json()["total"] // 3
    if store == "local":
        return len(list(magnum.conf.with_name("certificates").glob("*.key")))
    return len(database.read(magnum.database_url)["x509keypair"])


@pytest.mark.parametrize(
    ("release", "store"),
    [
        pytest.param("current", "barbican", marks=pytest.mark.main_path),
        ("heat", "barbican"),
        ("current", "local"),
        ("heat", "x509keypair"),
    ],
)
def test_moorage_serves_what_magnum_served(tmp_path, release, store):
    with real_magnum.running(tmp_path, release, store) as magnum, ExitStack() as stack:
        made = real_magnum.fill(magnum)
        flatcar = magnum.add_template("bob", "flatcar", "flatcar-1.33", labels={"kube_tag": "v1.33.4"})
        charted = magnum.add_cluster("bob", "charted", flatcar)
        expected = {
            user: served(magnum.http(user), project, is_admin=user == "admin")
            for user, project in magnum.projects.items()
        }
        stuck = magnum.add_cluster("bob", "stuck", made.templates["public"])

        def settled_rows():
            return [
                row for rows in database.read(magnum.database_url).values() for row in rows if stuck not in row.values()
            ]

        before = settled_rows()

        management = ApiServer(stack.enter_context(running_etcd(tmp_path)), "management").ready().install("v0.15")
        namespace = {"metadata": {"name": f"magnum-{magnum.projects['bob']}"}}
        management.create("/api/v1/namespaces", namespace)
        own = {"enabled_drivers": "cluster_api,magnum_heat", "cluster_api_kubeconfig": management.kubeconfig("moorage")}
        server = stack.enter_context(Server(tmp_path, health_seconds=3600, **own, **magnum.cloud.settings)).start()

        def take_over(*options):
            report = json.loads(server.cli("import", "magnum", "--config", magnum.conf, "-o", "json", *options).stdout)
            return {item["name"]: item for item in report["clusters"]}

        def count():
            return server.sql("SELECT count(*) FROM clusters")[0][0]

        plan = take_over("--dry-run")
        assert (plan["stuck"]["outcome"], "CREATE_IN_PROGRESS" in plan["stuck"]["reason"], count()) == (
            "left out",
            True,
            0,
        )
        assert ("upgrade" in plan["web"]["refused"], "upgrade" in plan["charted"]["works"]) == (True, True)
        assert "monitoring_enabled" in plan["web"]["idle_labels"]
        assert (list(take_over("--cluster", "shop")), count()) == (["shop"], 1)
        assert (list(take_over("--project", magnum.projects["alice"])), count()) == (["web", "batch"], 3)
        take_over("--undo")
        assert server.sql("SELECT count(*) FROM cluster_templates UNION SELECT count(*) FROM quotas") == [(0,)]
        take_over()
        assert {item["outcome"] for item in take_over().values()} == {"unchanged", "left out"}
        assert settled_rows() == before

        for user, project in magnum.projects.items():
            with server.http(magnum.tokens[user]) as http:
                http.base_url = f"{server.url}/v1"
                http.headers["OpenStack-API-Version"] = (
                    magnum.http(user).get("clusters").headers["OpenStack-API-Version"]
                )
                assert differences(expected[user], served(http, project, is_admin=user == "admin")) == []

        with server.client(magnum.tokens["bob"]) as bob:
            signed = bob.clusters.sign(charted, certificates.new_admin_request()[0])
            theirs = magnum.call("bob", "GET", f"certificates/{charted}")["pem"]
            x509.load_pem_x509_certificate(signed.encode()).verify_directly_issued_by(
                x509.load_pem_x509_certificate(theirs.encode())
            )
            with pytest.raises(ApiError, match="scripts of Magnum's Heat driver"):
                bob.clusters.upgrade("shop", "public")

            def in_keystone():
                return [
                    len(magnum.keystone.http.get(path).json()[path.rpartition("/")[2]])
                    for path in ("OS-TRUST/trusts", "users")
                ]

            held, (trusts, users) = stored_certificates(magnum, store), in_keystone()
            assert bob.clusters.delete(charted).reason == "The cluster is deleted"
            gone = int(release == "heat")
            assert (stored_certificates(magnum, store), in_keystone()) == (held - 4, [trusts - gone, users - gone])
