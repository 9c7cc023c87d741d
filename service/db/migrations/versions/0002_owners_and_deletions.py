"""Owners of data, deletions, revisions of schedules, stalls, webhooks' pauses, scripts' output and kept weights."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BUILT_IN_DATA = {"breast_cancer", "diabetes", "digits", "heart", "australian", "splice", "a9a"}
BUILT_IN_DATA |= {"mnist", "cifar10", "emotion"}


def upgrade() -> None:
    op.add_column("dataset_names", sa.Column("owner", sa.Text(), nullable=False, server_default=""))
    op.add_column("schedules", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("packs", sa.Column("stalls", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("packs", sa.Column("stalled_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("deliveries", sa.Column("deferred_until", sa.Double(), nullable=True))
    op.add_column("runs", sa.Column("output", sa.Text(), nullable=True))
    op.create_table(
        "weights",
        sa.Column("sweep_id", sa.Text(), nullable=False),
        sa.Column("method", sa.Integer(), nullable=False),
        sa.Column("piece", sa.Integer(), nullable=False),
        sa.Column("run_id", SERIAL, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_weights_sweep_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sweep_id", "method", "piece", name=op.f("pk_weights")),
    )
    op.create_table(
        "deletions",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("deleted_by", sa.Text(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deletions")),
    )
    uploads = op.create_table(
        "uploads",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("uploaded_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["hash"], ["datasets.hash"], name=op.f("fk_uploads_hash")),
        sa.PrimaryKeyConstraint("hash", "name", "owner", name=op.f("pk_uploads")),
    )
    rows = [{"hash": digest, "name": name, "owner": "", "uploaded_at": time.time()} for digest, name in _uploaded()]
    op.bulk_insert(uploads, rows)
    op.execute(
        "UPDATE schedules SET paused = true, note = 'Paused, since the token of its owner was revoked.' "
        "WHERE owner IN (SELECT name FROM tokens WHERE revoked_at IS NOT NULL AND role != 'operator')"
    )


def _uploaded() -> set[tuple[str, str]]:
    """Each file that a user brought, under each of its names. A download's name starts with a slash."""
    connection = op.get_bind()
    named = connection.execute(sa.text("SELECT hash, name FROM dataset_names WHERE name NOT LIKE '/%'"))
    found = {(digest, name) for digest, name in named}
    datasets = sa.table("datasets", sa.column("hash"), sa.column("description", sa.JSON()))
    for digest, name in connection.execute(sa.select(datasets.c.hash, datasets.c.description["name"].as_string())):
        if name.lower().removesuffix(" (validation)") not in BUILT_IN_DATA:
            found.add((digest, name.lower()))
    return found
