import pytest

from stepsweep.service.sweeps import views
from stepsweep.workers.data.reading.files import read_table
from stepsweep.workers.data.splits import load_data


@pytest.fixture
def as_file(tmp_path):
    def as_file(content):
        """From text, bytes, or a function that writes to a binary file."""
        with (tmp_path / "data").open("wb") as file:
            content(file) if callable(content) else file.write(
                content.encode() if isinstance(content, str) else content
            )
        return tmp_path / "data"

    return as_file


@pytest.fixture
def read(as_file):
    """The readers alone."""
    return lambda content, **options: read_table(as_file(content), "data", 1 << 30, **options)


@pytest.fixture
def load(direct, as_file):
    """As far as the arrays that a model trains on."""

    def load(content, model="logistic", **task):
        path = content if hasattr(content, "is_file") else as_file(content)
        sweep_id = direct.submit(task={"model": model, "data": str(path), "validation": 0, **task}, optimizers=["sgd"])
        resolved = views.provenance(direct.context, sweep_id).plan.settings[0].problem.task
        return load_data(resolved, direct.fetch)

    return load
