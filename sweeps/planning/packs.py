"""Groups runs into packs, by the plan and the kind of device alone, and gives each run its content key."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..models import definition_of
from ..plan import Method, Plan
from ..problem import Options, Recipe
from ..protocol import Run
from .widths import Device, pack_width


def options_of(plan: Plan, run: Run) -> Options:
    return plan.methods[run.method].options | (run.tuned or {})


def into_packs(plan: Plan, runs: Sequence[Run], device: Device) -> Iterator[list[Run]]:
    alike: defaultdict[tuple[Any, ...], list[Run]] = defaultdict(list)
    recipes = [method.recipe and method.recipe.model_dump_json() for method in plan.methods]
    for run in runs:
        method = plan.methods[run.method]
        # Switches and zeros are compiled in, so only other numbers may differ within a pack.
        shape = [
            (name, (isinstance(value, float) and value != 0) or repr(value))
            for name, value in options_of(plan, run).items()
        ]
        alike[method.setting, run.seed, method.optimizer, recipes[run.method], *shape].append(run)
    # By problem, so that workers load its data once, then by seed, so that partial results soon show every method.
    for _, group in sorted(alike.items(), key=lambda item: item[0][:2]):
        method = plan.methods[group[0].method]
        width = pack_width(plan.problem_of(method), method.packs, device, len(group))
        yield from (group[start : start + width] for start in range(0, len(group), width))


def content_keys(plan: Plan, runs: Sequence[Run], device: Device) -> list[str | None]:
    """Equal for runs that the same software would train alike. None for plug-ins, whose imports cannot be seen."""
    for_gpus_only = set() if device == "cuda" else {"gpu_precision", "compiles"}
    problems = [
        setting.problem.model_dump_json(exclude=for_gpus_only | {*Recipe.model_fields}) for setting in plan.settings
    ]

    def stem_of(method: Method) -> str | None:
        problem = plan.problem_of(method)
        if is_plugin(method.optimizer) or not definition_of(problem.task.model).is_repeatable(problem.task):
            return None
        recipe, options = (
            problem.model_dump_json(include={*Recipe.model_fields}),
            json.dumps(method.options, sort_keys=True),
        )
        return _digest(problems[method.setting], recipe, device, method.optimizer, options)

    stems = list(map(stem_of, plan.methods))
    return [
        stem and _digest(stem, repr(run.lr), str(run.seed), json.dumps(run.tuned, sort_keys=True) if run.tuned else "")
        for run in runs
        for stem in [stems[run.method]]
    ]


def is_plugin(reference: str) -> bool:
    return ":" in reference and not reference.startswith("torch.optim:")


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
