"""A real Magnum on loopback, with real MariaDB, Keystone and Barbican. Only its driver and the cloud are stand-ins.

with real_magnum.running(tmp_path, "heat", "barbican") as magnum:
    made = real_magnum.fill(magnum)
    magnum.http("alice").get(f"clusters/{made.clusters['web']}")
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from cryptography.fernet import Fernet

from tests.support import cloud, keystone, tools
from tests.support.host import skip_or_fail
from tests.support.keystone import PASSWORD
from tests.support.server import eventually, fetch, free_port, plain_http

RELEASES = {"current": "magnum", "heat": "magnum-heat"}
"""The pinned groups: 23.0.0, and 16.0.0 of March 2023."""
MEMBERS = ("alice", "bob")
"""Each is a member of a project of the same name."""

# Under the real drivers' names where Magnum stores the name.
_DRIVERS = {
    "current": {
        "k8s_fedora_coreos_v1": "LikeHeat",
        "k8s_cluster_api_ubuntu": "LikeClusterClass",
        "k8s_capi_helm_v1": "LikeHelm",
    },
    "heat": {"like_heat": "LikeHeat", "like_cluster_class": "LikeClusterClass", "like_helm": "LikeHelm"},
}
_DRIVER_OF_IMAGE = dict(zip(("fedora", "ubuntu", "flatcar"), _DRIVERS["current"], strict=True))
_ACCOUNT = """\
auth_type = password
auth_url = {keystone}
username = {user}
password = {password}
project_name = service
user_domain_name = Default
project_domain_name = Default
"""
_COMMON = """\
[keystone_authtoken]
www_authenticate_uri = {keystone}
interface = public
{account}
[oslo_messaging_notifications]
driver = noop
[oslo_concurrency]
lock_path = {folder}
"""
_MAGNUM = """\
[DEFAULT]
host = tests
transport_url = fake://
[api]
api_paste_config = {environment}/etc/magnum/api-paste.ini
[database]
connection = {database_url}
[certificates]
cert_manager_type = {cert_manager_type}
storage_path = {folder}/certificates
[drivers]
disabled_drivers = {disabled}
[trust]
cluster_user_trust = true
trustee_domain_name = magnum
trustee_domain_admin_name = magnum_domain_admin
trustee_domain_admin_password = {password}
trustee_keystone_interface = public
[keystone_auth]
{account}
"""
_BARBICAN = """\
[DEFAULT]
host_href = {url}
db_auto_create = true
transport_url = fake://
[database]
connection = sqlite:///{folder}/barbican.db
sqlite_synchronous = false
[simple_crypto_plugin]
kek = {key}
"""
_SERVE_BARBICAN = """
import sys, waitress
from paste import deploy
port, sys.argv = sys.argv[1], sys.argv[:1]
application = deploy.loadapp(f"config:{sys.prefix}/etc/barbican/barbican-api-paste.ini")
waitress.serve(application, host="127.0.0.1", port=port, threads=1)
"""


@dataclass
class Magnum:
    release: str
    url: str
    """Ends in /v1. It is Keystone's `container-infra` endpoint."""
    database_url: str
    """As in magnum.conf: mysql+pymysql://..."""
    conf: Path
    log: Path
    keystone: keystone.Keystone
    cloud: cloud.Cloud
    barbican_url: str | None
    """Without /v1. The user `magnum` of the project `service` owns the secrets."""
    projects: dict[str, str]
    """Project ids, for alice, bob and admin."""
    tokens: dict[str, str]
    """For alice, bob and admin."""
    _clients: ExitStack

    def http(self, user):
        """A client at the latest microversion, for paths such as `clusters`. It is closed with the Magnum."""
        headers = {"X-Auth-Token": self.tokens[user], "OpenStack-API-Version": "container-infra latest"}
        return self._clients.enter_context(plain_http(base_url=self.url, headers=headers))

    def call(self, user, method, path, **body):
        reply = self.http(user).request(method, path, json=body or None)
        assert reply.is_success, f"{reply.text}\n{self.log.read_text()[-6000:]}"
        return reply.json() if reply.content else None

    def wait(self, user, cluster, status):
        """The cluster's record, once it has that status."""

        def reached():
            shown = http.get(f"clusters/{cluster}").json()  # A 404 until the conductor has stored it.
            if shown.get("status") == status:
                return shown
            assert not str(shown.get("status")).endswith("FAILED"), self.log.read_text()[-6000:]
            return None

        http = self.http(user)
        return eventually(reached, f"{cluster} to be {status}")

    def add_template(self, user, name, image="fedora-coreos-1.33", **fields):
        """Its UUID. Images `fedora-coreos-*`, `ubuntu-*` and `flatcar-*` give clusters a stack_id in the form of the
        Heat driver, of magnum-cluster-api and of magnum-capi-helm."""
        usual = {"coe": "kubernetes", "external_network_id": "public", "network_driver": "calico"}
        usual |= {"flavor_id": "m1.small", "master_flavor_id": "m1.medium"}
        if self.release == "current":  # It would take the first by name, whatever the image.
            usual["driver"] = _DRIVER_OF_IMAGE[image.partition("-")[0]]
        return self.call(user, "POST", "clustertemplates", name=name, image_id=image, **usual | fields)["uuid"]

    def add_cluster(self, user, name, template, **fields):
        """Its UUID. One named `stuck...` stays CREATE_IN_PROGRESS, and one named `failed...` ends CREATE_FAILED."""
        uuid = self.call(user, "POST", "clusters", name=name, cluster_template_id=template, **fields)["uuid"]
        outcome = "IN_PROGRESS" if name.startswith("stuck") else "FAILED" if name.startswith("failed") else "COMPLETE"
        self.wait(user, uuid, f"CREATE_{outcome}")
        return uuid


