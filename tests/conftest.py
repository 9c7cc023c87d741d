import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from places import DATA

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("TESTS_MAY_NOT_SKIP") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may be skipped here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_own_service(tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("STEPSWEEP_")]:
        del os.environ[name]
    os.environ["STEPSWEEP_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def _same_working_folder(monkeypatch):
    """A plug-in that is trained in this process moves it to the plug-in's folder."""
    monkeypatch.chdir(".")


@pytest.fixture(scope="session")
def postgres():
    from postgres import BINARIES, Postgres

    if BINARIES is None:
        pytest.skip("needs Debian's postgresql package")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    return f"sqlite:///{tmp_path}/test.db" if is_sqlite else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def make_direct(tmp_path):
    """A service without Ray: its real planning, storage and engine, driven from the test."""
    from benchmarks.direct import Direct
    from stepsweep.service.config import Config
    from stepsweep.service.context import Context

    made = []

    def make(is_private=True, **options):
        config = Config(**{"home": tmp_path / "home", "data_dir": DATA, **options})
        made.append(Direct(Context(config, is_private)))
        return made[-1]

    yield make
    for each in made:
        each.context.database.engine.dispose()


@pytest.fixture
def direct(make_direct):
    return make_direct()


@pytest.fixture(autouse=True)
def _as_in_a_new_worker():
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)  # Hypothesis draws no floats without denormals.
    if "stepsweep.workers.plugins.importing" not in sys.modules:
        return
    from stepsweep.workers import models
    from stepsweep.workers.plugins.importing import importer
    from stepsweep.workers.plugins.snapshot import Snapshot

    for name in importer.snapshot.modules:
        sys.modules.pop(name, None)
    importer.use(Snapshot())
    if trials := sys.modules.get("stepsweep.workers.plugins.torch_inspection"):
        trials._engine.cache_clear()
    models._in_use.clear()


@pytest.fixture
def inspects_here(monkeypatch):
    """Plug-ins are tried in this process, which saves each test the import of torch."""
    from stepsweep.sweeps.errors import InputError
    from stepsweep.workers.plugins import inspection
    from stepsweep.workers.plugins.inspector import Inspector

    def call(inspector, field, function, *arguments):
        answer = inspection.answer(inspector.snapshot, function, arguments)
        if isinstance(answer, InputError):
            raise InputError(field, str(answer))
        return answer

    monkeypatch.setattr(Inspector, "call", call)
