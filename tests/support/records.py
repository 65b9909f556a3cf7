"""Records for tests that have no server to make them."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from moorage.drivers.contract import Target
from moorage.model.cluster import ClusterRequest
from moorage.model.identity import IMPLIED_ROLES, Caller, Role
from moorage.model.new_cluster import new_cluster
from moorage.model.template import Template
from moorage.pki import certificates

ADMIN = Caller(user_id="user", project_id="project", roles=IMPLIED_ROLES[Role.ADMIN])
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def a_template(**fields):
    defaults = {
        "uuid": str(uuid.uuid4()),
        "name": "template",
        "coe": "kubernetes",
        "image_id": "k8s-1.34",
        "driver": "local",
        "coe_version": "v1.34.3",
        "cluster_distro": "local",
        "master_lb_enabled": True,
        "project_id": ADMIN.project_id,
        "user_id": ADMIN.user_id,
        "created_at": NOW,
    }
    return Template(**defaults | fields)


def a_cluster(template=None, name="cluster", **fields):
    template = template or a_template()
    request = ClusterRequest(cluster_template_id=template.uuid, **fields)
    return new_cluster(request, template, ADMIN, name=name, now=NOW, new_id=lambda: str(uuid.uuid4()))


def a_target(template=None, credentials=(), **fields):
    template = template or a_template()
    cluster = a_cluster(template, **fields)
    keyring = replace(certificates.new_keyring(cluster.uuid), credentials=tuple(credentials))
    return Target(cluster=cluster, templates={template.uuid: template}, keyring=lambda: keyring)