@dataclass
class Made:
    """UUIDs by name."""

    templates: dict[str, str] = field(default_factory=dict)
    clusters: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """The user who made each template and cluster, by its name."""


def fill(magnum):
    """Through Magnum's API:

    - admin: the templates `public` and `hidden` (both public), and a quota of 7 clusters for alice's project;
    - alice: the template `private`, the cluster `web` (3 masters, merged labels, the added group `gpu`, and so
      UPDATE_COMPLETE), and `batch` from `private`;
    - bob: the cluster `shop`.

    `public` and `hidden` have a Fedora CoreOS image. So has `private` in the old release; in the current one, Ubuntu.
    """
    made = Made()

    def template(user, name, **fields):
        made.templates[name], made.owners[name] = magnum.add_template(user, name, **fields), user

    def cluster(user, name, template, **fields):
        made.clusters[name] = magnum.add_cluster(user, name, made.templates[template], **fields)
        made.owners[name] = user

    labels = {"kube_tag": "v1.33.4", "auto_healing_enabled": "true", "monitoring_enabled": "false"}
    template("admin", "public", public=True, labels=labels, master_lb_enabled=True, tags="stable")
    template("admin", "hidden", public=True, hidden=True, labels={"kube_tag": "v1.32.8"}, docker_volume_size=20)
    image = "ubuntu-1.33" if magnum.release == "current" else "fedora-coreos-1.33"
    own = {"keypair_id": "default", "fixed_network": "private", "fixed_subnet": "private-subnet"}
    own |= {"dns_nameserver": "192.0.2.53", "volume_driver": "cinder", "floating_ip_enabled": False}
    template("alice", "private", image=image, labels={"kube_tag": "v1.33.4", "team": "größe"}, **own)

    merged = {"labels": {"auto_healing_enabled": "false", "availability_zone": "east"}, "merge_labels": True}
    cluster("alice", "web", "public", master_count=3, node_count=2, keypair="default", **merged)
    cluster("alice", "batch", "private", node_count=1, create_timeout=90)
    cluster("bob", "shop", "public", node_count=3, flavor_id="m1.large")

    group = {"name": "gpu", "role": "gpu", "flavor_id": "m1.large", "node_count": 2, "max_node_count": 5}
    magnum.call("alice", "POST", f"clusters/{made.clusters['web']}/nodegroups", min_node_count=1, **group)
    magnum.wait("alice", made.clusters["web"], "UPDATE_COMPLETE")
    magnum.call("admin", "POST", "quotas", project_id=magnum.projects["alice"], resource="Cluster", hard_limit=7)
    return made


@contextmanager
def running(folder, release="current", cert_manager_type="barbican"):
    """Yields an empty `Magnum`.

    `release` is a key of RELEASES. `cert_manager_type` is `barbican`, `x509keypair` or `local`; Barbican runs only for
    the first. The old release makes a trustee and a trust for each cluster. The current one makes neither, and leaves
    application credentials to its drivers, so there are none.
    """
    for name in ("keystone", "mariadb", "barbican", "magnum/certificates"):
        (folder / name).mkdir(parents=True)
    with ExitStack() as stack:
        database_url = stack.enter_context(_mariadb(folder / "mariadb"))
        identity = stack.enter_context(keystone.running(folder / "keystone"))
        stand_in = stack.enter_context(cloud.running(identity, folder, _Cloud))
        projects = _enrol(identity)
        barbican = (
            stack.enter_context(_barbican(folder / "barbican", identity)) if cert_manager_type == "barbican" else None
        )
        url = stack.enter_context(_magnum(folder / "magnum", release, identity, database_url, cert_manager_type))
        tokens = {name: identity.token(name, name) for name in projects}
        conf, log = folder / "magnum/magnum.conf", folder / "magnum/log"
        yield Magnum(release, url, database_url, conf, log, identity, stand_in, barbican, projects, tokens, stack)


