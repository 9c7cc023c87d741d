"""The command line. Its modules import little, so that `--help` is quick; commands import what they need."""

import atexit
import gc
import sys

import typer

from . import data, doctor, imports, operations, predictions, reports, schedules, specs, training, weights

app = typer.Typer(
    help="Measure how sensitive each optimizer is to its step size.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for module in (training, reports, predictions, weights, imports, specs, data, schedules, operations, doctor):
    app.add_typer(module.commands)


def main() -> None:
    """Exits 2 for bad input, and 1 for a failed sweep or a refusal."""
    # Imports and large rounds make millions of objects, which by default are walked again and again, and at exit.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    try:
        app(prog_name="stepsweep")
    except Exception as error:
        from sqlalchemy.exc import OperationalError

        from ...sweeps.errors import InputError
        from ..client.connection import ServiceError
        from .output import complain

        if isinstance(error, OperationalError):
            complain(f"cannot use the database: {error.orig}")
        elif isinstance(error, InputError | ServiceError | OSError):
            complain(str(error))
        else:
            raise
        sys.exit(2 if isinstance(error, InputError) else 1)
