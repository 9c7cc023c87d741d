"""Where the tests find the repository and real data."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
# Read at import: the fixtures then clear every STEPSWEEP_ variable.
DATA = Path(os.environ["STEPSWEEP_DATA_DIR"]).absolute() if os.environ.get("STEPSWEEP_DATA_DIR") else None

needs_data = pytest.mark.skipif(DATA is None, reason="set STEPSWEEP_DATA_DIR to a folder with the real data sets")
