"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.Column("call", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=True),
        sa.Column("detail", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
        sa.UniqueConstraint("uuid", name=op.f("uq_audit_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_created_at"), "audit", ["created_at"], unique=False)
    op.create_index(op.f("ix_audit_project_id"), "audit", ["project_id"], unique=False)
    op.create_table(
        "cluster_templates",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("coe", sa.String(), nullable=False),
        sa.Column("image_id", sa.String(), nullable=False),
        sa.Column("driver", sa.String(), nullable=False),
        sa.Column("server_type", sa.String(), nullable=False),
        sa.Column("cluster_distro", sa.String(), nullable=False),
        sa.Column("network_driver", sa.String(), nullable=False),
        sa.Column("flavor_id", sa.String(), nullable=True),
        sa.Column("master_flavor_id", sa.String(), nullable=True),
        sa.Column("keypair_id", sa.String(), nullable=True),
        sa.Column("volume_driver", sa.String(), nullable=True),
        sa.Column("docker_storage_driver", sa.String(), nullable=True),
        sa.Column("external_network_id", sa.String(), nullable=True),
        sa.Column("fixed_network", sa.String(), nullable=True),
        sa.Column("fixed_subnet", sa.String(), nullable=True),
        sa.Column("dns_nameserver", sa.String(), nullable=True),
        sa.Column("http_proxy", sa.String(), nullable=True),
        sa.Column("https_proxy", sa.String(), nullable=True),
        sa.Column("no_proxy", sa.String(), nullable=True),
        sa.Column("insecure_registry", sa.String(), nullable=True),
        sa.Column("tags", sa.String(), nullable=True),
        sa.Column("coe_version", sa.String(), nullable=True),
        sa.Column("apiserver_port", sa.Integer(), nullable=True),
        sa.Column("docker_volume_size", sa.Integer(), nullable=True),
        sa.Column("floating_ip_enabled", sa.Boolean(), nullable=False),
        sa.Column("master_lb_enabled", sa.Boolean(), nullable=False),
        sa.Column("registry_enabled", sa.Boolean(), nullable=False),
        sa.Column("tls_disabled", sa.Boolean(), nullable=False),
        sa.Column("public", sa.Boolean(), nullable=False),
        sa.Column("hidden", sa.Boolean(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cluster_templates")),
        sa.UniqueConstraint("uuid", name=op.f("uq_cluster_templates_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_cluster_templates_name"), "cluster_templates", ["name"], unique=False)
    op.create_index(op.f("ix_cluster_templates_project_id"), "cluster_templates", ["project_id"], unique=False)
    op.create_table(
        "failed_logins",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_failed_logins")),
    )
    op.create_index(op.f("ix_failed_logins_subject"), "failed_logins", ["subject"], unique=False)
    op.create_index(op.f("ix_failed_logins_time"), "failed_logins", ["time"], unique=False)
    op.create_table(
        "federations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("hostcluster_id", sa.String(), nullable=False),
        sa.Column("member_ids", sa.Text(), nullable=False),
        sa.Column("properties", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_federations")),
        sa.UniqueConstraint("uuid", name=op.f("uq_federations_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_federations_name"), "federations", ["name"], unique=False)
    op.create_index(op.f("ix_federations_project_id"), "federations", ["project_id"], unique=False)
    op.create_table(
        "heartbeats",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("replica", sa.String(), nullable=True),
        sa.Column("site", sa.String(), nullable=False),
        sa.Column("works", sa.Boolean(), nullable=False),
        sa.Column("report_count", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_heartbeats")),
        sa.UniqueConstraint("host", name=op.f("uq_heartbeats_host")),
    )
    op.create_table(
        "key_check",
        sa.Column("sealed", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("sealed", name=op.f("pk_key_check")),
    )
    op.create_table(
        "operations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("cluster_id", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("cluster_name", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=True),
        sa.Column("request_id", sa.String(), nullable=True),
        sa.Column("trace_parent", sa.String(), nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("timeout_seconds", sa.Integer(), nullable=False),
        sa.Column("nodegroups", sa.Text(), nullable=False),
        sa.Column("parameters", sa.Text(), nullable=False),
        sa.Column("bytes_done", sa.BigInteger(), nullable=True),
        sa.Column("bytes_total", sa.BigInteger(), nullable=True),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_operations")),
        sa.UniqueConstraint("uuid", name=op.f("uq_operations_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_operations_cluster_id"), "operations", ["cluster_id"], unique=False)
    op.create_index(op.f("ix_operations_project_id"), "operations", ["project_id"], unique=False)
    op.create_index(op.f("ix_operations_project_id_state"), "operations", ["project_id", "state"], unique=False)
    op.create_index(op.f("ix_operations_state"), "operations", ["state"], unique=False)
    op.create_table(
        "projects",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_projects")),
        sa.UniqueConstraint("name", name=op.f("uq_projects_name")),
    )
    op.create_table(
        "quotas",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("hard_limit", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_quotas")),
        sa.UniqueConstraint("project_id", name=op.f("uq_quotas_project_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tickets",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_tickets")),
    )
    op.create_table(
        "clusters",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("cluster_template_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("template_as_sent", sa.String(), nullable=False),
        sa.Column("driver", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("create_timeout", sa.Integer(), nullable=False),
        sa.Column("keypair", sa.String(), nullable=True),
        sa.Column("flavor_id", sa.String(), nullable=True),
        sa.Column("master_flavor_id", sa.String(), nullable=True),
        sa.Column("fixed_network", sa.String(), nullable=True),
        sa.Column("fixed_subnet", sa.String(), nullable=True),
        sa.Column("discovery_url", sa.String(), nullable=True),
        sa.Column("health_status", sa.String(), nullable=True),
        sa.Column("host", sa.String(), nullable=True),
        sa.Column("status_reason", sa.String(), nullable=True),
        sa.Column("stack_id", sa.String(), nullable=True),
        sa.Column("api_address", sa.String(), nullable=True),
        sa.Column("coe_version", sa.String(), nullable=True),
        sa.Column("container_version", sa.String(), nullable=True),
        sa.Column("docker_volume_size", sa.Integer(), nullable=True),
        sa.Column("floating_ip_enabled", sa.Boolean(), nullable=False),
        sa.Column("master_lb_enabled", sa.Boolean(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("health_status_reason", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["cluster_template_id"],
            ["cluster_templates.uuid"],
            name=op.f("fk_clusters_cluster_template_id"),
            ondelete="RESTRICT",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clusters")),
        sa.UniqueConstraint("uuid", name=op.f("uq_clusters_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_clusters_cluster_template_id"), "clusters", ["cluster_template_id"], unique=False)
    op.create_index(op.f("ix_clusters_name"), "clusters", ["name"], unique=False)
    op.create_index(op.f("ix_clusters_project_id"), "clusters", ["project_id"], unique=False)
    op.create_table(
        "federation_manifests",
        sa.Column("federation_id", sa.String(), nullable=False),
        sa.Column("sealed", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["federation_id"],
            ["federations.uuid"],
            name=op.f("fk_federation_manifests_federation_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("federation_id", name=op.f("pk_federation_manifests")),
    )
    op.create_table(
        "operation_events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("operation_id", sa.String(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operation_id"], ["operations.uuid"], name=op.f("fk_operation_events_operation_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_operation_events")),
    )
    op.create_index(op.f("ix_operation_events_operation_id"), "operation_events", ["operation_id"], unique=False)
    op.create_table(
        "operation_payloads",
        sa.Column("operation_id", sa.String(), nullable=False),
        sa.Column("sealed", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operation_id"], ["operations.uuid"], name=op.f("fk_operation_payloads_operation_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("operation_id", name=op.f("pk_operation_payloads")),
    )
    op.create_table(
        "template_addons",
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("sealed_package", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["template_id"], ["cluster_templates.uuid"], name=op.f("fk_template_addons_template_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("template_id", name=op.f("pk_template_addons")),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("password_hash", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_users_project_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("name", name=op.f("uq_users_name")),
    )
    op.create_index(op.f("ix_users_project_id"), "users", ["project_id"], unique=False)
    op.create_table(
        "cluster_credentials",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("cluster_id", sa.String(), nullable=False),
        sa.Column("cloud_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("sealed_secret", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["cluster_id"], ["clusters.uuid"], name=op.f("fk_cluster_credentials_cluster_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cluster_credentials")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_cluster_credentials_cluster_id"), "cluster_credentials", ["cluster_id"], unique=False)
    op.create_table(
        "cluster_keys",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("cluster_id", sa.String(), nullable=False),
        sa.Column("purpose", sa.String(), nullable=False),
        sa.Column("sealed_key", sa.String(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("certificate", sa.String(), nullable=True),
        sa.Column("expires_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["cluster_id"], ["clusters.uuid"], name=op.f("fk_cluster_keys_cluster_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cluster_keys")),
    )
    op.create_index(op.f("ix_cluster_keys_cluster_id"), "cluster_keys", ["cluster_id"], unique=False)
    op.create_table(
        "joined_clusters",
        sa.Column("cluster_id", sa.String(), nullable=False),
        sa.Column("federation_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["cluster_id"], ["clusters.uuid"], name=op.f("fk_joined_clusters_cluster_id"), ondelete="RESTRICT"
        ),
        sa.ForeignKeyConstraint(
            ["federation_id"], ["federations.uuid"], name=op.f("fk_joined_clusters_federation_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("cluster_id", name=op.f("pk_joined_clusters")),
    )
    op.create_index(op.f("ix_joined_clusters_federation_id"), "joined_clusters", ["federation_id"], unique=False)
    op.create_table(
        "nodegroups",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("project_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("cluster_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("image_id", sa.String(), nullable=False),
        sa.Column("shape", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("node_count", sa.Integer(), nullable=False),
        sa.Column("min_node_count", sa.Integer(), nullable=False),
        sa.Column("key_stage", sa.Integer(), nullable=False),
        sa.Column("max_node_count", sa.Integer(), nullable=True),
        sa.Column("docker_volume_size", sa.Integer(), nullable=True),
        sa.Column("flavor_id", sa.String(), nullable=True),
        sa.Column("stack_id", sa.String(), nullable=True),
        sa.Column("wanted_version", sa.String(), nullable=True),
        sa.Column("version", sa.String(), nullable=True),
        sa.Column("status_reason", sa.String(), nullable=True),
        sa.Column("certified_at", sa.DateTime(), nullable=True),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("node_labels", sa.Text(), nullable=False),
        sa.Column("nodes_to_remove", sa.Text(), nullable=False),
        sa.Column("node_addresses", sa.Text(), nullable=False),
        sa.Column("node_taints", sa.Text(), nullable=False),
        sa.Column("nodes", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["cluster_id"], ["clusters.uuid"], name=op.f("fk_nodegroups_cluster_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["template_id"], ["cluster_templates.uuid"], name=op.f("fk_nodegroups_template_id"), ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_nodegroups")),
        sa.UniqueConstraint("cluster_id", "name", name=op.f("uq_nodegroups_cluster_id_name")),
        sa.UniqueConstraint("uuid", name=op.f("uq_nodegroups_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_nodegroups_cluster_id"), "nodegroups", ["cluster_id"], unique=False)
    op.create_index(op.f("ix_nodegroups_project_id"), "nodegroups", ["project_id"], unique=False)
    op.create_index(op.f("ix_nodegroups_template_id"), "nodegroups", ["template_id"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("issued_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_tokens_user_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_tokens")),
    )
    op.create_index(op.f("ix_tokens_expires_at"), "tokens", ["expires_at"], unique=False)
    op.create_index(op.f("ix_tokens_user_id"), "tokens", ["user_id"], unique=False)
