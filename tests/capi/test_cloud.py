"""What the drivers for OpenStack share."""

from dataclasses import replace

import certifi
import pytest

from moorage.drivers.openstack.connections import Cloud, public_identity
from moorage.drivers.openstack.errors import CloudError
from moorage.drivers.openstack.lookups import Lookups, check_fit
from moorage.drivers.openstack.offer import Offer
from moorage.model.credentials import Authority
from moorage.model.errors import ForbiddenError, InvalidError, MoorageError, UnavailableError
from moorage.pki import certificates
from tests.support.cloud import PUBLIC_KEY, id_of
from tests.support.server import free_port


@pytest.fixture
def find(cloud, caller):
    with Cloud(cloud.settings).as_caller(caller) as connection:
        yield Lookups(connection)


def test_things_are_found_by_name_and_by_id(find):
    image = find.image("flatcar-1.34")
    assert find.image(image.id) == image
    assert (image.system(), image.version({"kube_tag": "v1.20.0"})) == ("flatcar", "v1.34.3")
    assert find.image("ubuntu").version({"kube_tag": "1.33.4"}) == "v1.33.4"
    assert find.flavor("m1.large") == find.flavor("4") == ("4", "m1.large", 4, 8192, 80)
    assert find.keypair("default") == PUBLIC_KEY
    assert find.external_network(None) == find.external_network("public") == find.network(id_of("public"))
    assert find.subnet("private-subnet", find.network("private")).cidr == "192.168.7.0/24"


def test_refusals_name_the_value_and_the_way_out(cloud, find):
    cloud.add_image("twin"), cloud.add_image("twin"), cloud.add_image("unfinished", status="queued")
    for message, look_up in {
        "no image '../flavors'": lambda: find.image("../flavors"),
        f"no image '{id_of('x')}'": lambda: find.image(id_of("x")),
        "2 images named 'twin'": lambda: find.image("twin"),
        "is queued": lambda: find.image("unfinished"),
        "os_distro=NAME": lambda: find.image("cirros").system(),
        "kube_tag must be a version": lambda: find.image("ubuntu").version({"kube_tag": "latest"}),
        "no flavor 'huge'": lambda: find.flavor("huge"),
        "no keypair 'lost'": lambda: find.keypair("lost"),
        "private is not external": lambda: find.external_network("private"),
        "not part of the network private": lambda: find.subnet("public-subnet", find.network("private")),
        "m1.tiny has 1 GB": lambda: check_fit(find.image("ubuntu"), find.flavor("m1.tiny")),
    }.items():
        with pytest.raises(InvalidError, match=message):
            look_up()


@pytest.mark.parametrize(("status", "kind"), [(429, UnavailableError), (503, UnavailableError), (403, CloudError)])
def test_an_outage_is_not_a_missing_image(cloud, caller, monkeypatch, status, kind):
    monkeypatch.setattr(cloud, "failure", status)
    with pytest.raises(kind, match=str(status)), Cloud(cloud.settings).as_caller(caller) as connection:
        Lookups(connection).image("ubuntu")


def test_what_is_wrong_with_the_set_up_is_named(cloud, caller):
    for kind, message, changes in (
        (UnavailableError, "does not answer", {"keystone_url": f"http://127.0.0.1:{free_port()}"}),
        (InvalidError, "keystone_url", {"keystone_url": None}),
        (InvalidError, "openstack_cloud", {"openstack_cloud": None}),
        (MoorageError, "openstack_region", {"openstack_region": "Elsewhere"}),
    ):
        with pytest.raises(kind, match=message), Cloud(cloud.settings | changes).as_caller(caller) as connection:
            Lookups(connection).image("ubuntu")
    with pytest.raises(ForbiddenError, match="new one"), Cloud(cloud.settings).as_caller(replace(caller, token="old")):
        pass
    with pytest.raises(MoorageError, match="other"), Cloud(cloud.settings | {"openstack_cloud": "other"}).as_service():
        pass


def test_a_service_that_the_catalog_lacks_is_no_error(cloud):
    http, optional = cloud.keystone.http, ("load-balancer", "block-storage", "shared-file-system")
    paths = [f"services/{item['id']}" for item in http.get("services").json()["services"] if item["type"] in optional]

    def offer(*, enabled):
        for path in paths:
            http.patch(path, json={"service": {"enabled": enabled}}).raise_for_status()
        with Cloud(cloud.settings).as_service() as connection:
            return Offer.of(connection).with_shares(connection)

    try:
        bare = offer(enabled=False)
    finally:
        whole = offer(enabled=True)
    assert (bare.balancer_providers, bare.volume_types, bare.share_types) == (None, None, None)
    assert (whole.balancer_providers, whole.share_types) == (["amphora", "ovn"], ["Ceph NFS"])


def test_only_private_cas_go_into_user_data_and_only_as_many_as_fit(cloud, tmp_path):
    own = [certificates.new_cas(f"site{number}", 0)[Authority.KUBERNETES].certificate for number in range(25)]
    ours = Cloud(cloud.settings | {"openstack_ca_file": (path := tmp_path / "bundle.pem")})
    path.write_text(certifi.contents() + own[0])
    assert ours.private_cas() == own[0]
    path.write_text("".join(own))
    with pytest.raises(InvalidError, match="has room for 10,000"):
        ours.private_cas()


def test_moorage_acts_as_itself_or_through_a_trust(cloud, caller):
    ours = Cloud(cloud.settings)
    with ours.as_service() as connection:
        assert (connection.current_project_id, public_identity(connection)) == (cloud.project_id, cloud.keystone.url)
        trustee = connection.current_user_id
    with ours.as_caller(caller) as connection:
        trust = connection.identity.create_trust(
            trustor_user_id=caller.user_id,
            trustee_user_id=trustee,
            project_id=caller.project_id,
            roles=[{"name": "member"}],
            is_impersonation=True,
        )
    with ours.as_service(trust.id) as connection:
        assert (connection.current_user_id, connection.current_project_id) == (caller.user_id, caller.project_id)
