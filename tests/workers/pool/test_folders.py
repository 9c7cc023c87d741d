import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

from stepsweep.workers.pool import environment
from stepsweep.workers.pool.folders import ray_folder, remove_abandoned


def test_only_the_folder_of_a_killed_process_is_removed(tmp_path):
    (tmp_path / "stepsweep-of-a-user").mkdir()
    with ray_folder() as folder:
        shutil.copytree(Path(folder).parent, tmp_path / "stepsweep-killed")
        remove_abandoned(tmp_path)
        remove_abandoned(Path(folder).parents[1])
        assert Path(folder).is_dir()
        assert Path(folder).parent.stat().st_mode & 0o077 == 0
    assert ([path.name for path in tmp_path.iterdir()], Path(folder).parent.exists()) == (
        ["stepsweep-of-a-user"],
        False,
    )


def test_a_long_tmpdir_leaves_room_for_rays_sockets(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ray_folder() as folder:
        assert len(f"{folder}/session_2027-01-01_00-00-00_000000_4194304/sockets/plasma_store") <= 103


def test_rays_store_fits_in_shared_memory(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4 << 30))
    assert 3 << 30 < int(environment.ray_environment(None)["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"]) < 4 << 30
