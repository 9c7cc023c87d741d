"""The tables. Times are seconds since 1970. Measured numbers are kept in JSON text, which no database rounds."""

import secrets
import time
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

_Serial = BigInteger().with_variant(Integer, "sqlite")


def new_id() -> str:
    return secrets.token_hex(5)


def _of_sweep(**options: Any) -> Any:
    return mapped_column(ForeignKey("sweeps.id", ondelete="CASCADE"), **options)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {str: Text, float: Double, dict[str, Any]: JSON(none_as_null=True)}


class SweepRow(Base):
    __tablename__ = "sweeps"
    __table_args__ = (UniqueConstraint("owner", "idempotency_key"), UniqueConstraint("schedule_id", "tick"))

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    owner: Mapped[str]
    state: Mapped[str] = mapped_column(default="queued", index=True)
    priority: Mapped[int]
    spec: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    plan: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    plugins: Mapped[str | None]
    revision: Mapped[int] = mapped_column(default=0)
    """Counts rounds and changes of plan, so that a round is never added on an outdated reading."""
    idempotency_key: Mapped[str | None]
    request_digest: Mapped[str | None]
    holder: Mapped[str | None]
    """The `stepsweep run` process that trains it. While that lives, the service's dispatcher leaves it alone."""
    resources: Mapped[dict[str, Any] | None]
    """Fixed in the first round, so that its packs never depend on what the cluster later becomes."""

    expected_runs: Mapped[int]
    runs: Mapped[int] = mapped_column(default=0)
    finished: Mapped[int] = mapped_column(default=0)
    diverged: Mapped[int] = mapped_column(default=0)
    failed: Mapped[int] = mapped_column(default=0)
    reused: Mapped[int] = mapped_column(default=0)
    open_packs: Mapped[int] = mapped_column(default=0)
    partly_trained: Mapped[float] = mapped_column(default=0.0)
    """The progress of open packs, in runs."""
    worker_seconds: Mapped[float] = mapped_column(default=0.0)

    created_at: Mapped[float] = mapped_column(default=time.time, index=True)
    ended_at: Mapped[float | None]
    verdict: Mapped[str | None]
    error: Mapped[str | None]
    environment: Mapped[dict[str, Any] | None]
    results: Mapped[str | None] = mapped_column(deferred=True)
    """The results document once the sweep has ended. It can always be made again from the runs."""

    schedule_id: Mapped[str | None] = mapped_column(ForeignKey("schedules.id", ondelete="SET NULL"))
    tick: Mapped[float | None]
    comparison: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    regressed: Mapped[bool] = mapped_column(default=False)


class PackRow(Base):
    """No row says that a pack is in training: a dispatcher that dies leaves nothing to clean up."""

    __tablename__ = "packs"
    __table_args__ = (Index(None, "sweep_id", "open", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(_Serial, primary_key=True)
    sweep_id: Mapped[str] = _of_sweep()
    open: Mapped[bool] = mapped_column(default=True)
    attempts: Mapped[int] = mapped_column(default=0)
    partly_trained: Mapped[float] = mapped_column(default=0.0)
    lost_at: Mapped[float] = mapped_column(default=0.0)
    """The furthest it had got when it lost a worker."""
    stalls: Mapped[int] = mapped_column(server_default="0")
    """How often its worker has hung since it last got further."""
    stalled_at: Mapped[float] = mapped_column(server_default="0")
    """The furthest it had got when its worker hung."""


class RunRow(Base):
    """A reused run is a copy, so deleting one sweep never touches another."""

    __tablename__ = "runs"
    __table_args__ = (Index(None, "sweep_id", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(_Serial, primary_key=True)
    sweep_id: Mapped[str] = _of_sweep()
    pack_id: Mapped[int | None] = mapped_column(_Serial, index=True)
    """None for a reused run."""
    method: Mapped[int]
    lr: Mapped[float]
    seed: Mapped[int]
    stage: Mapped[str]
    trial: Mapped[int | None]
    tuned: Mapped[dict[str, Any] | None]
    key: Mapped[str | None] = mapped_column(index=True)
    software: Mapped[str | None]
    """The fingerprint of the code, libraries and kind of device that trained it."""
    status: Mapped[str]
    measures: Mapped[dict[str, Any] | None]
    curve: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    output: Mapped[str | None] = mapped_column(deferred=True)
    """The start and the end of what a function or command printed."""


class WeightsRow(Base):
    """One piece of the weights of a method's best run so far."""

    __tablename__ = "weights"

    sweep_id: Mapped[str] = _of_sweep(primary_key=True)
    method: Mapped[int] = mapped_column(primary_key=True)
    piece: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(_Serial)
    content: Mapped[bytes]


class EventRow(Base):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(_Serial, primary_key=True)
    sweep_id: Mapped[str] = _of_sweep(index=True)
    at: Mapped[float] = mapped_column(default=time.time)
    message: Mapped[str]


class ScheduleRow(Base):
    __tablename__ = "schedules"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    owner: Mapped[str]
    spec: Mapped[dict[str, Any]]
    cron: Mapped[str]
    timezone: Mapped[str]
    paused: Mapped[bool] = mapped_column(default=False)
    keep: Mapped[int | None]
    baseline_id: Mapped[str | None]
    next_at: Mapped[float]
    note: Mapped[str | None]
    """Why the last tick started no sweep, or why the service paused it."""
    revision: Mapped[int] = mapped_column(default=0, server_default="0")
    """Counts edits, so that one made on an outdated reading is refused."""
    created_at: Mapped[float] = mapped_column(default=time.time)


class DatasetRow(Base):
    __tablename__ = "datasets"

    hash: Mapped[str] = mapped_column(primary_key=True)
    description: Mapped[dict[str, Any]]


class DatasetNameRow(Base):
    __tablename__ = "dataset_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(ForeignKey("datasets.hash"))
    updated_at: Mapped[float] = mapped_column(default=time.time)
    owner: Mapped[str] = mapped_column(server_default="")
    """Empty for a name from 0.1.0, which did not record it."""


class UploadRow(Base):
    """Who brought a file, and under what name. A file is kept as long as it has one of these."""

    __tablename__ = "uploads"

    hash: Mapped[str] = mapped_column(ForeignKey("datasets.hash"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(primary_key=True)
    """Empty for a file from 0.1.0, which did not record it."""
    uploaded_at: Mapped[float] = mapped_column(default=time.time)


class BlobRow(Base):
    """One piece of a stored table or of plug-in code."""

    __tablename__ = "blobs"

    hash: Mapped[str] = mapped_column(primary_key=True)
    piece: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class TokenRow(Base):
    __tablename__ = "tokens"

    hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time)
    revoked_at: Mapped[float | None]


class DispatcherRow(Base):
    """A lease: on the role `service`, which one process holds at a time, or on a `run` process's own id."""

    __tablename__ = "dispatchers"

    role: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[float]
    status: Mapped[dict[str, Any] | None]


class DeliveryRow(Base):
    """A webhook call that has not yet succeeded."""

    __tablename__ = "deliveries"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    address_digest: Mapped[str]
    """The address itself is a secret, and stays in the configuration."""
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    next_at: Mapped[float] = mapped_column(default=time.time)
    deferred_until: Mapped[float | None]
    """From the receiver's `Retry-After`. It holds back every call to that address."""


class DeletionRow(Base):
    __tablename__ = "deletions"

    id: Mapped[int] = mapped_column(_Serial, primary_key=True)
    at: Mapped[float] = mapped_column(default=time.time)
    deleted_by: Mapped[str]
    what: Mapped[str]
    owner: Mapped[str]
