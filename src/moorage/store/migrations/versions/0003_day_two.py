"""Snapshots, schedules, stopped and imported clusters, and the keys that the first release's table cannot hold."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _cluster(table: str) -> sa.Column[str]:
    key = sa.ForeignKey("clusters.uuid", name=f"fk_{table}_cluster_id", ondelete="CASCADE")
    return sa.Column("cluster_id", sa.String(), key, nullable=False)


def _strings(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String(), nullable=nullable) for name in names]


def upgrade() -> None:
    op.add_column("clusters", sa.Column("stopped_at", sa.DateTime()))
    op.add_column("clusters", sa.Column("snapshot_problem", sa.String()))
    op.add_column("clusters", sa.Column("imported_from", sa.String()))
    op.create_table("imports", *_strings("kind", "key"), sa.PrimaryKeyConstraint("kind", "key", name="pk_imports"))
    op.create_table(
        "snapshots",
        sa.Column("id", sa.Integer(), nullable=False),
        *_strings("uuid", "project_id", "cause", "sha256", "location", "sealed_key"),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        _cluster("snapshots"),
        sa.Column("coe_version", sa.String()),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_snapshots"),
        sa.UniqueConstraint("uuid", name="uq_snapshots_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "schedules",
        _cluster("schedules"),
        *_strings("time_zone"),
        *_strings("snapshot_cron", "stop_cron", "start_cron", "maintenance_window", nullable=True),
        sa.Column("keep_snapshots", sa.Integer(), nullable=False),
        sa.Column("next_snapshot_at", sa.DateTime()),
        sa.Column("next_power_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("cluster_id", name="pk_schedules"),
    )
    op.create_table(
        "deferred_upgrades",
        _cluster("deferred_upgrades"),
        *_strings("user_id", "template_name"),
        sa.Column("parameters", sa.Text(), nullable=False),
        sa.Column("timeout_minutes", sa.Integer()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("problem", sa.String()),
        sa.PrimaryKeyConstraint("cluster_id", name="pk_deferred_upgrades"),
    )
    op.create_table(
        "cluster_secrets",
        _cluster("cluster_secrets"),
        *_strings("purpose", "sealed_key"),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("cluster_id", "purpose", "generation", name="pk_cluster_secrets"),
    )
    for table, column in (("snapshots", "cluster_id"), ("snapshots", "project_id")):
        op.create_index(f"ix_{table}_{column}", table, [column])
