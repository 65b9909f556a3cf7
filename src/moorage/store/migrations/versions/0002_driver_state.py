"""What drivers store, for themselves and for each cluster."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    cluster = sa.ForeignKey("clusters.uuid", name="fk_cluster_state_cluster_id", ondelete="CASCADE")
    for table, key, references in (("driver_state", "driver", []), ("cluster_state", "cluster_id", [cluster])):
        op.create_table(
            table,
            sa.Column(key, sa.String(), *references, nullable=False),
            sa.Column("version", sa.BigInteger(), nullable=False),
            sa.Column("sealed", sa.String(), nullable=False),
            sa.PrimaryKeyConstraint(key, name=f"pk_{table}"),
        )