class _Cloud(cloud.Cloud):
    """Adds what Magnum's clients ask for and ours do not."""

    def call(self, method, service, path, query, body):
        match path:
            case ["schemas", "image"]:
                return 200, {"name": "image", "properties": {}, "additionalProperties": True}
            case ["keypairs", name]:
                found = [item for item in self.keypairs if item["keypair"]["name"] == name]
                return (200, found[0]) if found else (404, {"message": "not found"})
        return super().call(method, service, path, query, body)


def _enrol(identity):
    """The accounts of Magnum's install guide, and two members."""
    projects = {name: identity.make("project", name=name) for name in MEMBERS}
    for name, project in projects.items():
        identity.add_user(name, project, "member")
    service = identity.make("project", name="service")
    for name in ("magnum", "barbican"):
        identity.add_user(name, service, "admin")
    domain = identity.make("domain", name="magnum")
    user = identity.make("user", name="magnum_domain_admin", password=PASSWORD, domain_id=domain)
    (role,) = identity.http.get("roles", params={"name": "admin"}).json()["roles"]
    identity.http.put(f"domains/{domain}/users/{user}/roles/{role['id']}").raise_for_status()
    (admin,) = identity.http.get("projects", params={"name": "admin"}).json()["projects"]
    return projects | {"admin": admin["id"]}


def _settings(text, folder, identity, user, **values):
    values |= {"folder": folder, "keystone": identity.url, "password": PASSWORD}
    return (text + _COMMON).format(account=_ACCOUNT.format(user=user, **values), **values)


@contextmanager
def _process(command, folder, ready, **variables):
    env = tools.variables(folder, **variables)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def started():
        assert process.poll() is None, (folder / "log").read_text()[-6000:]
        with suppress(httpx2.TransportError):
            return ready()

    try:
        eventually(started, f"{folder.name} to start")
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def _mariadb(folder):
    if not (server := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        skip_or_fail("this needs MariaDB's programs; on Debian, the package mariadb-server")
    own = ["--no-defaults", f"--datadir={folder}/data", "--skip-name-resolve", "--innodb-log-file-size=8M"]
    own += ["--innodb-flush-log-at-trx-commit=0", *["--user=root"] * (os.geteuid() == 0)]
    tools.run("mariadb-install-db", *own, "--skip-test-db", env=tools.variables(folder))
    (folder / "init.sql").write_text(
        "CREATE DATABASE magnum CHARACTER SET utf8;\n"
        f"GRANT ALL ON magnum.* TO magnum@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
    )
    port = free_port()
    own += ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", f"--init-file={folder}/init.sql"]
    with _process([server, *own], folder, lambda: "ready for connections" in (folder / "log").read_text()):
        yield f"mysql+pymysql://magnum:{PASSWORD}@127.0.0.1:{port}/magnum"


@contextmanager
def _barbican(folder, identity):
    port = free_port()
    url, key = f"http://127.0.0.1:{port}", Fernet.generate_key().decode()
    # It looks for this file in $HOME.
    (folder / "barbican.conf").write_text(_settings(_BARBICAN, folder, identity, "barbican", url=url, key=key))
    identity.announce("key-manager", url)
    with _process(
        [tools.environment("barbican") / "python", "-c", _SERVE_BARBICAN, str(port)], folder, lambda: fetch(url)
    ):
        yield url


@contextmanager
def _magnum(folder, release, identity, database_url, cert_manager_type):
    programs, port = tools.environment(RELEASES[release], tuned=False), free_port()
    url, conf = f"http://127.0.0.1:{port}/v1", folder / "magnum.conf"
    values = {"environment": programs.parent, "database_url": database_url, "cert_manager_type": cert_manager_type}
    disabled = "k8s_fedora_coreos_v1" if release == "heat" else ""
    conf.write_text(_settings(_MAGNUM, folder, identity, "magnum", disabled=disabled, **values))
    identity.announce("container-infra", url)
    tools.run(programs / "magnum-db-manage", "--config-file", conf, "upgrade", env=tools.variables(folder))

    plugin = folder / "plugin/stand_in-1.dist-info"
    plugin.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("inside_magnum.py"), plugin.parent)
    (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: stand-in\nVersion: 1\n")
    entries = [f"{name} = inside_magnum:{kind}\n" for name, kind in _DRIVERS[release].items()]
    (plugin / "entry_points.txt").write_text("".join(["[magnum.drivers]\n", *entries]))
    command = [programs / "python", "-c", "import inside_magnum as it; it.main()", str(port), "--config-file", conf]
    with _process(command, folder, lambda: fetch(url), PYTHONPATH=plugin.parent, EVENTLET_NO_GREENDNS="yes"):
        yield url
