"""A real Moorage server with this driver, and one member of a project who uses it."""

import uuid

from tests.support.server import Server, eventually


class Site:
    def __init__(self, folder, cloud, caller, controllers, **options):
        self.cloud, self.caller, self.controllers = cloud, caller, controllers
        options = {"kubeconfig": controllers.server.kubeconfig("moorage"), **options}
        settings = {f"cluster_api_{name}": value for name, value in options.items()}
        self.server = Server(
            folder, enabled_drivers="cluster_api", max_clusters_per_project=1000, **cloud.settings | settings
        )
        self.server.configure(health_seconds=1)
        self.client, self.http = self.server.client(caller.token), self.server.http(caller.token)
        self.clusters, self.groups = self.client.clusters, self.client.nodegroups

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop()

    def template(self, version="1.33", **fields):
        """Its image is its own, so that a test can make that fail."""
        image = self.cloud.add_image("node", os_distro=fields.pop("system", "ubuntu"), kube_version=f"v{version}.3")
        defaults = {"flavor_id": "m1.small", "master_flavor_id": "m1.medium", "master_lb_enabled": True}
        return self.client.templates.create(uuid.uuid4().hex[:8], **{"image_id": image} | defaults | fields)

    def create(self, template=None, **fields):
        return self.clusters.create("demo", template=(template or self.template()).uuid, **fields)

    def objects(self, cluster, *kinds):
        """As the management cluster has them."""
        return self.controllers.all(f"kube-{cluster.uuid[-12:]}", *kinds)

    def one(self, cluster, kind, part=""):
        def only():
            found = [item for item in self.objects(cluster, kind) if part in item["metadata"]["name"]]
            return len(found) == 1 and found[0]

        return eventually(only, f"one {kind} {part}")

    def nodes(self, cluster, group="default-worker"):
        return {node.name: node.version for node in self.clusters.nodes(cluster.uuid) if node.nodegroup == group}

    def shown(self, cluster):
        return self.http.get(f"/v1/clusters/{cluster.uuid}").json()

    def says(self, cluster, words):
        return eventually(lambda: words in (self.shown(cluster)["status_reason"] or ""), f"the reason {words!r}")

    def credentials(self, cluster, user=None):
        path = f"users/{(user or self.caller).user_id}/application_credentials"
        found = self.cloud.keystone.http.get(path).json()["application_credentials"]
        return [item for item in found if cluster.uuid in item["name"]]

    def server_groups(self, cluster):
        """Each one's policy, by its name."""
        return {item["name"]: item["policy"] for item in self.cloud.server_groups if cluster.uuid[-12:] in item["name"]}

    def cli(self, *arguments, **options):
        env = {"MOORAGE_URL": self.server.url, "MOORAGE_TOKEN": self.caller.token}
        return self.server.cli(*arguments, env=env, **options)
