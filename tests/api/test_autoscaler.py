"""What an autoscaler's certificate is good for. tests/autoscaler holds the protocol to the real program."""

from contextlib import closing
from dataclasses import asdict

import grpc
import pytest

from moorage.api.autoscaler.messages import MESSAGES
from moorage.api.autoscaler.provider import SERVICE
from moorage.pki import certificates
from moorage.pki.sealing import Sealer
from moorage.store.database import Database
from moorage.store.driver_state import StoredState
from tests.support.server import PATIENCE, Server, free_port

CA, PORT = certificates.new_ca("autoscalers"), free_port()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("autoscaler"), enabled_drivers="fake", autoscaler_port=PORT) as server:
        server.start()
        with closing(Database(server.env.get("MOORAGE_DATABASE_URL") or server.home.database)) as database:
            store = database, Sealer(server.home.encryption_key.read_text())
            StoredState(lambda: store, "moorage:autoscalers").update(lambda state: state.update(ca=asdict(CA)))
        yield server


def call(cluster_id, method, asked="Empty", answered="Empty", *, ca=CA, **fields):
    own = certificates.issue(ca, cluster_id)
    tls = grpc.ssl_channel_credentials(CA.certificate.encode(), own.key.encode(), own.certificate.encode())
    with grpc.secure_channel(f"127.0.0.1:{PORT}", tls, [("grpc.enable_http_proxy", 0)]) as channel:
        send = channel.unary_unary(
            f"/{SERVICE}/{method}", MESSAGES[asked].SerializeToString, MESSAGES[answered].FromString
        )
        return send(MESSAGES[asked](**fields), timeout=PATIENCE, wait_for_ready=ca is CA)


def test_it_reaches_only_its_own_clusters_autoscaled_groups_within_their_bounds(client):
    own, other = (client.clusters.create(name, template="plain").uuid for name in ("own", "other"))
    client.nodegroups.create("own", "pool", min_node_count=1, max_node_count=3, labels={"auto_scaling_enabled": "true"})
    (group,) = call(own, "NodeGroups", answered="Groups").groups
    assert (group.id, group.min_size, group.max_size) == ("pool", 1, 3)
    assert not call(other, "NodeGroups", answered="Groups").groups
    for cluster, method, asked, fields, words in (
        (other, "IncreaseSize", "Delta", {"id": "pool", "delta": 1}, "no autoscaled node group"),
        (own, "IncreaseSize", "Delta", {"id": "default-master", "delta": 2}, "no autoscaled node group"),
        (own, "IncreaseSize", "Delta", {"id": "pool", "delta": 3}, "from 1 to 3 nodes, not 4"),
        (own, "IncreaseSize", "Delta", {"id": "pool", "delta": -1}, "above zero"),
        (own, "DecreaseTargetSize", "Delta", {"id": "pool", "delta": -1}, "no node that exists"),
        (own, "DeleteNodes", "Removal", {"id": "pool", "nodes": [{"name": "pool.0"}]}, "from 1 to 3 nodes, not 0"),
        (own, "DeleteNodes", "Removal", {"id": "pool", "nodes": [{"name": "default-worker.0"}]}, "has no node"),
    ):
        with pytest.raises(grpc.RpcError, match=words):
            call(cluster, f"NodeGroup{method}", asked, **fields)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        call(own, "NodeGroups", ca=certificates.new_ca("autoscalers"))
    assert client.operations.list("own")[0].action == "create-nodegroup"

    call(own, "NodeGroupIncreaseSize", "Delta", id="pool", delta=2)
    assert call(own, "NodeGroupTargetSize", "GroupId", "Size", id="pool").size == 3
    client.clusters.wait("own")
    call(own, "NodeGroupDeleteNodes", "Removal", id="pool", nodes=[{"name": "pool.1"}])
    client.clusters.wait("own")
    assert [node.name for node in client.clusters.nodes("own") if node.nodegroup == "pool"] == ["pool.0", "pool.2"]
    client.clusters.delete("own")
    with pytest.raises(grpc.RpcError, match="no longer exists"):
        call(own, "NodeGroups")
