"""Data sets: uploaded, known by name, or generated. Each version is stored once, under its file's hash."""

import hashlib
import re
from pathlib import Path

from filelock import FileLock
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ...sweeps.datasets import Dataset, DataSource
from ...sweeps.errors import InputError, unknown
from ...workers.data.known import GENERATED, KNOWN, RemoteFile, bundled
from ..context import Context
from ..db.models import DatasetNameRow, DatasetRow, UploadRow
from ..schemas import OPERATOR, Caller
from . import early_tables, parsing, usage
from .documents import DatasetVersion, NamedDataset
from .downloads import download
from .names import Naming
from .scratch import scratch

USERS_VALIDATION_SHARE = 0.2
MOST_VALUES_SHOWN = 20


def add_file(
    context: Context,
    path: Path,
    filename: str,
    digest: str | None = None,
    owner: str = OPERATOR,
    naming: Naming | None = None,
) -> Dataset:
    """The answer bears the name that it got, or else the file's."""
    name = filename

    def record(session: Session, dataset: Dataset) -> None:
        nonlocal name, owner
        if naming:
            name, owner = naming.give(context.database, session, dataset.hash)
        _add_upload(context, session, dataset, name, owner)

    return parsing.store_file(context, path, filename, digest, record).model_copy(update={"name": name})


def set_name(context: Context, name: str, dataset: Dataset) -> None:
    """As the operator."""
    naming = Naming(name, Caller(name=OPERATOR, role="operator"))
    with context.database.write() as session:
        _add_upload(context, session, dataset, *naming.give(context.database, session, dataset.hash))


def _add_upload(context: Context, session: Session, dataset: Dataset, name: str, owner: str) -> None:
    """It takes the place of the same upload to 0.1.0, unless that still has its name."""
    if not session.scalar(select(DatasetNameRow).filter_by(name=name.lower(), owner="")):
        session.execute(delete(UploadRow).filter_by(hash=dataset.hash, name=name.lower(), owner=""))
    context.database.add_if_absent(session, UploadRow, hash=dataset.hash, name=name.lower(), owner=owner)


def uploaded(context: Context, reference: str) -> Dataset | None:
    """A name's latest version, or the version `ANYTHING@HASH`."""
    with context.database.read() as session:
        named = session.get(DatasetNameRow, reference.lower())
    version = named.hash if named else usage.version_in(reference)
    if not (dataset := parsing.described(context, version) if version else None):
        return None
    dataset = parsing.up_to_date(context, dataset)
    warning = early_tables.MAY_BE_MISREAD if early_tables.may_be_misread(dataset) else None
    name = reference if named else reference.rpartition("@")[0] or dataset.name
    return dataset.model_copy(update={"name": name, "warning": warning})


def find(context: Context, reference: str, field: str) -> DataSource:
    name = reference.lower()
    if name in GENERATED:
        return DataSource(GENERATED[name])
    if known := KNOWN.get(name):
        if known.train is None:
            return DataSource(_bundled(context, name))
        validation = known.validation and _remote(context, f"{name} (validation)", known.validation, field)
        return DataSource(_remote(context, name, known.train, field), validation)
    if dataset := uploaded(context, reference):
        if sign := early_tables.sign_of_misreading(dataset):
            raise InputError(field, f"stepsweep 0.1.0 read {dataset.name}, and {sign}; {early_tables.ADVICE}")
        dataset = early_tables.as_doubted(dataset) if dataset.warning else dataset
        return DataSource(dataset, default_share=USERS_VALIDATION_SHARE)
    if re.search(r"[/\\]|\.\w{2,7}$", reference):
        raise InputError(
            field, f"{reference!r} is neither a file beside the spec nor an upload; over HTTP, upload it first"
        )
    raise InputError(field, unknown("data set", reference, [each.name for each in names(context)]))


def _bundled(context: Context, name: str) -> Dataset:
    digest = hashlib.sha256(f"scikit-learn {name}".encode()).hexdigest()

    def make(target: Path) -> Dataset:
        from ...workers.data.reading.files import store
        from ...workers.data.table import Table

        table = Table("scikit-learn")
        for column, values in zip("xy", bundled(name), strict=True):
            table.add_array(column, values)
        return store(table, target, name, digest)

    return parsing.store_table(context, digest, make, files={}, record=None)


def _remote(context: Context, name: str, file: RemoteFile, field: str) -> Dataset:
    """From the data folder if it is there; else downloaded, once."""
    config = context.config
    if config.data_dir and (config.data_dir / file.path).is_file():
        return _known_file(context, config.data_dir / file.path, name)
    stored_name = f"/{file.path}".lower()  # No user's name starts with a slash.
    with FileLock(config.folder("downloads") / f"{file.path.replace('/', '-')}.lock"):
        if dataset := uploaded(context, stored_name):
            return dataset.model_copy(update={"name": name, "warning": None})
        with scratch(context.blobs.folder) as folder:
            try:
                download(file.url, path := folder / Path(file.path).name)
                dataset = _known_file(context, path, name)
                if dataset.rows != file.rows:
                    raise InputError("", f"it has {dataset.rows:,} rows, not {file.rows:,}")
            except InputError as error:
                advice = f"Try again, or put the file at {file.path} under STEPSWEEP_DATA_DIR"
                raise InputError(field, f"could not download {name} from {file.url}: {error}. {advice}") from None
        with context.database.write() as session:
            context.database.add_if_absent(session, DatasetNameRow, name=stored_name, hash=dataset.hash)
    return dataset


def _known_file(context: Context, path: Path, name: str) -> Dataset:
    return parsing.store_file(context, path, name, digest=None, upload=None).model_copy(update={"name": name})


def names(context: Context) -> list[NamedDataset]:
    """Known data, names of uploads, and then the uploads that belong to no name."""
    rows = DatasetRow.description["rows"].as_integer()
    with context.database.read() as session:
        of_users = select(DatasetNameRow, rows).join(DatasetRow).where(~DatasetNameRow.name.startswith("/"))
        named = session.execute(of_users.order_by(DatasetNameRow.name)).all()
        uploads = session.execute(select(UploadRow, rows).join(DatasetRow).order_by(UploadRow.uploaded_at)).all()
    listed = {(row.name, row.owner) for row, _ in named} | {(row.hash, row.owner) for row, _ in named}
    unnamed = [(row, count) for row, count in uploads if not listed & {(row.name, row.owner), (row.hash, row.owner)}]

    def entry(name: str, summary: str, owner: str) -> NamedDataset:
        return NamedDataset(name=name, summary=summary, uploaded=True, owner=owner or None)

    return [
        *(NamedDataset(name=name, summary=known.summary, uploaded=False) for name, known in KNOWN.items()),
        *(entry(row.name, f"{count:,} rows, version {row.hash[:16]}", row.owner) for row, count in named),
        *(entry(f"{row.name}@{row.hash[:16]}", f"{count:,} rows, with no name", row.owner) for row, count in unnamed),
    ]


def as_version(context: Context, dataset: Dataset, name: str | None) -> DatasetVersion:
    columns = [each.model_copy(update={"values": each.values[:MOST_VALUES_SHOWN]}) for each in dataset.columns]
    target = dataset.evident_target
    with context.database.read() as session:
        schedules = [each.name for each in usage.schedules_on(session, {name.lower()})] if name else []
    added = {"use_as": name or dataset.reference, "target": target.name if target else None, "schedules": schedules}
    return DatasetVersion.model_validate(dict(dataset) | added | {"columns": columns})
