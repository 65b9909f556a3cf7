"""That the Magnum which the import's tests read from holds what an operator's would."""

import pytest
from cryptography import x509

from tests.importing import real_magnum
from tests.support.server import fetch


@pytest.mark.parametrize(
    ("release", "store"), [("current", "barbican"), ("heat", "barbican"), ("current", "local"), ("heat", "x509keypair")]
)
def test_magnum_makes_the_records_and_the_secrets(tmp_path, release, store):
    with real_magnum.running(tmp_path, release, store) as magnum:
        made = real_magnum.fill(magnum)
        web = magnum.call("alice", "GET", f"clusters/{made.clusters['web']}")
        assert (len(web["master_addresses"]), len(web["node_addresses"])) == (3, 4)
        groups = magnum.call("alice", "GET", f"clusters/{web['uuid']}/nodegroups")["nodegroups"]
        assert [group["status"] for group in groups] == 3 * ["CREATE_COMPLETE"]
        assert [cluster["name"] for cluster in magnum.call("bob", "GET", "clusters")["clusters"]] == ["shop"]

        pem = magnum.call("alice", "GET", f"certificates/{web['uuid']}")["pem"]
        assert x509.load_pem_x509_certificate(pem.encode()).subject.rfc4514_string() == "CN=web"
        if store == "barbican":
            token = {"X-Auth-Token": magnum.keystone.token("magnum", "service")}
            assert fetch(f"{magnum.barbican_url}/v1/containers", headers=token).json()["total"] == 3 * 4
        assert any(magnum.conf.with_name("certificates").iterdir()) == (store == "local")
        assert len(magnum.keystone.http.get("OS-TRUST/trusts").json()["trusts"]) == (3 if release == "heat" else 0)

        for name in ("stuck", "failed"):
            magnum.add_cluster("bob", name, made.templates["public"])
        statuses = [cluster["status"] for cluster in magnum.call("bob", "GET", "clusters")["clusters"]]
        assert statuses == ["CREATE_COMPLETE", "CREATE_IN_PROGRESS", "CREATE_FAILED"]
