"""Magnum's default policy, under its rule names. An operator's policy.yaml replaces single rules."""

_ADMIN = "rule:context_is_admin"
_READER, _MEMBER = "rule:admin_or_project_reader", "rule:admin_or_project_member"
# Magnum keeps two sets of the same rules, and operators' files may override either.
_READER_TOO, _MEMBER_TOO = f"{_READER}_deny_cluster_user", f"{_MEMBER}_deny_cluster_user"


def _each(resource: str, actions: str, rule: str) -> dict[str, str]:
    return {f"{resource}:{action}": rule for action in actions.split()}


DEFAULT_RULES = {
    "context_is_admin": "role:admin",
    "is_user": "user_id:%(user_id)s",
    "admin_or_owner": "is_admin:True or project_id:%(project_id)s",
    "admin_or_user": "is_admin:True or rule:is_user",
    "project_reader": "role:reader and project_id:%(project_id)s",
    "project_member": "role:member and project_id:%(project_id)s",
    "project_reader_deny_cluster_user": "rule:project_reader",
    "project_member_deny_cluster_user": "rule:project_member",
    "admin_or_project_reader": f"{_ADMIN} or rule:project_reader",
    "admin_or_project_member": f"{_ADMIN} or rule:project_member",
    "admin_or_project_reader_deny_cluster_user": f"{_ADMIN} or rule:project_reader",
    "admin_or_project_member_deny_cluster_user": f"{_ADMIN} or rule:project_member",
    "admin_or_project_reader_user": f"{_ADMIN} or rule:project_reader and rule:is_user",
    "admin_or_project_member_user": f"{_ADMIN} or rule:project_member and rule:is_user",
    "admin_or_project_member_user_or_cluster_user": f"{_ADMIN} or rule:project_member and rule:is_user",
    **_each("cluster", "get get_all detail", _READER_TOO),
    **_each("cluster", "create update delete resize upgrade", _MEMBER_TOO),
    "cluster:update_health_status": f"{_MEMBER}_user_or_cluster_user",
    **_each("clustertemplate", "get get_all detail", _READER_TOO),
    "clustertemplate:create": _MEMBER_TOO,
    **_each("clustertemplate", "update delete", _MEMBER),
    "clustertemplate:publish": _ADMIN,
    **_each("nodegroup", "get get_all", _READER),
    **_each("nodegroup", "create update delete", _MEMBER),
    **{
        f"{resource}:{action}_all_projects": _ADMIN
        for resource, actions in {
            "cluster": "get_one get_all detail update delete upgrade",
            "clustertemplate": "get_one get_all detail update delete",
            "nodegroup": "get_one get_all",
            "federation": "get_one get_all detail update delete",
        }.items()
        for action in actions.split()
    },
    # Magnum allows these two to the cluster's creator alone, though any member may delete the cluster.
    "certificate:get": f"{_READER}_user or rule:project_member",
    "certificate:create": f"{_MEMBER}_user or rule:project_member",
    "certificate:rotate_ca": _MEMBER,
    "credential:rotate": "rule:project_member_deny_cluster_user",
    **_each("federation", "get get_all detail", _READER_TOO),
    **_each("federation", "create update delete", _MEMBER_TOO),
    "quota:get": _READER,
    **_each("quota", "get_all create update delete", _ADMIN),
    "stats:get_all": _READER,
    "magnum-service:get_all": _ADMIN,
    # Armada's, for the operator's kubeconfig.
    "admin_required": "role:admin or role:admin_ucp",
    "service_or_admin": "rule:admin_required or role:service",
    "admin_viewer": "rule:service_or_admin or role:admin_ucp_viewer",
    **_each("armada", "create_endpoints test_release test_manifest rollback_release", "rule:admin_required"),
    **_each("armada", "validate_manifest get_release", "rule:admin_viewer"),
    "tiller:get_status": "rule:admin_viewer",
    # Moorage's own. Whoever may have a cluster's kubeconfig may as well apply to it.
    "cluster:change_releases": "rule:certificate:create",
    "cluster:get_releases": _READER,
    "cluster:get_logs": "rule:certificate:create",
    **_each("cluster", "load_image stop start", _MEMBER),
    "snapshot:get_all": _READER,
    **_each("snapshot", "create delete", _MEMBER),
    # A snapshot holds all that an admin's kubeconfig can read.
    **_each("snapshot", "download restore", "rule:certificate:create"),
    "schedule:get": _READER,
    "schedule:update": _MEMBER,
    **_each("operation", "get get_all", _READER),
    "audit:get_all": _ADMIN,
    "operation:update": _MEMBER,
    **_each("host", "get get_all create check delete", _ADMIN),
    "pool:get_all": _READER,
    "pool:lend": _ADMIN,
    **_each("user", "get get_all create update delete", _ADMIN),
}
