"""What follows a round. It touches no database, so a helper process can work it out."""

from ...sweeps.analysis.figures import analyse
from ...sweeps.plan import Plan
from ...sweeps.planning.rounds import next_round
from ...sweeps.protocol import Run
from ...sweeps.results import Results


def decide(sweep_id: str, plan: Plan, runs: list[Run]) -> list[Run] | Results:
    """The runs of the next round or, if there are none, the results."""
    if runs and all(run.status == "failed" for run in runs):
        return analyse(sweep_id, "failed", plan, runs, plan.view)
    return next_round(plan, runs) or analyse(sweep_id, "finished", plan, runs, plan.view)
