"""The mapping rules, the catalog of definitions, discovery, and the arithmetic of places."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import EntryPoint

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.drivers.heat import builtin, catalog, hot
from moorage.drivers.heat.catalog import Catalog
from moorage.drivers.heat.definitions import output
from moorage.drivers.heat.places import Places
from moorage.drivers.heat.settings import HeatSettings
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.template import ClusterType
from tests.support.records import a_cluster, a_target, a_template

KUBERNETES = builtin.KUBERNETES_FEDORA_COREOS
THEIRS = replace(builtin.MESOS_UBUNTU, provides=(ClusterType("bm", "debian", "mesos"),))
NEEDED = {"keypair_id": "key", "external_network_id": "public"}


def mapped(definition=KUBERNETES, cluster=None, **template_fields):
    template = a_template(**NEEDED | template_fields)
    made = a_cluster(template, **cluster or {})
    return definition.of_cluster(template, made, made.default_workers)


def test_fields_and_labels_get_magnums_parameter_names():
    fields = {"image_id": "fcos", "flavor_id": "small", "master_flavor_id": "large", "docker_volume_size": 25}
    fields |= {"dns_nameserver": "192.0.2.1, 192.0.2.2", "http_proxy": "proxy:3128", "no_proxy": "a,b"}
    labels = {"flannel_network_cidr": "10.7.0.0/16", "flannel_use_vxlan": "False"}
    found = mapped(cluster={"master_count": 3, "node_count": 2}, labels=labels, **fields)
    assert (
        found.items()
        >= {
            "ssh_key_name": "key",
            "external_network": "public",
            "server_image": "fcos",
            "minion_flavor": "small",
            "master_flavor": "large",
            "number_of_masters": "3",
            "number_of_minions": "2",
            "docker_volume_size": "25",
            "network_driver": "flannel",
            "dns_nameserver": "192.0.2.1,192.0.2.2",
            "http_proxy": "http://proxy:3128",
            "no_proxy": "a,b",
            "flannel_network_cidr": "10.7.0.0/16",
            "flannel_use_vxlan": False,
        }.items()
    )
    assert not {"https_proxy", "discovery_url", "flannel_network_subnetlen"} & found.keys()


@pytest.mark.parametrize(
    ("name", "count", "flavor"),
    [("swarm-fedora-coreos", "number_of_nodes", "server_flavor"), ("mesos-ubuntu", "number_of_slaves", "slave_flavor")],
)
def test_the_other_types_have_their_own_names(name, count, flavor):
    found = mapped(builtin.DEFINITIONS[name], {"node_count": 4}, flavor_id="small")
    assert (found[count], found[flavor]) == ("4", "small")


def test_zero_and_false_are_values_and_the_cluster_wins():
    found = mapped(
        cluster={"node_count": 0, "floating_ip_enabled": False, "keypair": "own", "flavor_id": "big"}, flavor_id="small"
    )
    assert (found["number_of_minions"], found["floating_ip_enabled"]) == ("0", False)
    assert (found["ssh_key_name"], found["minion_flavor"]) == ("own", "big")


@pytest.mark.parametrize(
    ("field", "name"), [("keypair_id", "ssh_key_name"), ("external_network_id", "external_network")]
)
def test_a_required_parameter_without_a_value_is_named(field, name):
    with pytest.raises(InvalidError, match=f"{name} is required.*{field}"):
        mapped(**{field: None})


def test_fixed_network_is_a_range_or_a_network_and_the_label_is_laid_over_it():
    old = mapped(fixed_network="10.9.0.0/24")
    assert (old["fixed_network_cidr"], old.get("fixed_network")) == ("10.9.0.0/24", None)
    new = mapped(fixed_network="private")
    assert (new.get("fixed_network_cidr"), new["fixed_network"]) == (None, "private")
    assert (
        mapped(fixed_network="10.9.0.0/24", labels={"fixed_subnet_cidr": "10.8.0.0/24"})["fixed_network_cidr"]
        == "10.8.0.0/24"
    )


@given(st.sampled_from([item for item in KUBERNETES.parameters if item.convert not in (str, bool)]), st.text())
def test_any_text_is_converted_or_refused_by_name(parameter, text):
    template = replace(a_template(), **{parameter.template: text} if parameter.template else {})
    try:
        value = parameter.value(template, {parameter.cluster: text}, {parameter.label: text})
    except InvalidError as error:
        refusal = str(error)
    else:
        refusal = None
        assert str(value).isprintable()
    assert refusal is None or (parameter.label or parameter.template or parameter.cluster) in refusal


def test_an_output_that_is_lacking_is_a_warning(caplog):
    assert output({"api_address": None}, "api_address", "as before") == "as before"
    assert "api_address" in caplog.text


@pytest.mark.parametrize("definition", builtin.DEFINITIONS.values())
def test_each_template_has_what_its_definition_names(definition):
    template = hot.read(definition.template)
    sent = template.request("name", mapped(definition))["parameters"]
    assert template.parameters.keys() <= sent.keys() | template.defaults().keys()
    assert {definition.api_address, definition.masters.addresses, definition.workers.addresses} <= template.outputs
    assert template.files.keys() == {"cluster.yaml", "place.yaml"}


def test_old_system_names_select_their_successors():
    known = Catalog(list(builtin.DEFINITIONS), {})
    for old, new, coe in (
        ("fedora-atomic", "fedora-coreos", "kubernetes"),
        ("coreos", "flatcar", "kubernetes"),
        ("fedora-atomic", "fedora-coreos", "swarm"),
    ):
        assert known.for_new(ClusterType("vm", old, coe)) is known.for_new(ClusterType("vm", new, coe))


def test_another_packages_definition_must_be_enabled(monkeypatch):
    point = EntryPoint("theirs", f"{__name__}:THEIRS", catalog.ENTRY_POINT_GROUP)
    monkeypatch.setattr(catalog, "entry_points", lambda group: [point] if group == point.group else [])
    monkeypatch.setattr(EntryPoint, "load", lambda _: THEIRS)
    assert Catalog(["theirs"], {}).for_new(THEIRS.provides[0]) is THEIRS
    with pytest.raises(InvalidError, match="theirs provides mesos on debian, but is not enabled"):
        Catalog([], {}).for_new(THEIRS.provides[0])
    with pytest.raises(InvalidError, match="No template definition provides"):
        Catalog([], {}).for_new(ClusterType("vm", "cirros", "mesos"))
    with pytest.raises(MoorageError, match=r"heat_enabled_definitions names 'typo'.*theirs"):
        Catalog(["typo"], {})


def test_an_operators_template_uses_their_files_and_ours_for_the_rest(tmp_path):
    (tmp_path / "mine.yaml").write_text("\ufeff" + builtin.MESOS_UBUNTU.template.read_text().replace("\n", "\r\n"))
    (tmp_path / "place.yaml").write_text(place := (hot.TEMPLATES / "place.yaml").read_text() + "# mine\n")
    definition = Catalog(["mesos-ubuntu"], {"mesos-ubuntu": tmp_path / "mine.yaml"}).for_new(
        builtin.MESOS_UBUNTU.provides[0]
    )
    assert hot.read(definition.template).files == {
        "place.yaml": place,
        "cluster.yaml": (hot.TEMPLATES / "cluster.yaml").read_text(),
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "Cannot read"),
        ("", "not a Heat template"),
        ("a: [", "not YAML"),
        ("heat_template_version: wallaby\nparameters: [a]", "parameters of"),
        ("heat_template_version: wallaby", "lacks the parameter number_of_masters"),
        ("heat_template_version: wallaby\nresources: {a: {type: lost.yaml}}", "Cannot read .*lost.yaml"),
    ],
)
def test_a_faulty_template_file_stops_the_start(tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(MoorageError, match=complaint):
        Catalog([], {"mesos-ubuntu": tmp_path / "mine.yaml"})


@pytest.fixture
def service():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.reply = [], b"https://discovery.example/abc\n"
        server.options = HeatSettings(etcd_discovery_url=f"http://127.0.0.1:{server.server_port}/new?size={{size}}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_discovery_is_static_unless_asked_for_and_the_clusters_own_url_wins(service):
    discover, target = builtin.KUBERNETES_FLATCAR.engine.discover, a_target(master_count=3)
    first, second = (discover(target, None, HeatSettings(etcd_discovery_url=None)) for _ in range(2))
    assert first.keys() == {"token"}
    assert first != second
    assert discover(target, "http://own/xyz", service.options) == {"discovery_url": "http://own/xyz", "token": "xyz"}
    assert service.asked == []
    assert KUBERNETES.engine.discover(target, None, service.options) == {
        "discovery_url": "https://discovery.example/abc"
    }
    assert service.asked == ["/new?size=3"]
    for service.reply, complaint in ((b" \n", "empty reply"), (b"<html>", "did not reply with a URL")):
        with pytest.raises(MoorageError, match=complaint):
            discover(target, None, service.options)


def test_a_swarms_discovery_url_is_filled_with_its_id():
    discover, target = builtin.DEFINITIONS["swarm-fedora-coreos"].engine.discover, a_target()
    assert discover(target, None, HeatSettings(swarm_discovery_url=None)) == {}
    options = HeatSettings(swarm_discovery_url="etcd://site/%(cluster_id)s")
    assert discover(target, None, options) == {"discovery_url": f"etcd://site/{target.cluster.uuid}"}
    assert discover(target, "token://own", options) == {"discovery_url": "token://own"}


@given(st.lists(st.tuples(st.sampled_from(["grow", "reserve", "remove"]), st.integers(0, 6))))
def test_a_server_keeps_its_place_and_no_place_is_used_twice(changes):
    places, taken, gone = Places(2), set(), set()
    for change, number in changes:
        if change == "remove" and taken:
            index = sorted(taken)[number % len(taken)]
            places, taken, gone = places.without(index), taken - {index}, gone | {index}
            assert places.without(index) == places
        elif change != "remove":
            places = places.resized(number, taken)
            assert places.count == max(number, len(taken))
            assert places.resized(number, taken) == places
            taken |= set(places.indexes) if change == "grow" else set()
        assert taken <= set(places.indexes)
        assert not gone & set(places.indexes)
