import errno
import fcntl
import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from specs import SMALL

from stepsweep.service.db import sqlite_file
from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.errors import InputError


def sweeps_in(direct):
    with direct.context.database.engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    return {each.id for each in views.sweep_page(direct.context, 100, 0).items}


def back_up_by_hand(home, file):
    with closing(sqlite3.connect(home / "stepsweep.db")) as source, closing(sqlite3.connect(file)) as target:
        source.backup(target)


def as_a_kill_leaves_it(home):
    killed = shutil.copytree(home, home.with_name("killed"))
    assert (killed / "stepsweep.db-wal").stat().st_size
    return killed


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_backup_that_is_put_back_by_hand_is_whole(make_direct, tmp_path, ending):
    direct, home = make_direct(), tmp_path / "home"
    kept = direct.results(**SMALL).id
    back_up_by_hand(home, tmp_path / "backup.db")
    direct.results(**SMALL, reuse=False)
    if ending == "kill":
        home = as_a_kill_leaves_it(home)
    else:
        direct.context.database.close()
        assert not (home / "stepsweep.db-wal").exists()
    shutil.copyfile(tmp_path / "backup.db", home / "stepsweep.db")
    assert sweeps_in(make_direct(home=home)) == {kept}


def test_a_killed_process_s_own_log_is_kept_even_after_a_vacuum_by_hand(make_direct, tmp_path):
    direct, home = make_direct(), tmp_path / "home"
    with closing(sqlite3.connect(home / "stepsweep.db")) as connection:
        connection.executescript("VACUUM; CREATE INDEX mine ON sweeps (name); PRAGMA wal_checkpoint(TRUNCATE)")
        latest = direct.submit(**SMALL)
        assert sweeps_in(make_direct(home=as_a_kill_leaves_it(home))) == {latest}


@pytest.mark.parametrize("is_from_0_1_0", [False, True])
def test_deleting_gives_the_space_back_and_leaves_no_bytes(make_direct, tmp_path, is_from_0_1_0):
    file = tmp_path / "test.db"
    if is_from_0_1_0:
        file.write_bytes(gzip.decompress((Path(__file__).parents[1] / "released/0001-sqlite.gz").read_bytes()))
    direct = make_direct(database_url=f"sqlite:///{file}")

    def content():
        return b"".join(path.read_bytes() for path in tmp_path.glob("test.db*"))

    sweep_id = direct.submit(**SMALL | {"seeds": 1000, "optimizers": [{"name": "sgd", "label": "unpublished"}]})
    direct.context.database.give_back_space()
    before = file.stat().st_size
    direct.next_order(sweep_id)
    assert len(content()) > 1.5 * before and b"unpublished" in content()
    actions.remove(direct.context, sweep_id, "me")
    assert file.stat().st_size <= before and b"unpublished" not in content()


def test_a_network_disk_gets_a_journal_that_works_there(make_direct, tmp_path, monkeypatch):
    home, mounts = tmp_path / "my home", tmp_path / "mounts"
    local = make_direct(home=home)
    earlier = local.submit(**SMALL)
    local.context.database.close()
    mounted = str(home).replace(" ", r"\040")
    mounts.write_text(
        f"/dev/sda / ext4 rw 0 0\nfiler:/x {mounted} nfs4 rw 0 0\n/dev/sdb {mounted}/scratch xfs rw 0 0\n"
    )
    monkeypatch.setattr(sqlite_file, "MOUNTS", mounts)
    assert not any(sqlite_file.is_on_network(folder / "a.db") for folder in (tmp_path, home / "scratch"))
    direct = make_direct(home=home)
    assert direct.finish(earlier).state == "finished"
    assert not list(home.glob("*-wal")) and not list(home.glob("*-shm"))
    actions.remove(direct.context, earlier, "me")
    assert sweeps_in(direct) == set()


def test_a_disk_without_locks_is_refused_with_the_remedy(make_direct, monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(InputError, match=r"cannot lock files.*STEPSWEEP_HOME"):
        make_direct()
