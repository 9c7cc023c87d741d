"""Data sets: uploaded, known by name, or generated. Each version is stored once, under its file's hash."""

import hashlib
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from sqlalchemy import select, update

from ...sweeps.datasets import Dataset, DataSource
from ...sweeps.errors import InputError, unknown
from ...workers.data.known import GENERATED, KNOWN, RemoteFile, bundled
from ..context import Context
from ..db.models import DatasetNameRow, DatasetRow
from .blobs import replacing
from .documents import DatasetVersion, NamedDataset
from .downloads import download

USERS_VALIDATION_SHARE = 0.2
MOST_VALUES_SHOWN = 20
_NAME = re.compile(r"\w[\w .+-]{0,99}")
_VERSION = re.compile(r"(?:.*@)?([0-9a-f]{16,64})", re.DOTALL)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError("name", "use up to 100 letters, digits, spaces and . _ + -")
    if name.lower() in KNOWN:
        raise InputError("name", f"{name} is a built-in data set; choose another name")


def add_file(context: Context, path: Path, filename: str, digest: str | None = None) -> Dataset:
    if digest is None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()

    def read(target: Path) -> Dataset:
        from ...workers.data.reading.files import convert  # PyArrow is slow to import, and a stored file needs none.

        return convert(path, target, filename, digest, context.config.max_upload_mb << 20)

    return _stored(context, digest, read).model_copy(update={"name": filename})


def _stored(context: Context, digest: str, make: Callable[[Path], Dataset]) -> Dataset:
    if dataset := _by_hash(context, digest):
        return dataset
    with replacing(context.blobs.folder / digest) as target:
        dataset = make(target)
    context.blobs.store(digest)
    with context.database.write() as session:
        context.database.add_if_absent(session, DatasetRow, hash=digest, description=dataset.model_dump(mode="json"))
    return dataset


def set_name(context: Context, name: str, dataset: Dataset) -> None:
    with context.database.write() as session:
        context.database.add_if_absent(session, DatasetNameRow, name=name.lower(), hash=dataset.hash)
        named = update(DatasetNameRow).where(DatasetNameRow.name == name.lower())
        session.execute(named.values(hash=dataset.hash, updated_at=time.time()))


def _by_hash(context: Context, prefix: str) -> Dataset | None:
    with context.database.read() as session:
        row = session.scalar(select(DatasetRow).where(DatasetRow.hash.between(prefix, prefix.ljust(64, "f"))))
        return Dataset.model_validate(row.description) if row else None


def uploaded(context: Context, reference: str) -> Dataset | None:
    """A name's latest version, or the version `ANYTHING@HASH`."""
    with context.database.read() as session:
        named = session.get(DatasetNameRow, reference.lower())
        version = named.hash if named else (match := _VERSION.fullmatch(reference)) and match[1]
    dataset = _by_hash(context, version) if version else None
    name = reference if named else reference.rpartition("@")[0]
    return dataset.model_copy(update={"name": name}) if dataset and name else dataset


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

    return _stored(context, digest, make)


def _remote(context: Context, name: str, file: RemoteFile, field: str) -> Dataset:
    """From the data folder if it is there; else downloaded, once."""
    config = context.config
    if config.data_dir and (config.data_dir / file.path).is_file():
        return add_file(context, config.data_dir / file.path, name)
    folder, stored_name = config.folder("downloads"), f"/{file.path}"  # No user's name starts with a slash.
    with FileLock(folder / f"{file.path.replace('/', '-')}.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if not (dataset := uploaded(context, stored_name)):
            try:
                path = Path(scratch, Path(file.path).name)
                download(file.url, path)
                dataset = add_file(context, path, name)
                if dataset.rows != file.rows:
                    raise InputError("", f"it has {dataset.rows:,} rows, not {file.rows:,}")
            except InputError as error:
                advice = f"Try again, or put the file at {file.path} under STEPSWEEP_DATA_DIR"
                raise InputError(field, f"could not download {name} from {file.url}: {error}. {advice}") from None
            set_name(context, stored_name, dataset)
    return dataset.model_copy(update={"name": name})


def names(context: Context) -> list[NamedDataset]:
    query = select(DatasetNameRow.name, DatasetRow.description["rows"].as_integer(), DatasetRow.hash).join(DatasetRow)
    with context.database.read() as session:
        rows = session.execute(query.where(~DatasetNameRow.name.startswith("/")).order_by(DatasetNameRow.name)).all()
    return [
        *(NamedDataset(name=name, summary=known.summary, uploaded=False) for name, known in KNOWN.items()),
        *(
            NamedDataset(name=name, summary=f"{count:,} rows, version {at[:16]}", uploaded=True)
            for name, count, at in rows
        ),
    ]


def as_version(dataset: Dataset, name: str | None) -> DatasetVersion:
    columns = [each.model_copy(update={"values": each.values[:MOST_VALUES_SHOWN]}) for each in dataset.columns]
    target = dataset.evident_target
    added = {"columns": columns, "use_as": name or dataset.reference, "target": target.name if target else None}
    return DatasetVersion.model_validate(dict(dataset) | added)
