import sys

import pytest

from stepsweep.sweeps.errors import InputError
from stepsweep.workers import models
from stepsweep.workers.plugins import inspection
from stepsweep.workers.plugins.importing import importer
from stepsweep.workers.plugins.inspector import Inspector
from stepsweep.workers.plugins.snapshot import Snapshot


@pytest.fixture(autouse=True)
def _as_in_a_new_worker():
    yield
    for name in importer.snapshot.modules:
        sys.modules.pop(name, None)
    importer.use(Snapshot())
    if trials := sys.modules.get("stepsweep.workers.plugins.torch_inspection"):
        trials._engine.cache_clear()
    models._in_use.clear()


@pytest.fixture
def inspects_here(monkeypatch):
    """Plug-ins are tried in this process, which saves each test the import of torch."""

    def call(inspector, field, function, *arguments):
        answer = inspection.answer(inspector.snapshot, function, arguments)
        if isinstance(answer, InputError):
            raise InputError(field, str(answer))
        return answer

    monkeypatch.setattr(Inspector, "call", call)
