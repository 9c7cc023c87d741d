import gzip
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from specs import SMALL, outcomes
from sqlalchemy import select

from stepsweep.service.config import Config
from stepsweep.service.db import backups
from stepsweep.service.db.models import Base, SweepRow
from stepsweep.service.sweeps import views
from stepsweep.sweeps.errors import InputError

RELEASED = Path(__file__).parents[1] / "released"
KINDS = [("sqlite", "sqlite"), ("sqlite", "postgresql"), ("postgresql", "sqlite"), ("postgresql", "postgresql")]


def every_row(direct):
    with direct.context.database.read() as session:
        rows = {each.name: sorted(map(repr, session.execute(select(each)))) for each in Base.metadata.sorted_tables}
        return rows, session.scalars(select(SweepRow.id).where(SweepRow.resources.is_(None))).all()


@pytest.mark.parametrize(
    ("source", "target"), [pytest.param(*each, marks=[pytest.mark.slow] * ("postgresql" in each)) for each in KINDS]
)
def test_a_backup_restores_whole_into_either_kind_of_database(make_direct, tmp_path, request, source, target):
    def settings(name, kind):
        url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None
        return {"home": tmp_path / name, "database_url": url}

    original, there, file = make_direct(**settings("a", source)), settings("b", target), tmp_path / "backup.db"
    finished, queued = original.results(**SMALL | {"lr": [1e-300, 1, 1e308]}).id, original.submit(**SMALL)
    assert str(backups.back_up(original.context.config, file)) == "2 sweeps, 0 schedules and 1 data set"
    assert file.stat().st_mode & 0o077 == 0

    replaced = make_direct(**there)
    other = replaced.submit(**SMALL)
    with pytest.raises(InputError, match="in use"):
        backups.restore(Config(**there), file)
    assert views.sweep(replaced.context, other).state == "queued"
    replaced.context.database.close()
    _, kept = backups.restore(Config(**there), file)

    restored = make_direct(**there)
    assert every_row(restored) == every_row(original)
    assert outcomes(restored.runs_of(finished)) == outcomes(original.runs_of(finished))
    assert restored.finish(queued).methods == original.finish(queued).methods
    assert views.sweep(make_direct(database_url=f"sqlite:///{kept}").context, other).state == "queued"


def test_a_backup_made_during_writes_is_of_one_moment(direct, tmp_path):
    writing = threading.Thread(target=lambda: [direct.results(**SMALL, reuse=False) for _ in range(4)])
    writing.start()
    while writing.is_alive():
        backups.back_up(direct.context.config, tmp_path / "backup.db")
        with closing(sqlite3.connect(tmp_path / "backup.db")) as copy:
            counted = copy.execute("SELECT total(finished + diverged) FROM sweeps").fetchone()
            assert counted == copy.execute("SELECT count(*) FROM runs WHERE status != 'pending'").fetchone()


def test_an_earlier_releases_database_is_backed_up_as_it_is_and_restored(make_direct, tmp_path):
    old, content = tmp_path / "old.db", gzip.decompress((RELEASED / "0001-sqlite.gz").read_bytes())
    old.write_bytes(content)
    backups.back_up(Config(home=tmp_path, database_url=f"sqlite:///{old}"), tmp_path / "backup.db")
    assert old.read_bytes() == content
    contents, kept = backups.restore(Config(home=tmp_path / "home"), tmp_path / "backup.db")
    assert (contents.sweeps, kept) == (views.sweep_page(make_direct().context, 1, 0).total, None)


def test_a_damaged_database_can_be_replaced(make_direct, tmp_path):
    direct = make_direct()
    sweep_id = direct.submit(**SMALL)
    backups.back_up(direct.context.config, tmp_path / "backup.db")
    direct.context.database.close()
    (tmp_path / "home/stepsweep.db").write_bytes(b"rubbish" * 9000)
    with pytest.raises(InputError, match="could not be copied"):
        backups.back_up(direct.context.config, tmp_path / "backup.db")
    backups.restore(direct.context.config, tmp_path / "backup.db")
    assert views.sweep(make_direct().context, sweep_id).state == "queued"


def test_wrong_files_are_refused_and_nothing_is_touched(direct, tmp_path):
    config, database, file = direct.context.config, tmp_path / "home/stepsweep.db", tmp_path / "backup.db"
    direct.submit(**SMALL)
    backups.back_up(config, file)
    direct.context.database.close()
    (tmp_path / "cut.db").write_bytes(file.read_bytes()[:-40_000])
    (tmp_path / "empty.db").touch()
    (tmp_path / "spec.yaml").write_text("task: quadratic\n" * 99)
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = {path: path.read_bytes() for path in (database, tmp_path / "spec.yaml")}
    for command, path, message in [
        (backups.restore, "cut.db", "damaged|malformed"),
        (backups.restore, "spec.yaml", "file is not a database"),
        (backups.restore, "empty.db", "not a whole stepsweep database"),
        (backups.restore, "backup.db", "newer stepsweep"),
        (backups.restore, "missing.db", "no file"),
        (backups.restore, database, "the database itself"),
        (backups.back_up, database, "the database itself"),
        (backups.back_up, "spec.yaml", "not an earlier backup"),
        (backups.back_up, "home", "not an earlier backup"),
        (backups.back_up, "missing/backup.db", "no folder"),
    ]:
        with pytest.raises(InputError, match=message):
            command(config, tmp_path / path)
    with pytest.raises(InputError, match="no database"):
        backups.back_up(Config(home=tmp_path / "unused"), tmp_path / "other.db")
    assert before == {path: path.read_bytes() for path in before}
