"""What else differs between two sweeps, and may explain a change."""

from ..errors import listing
from ..plan import Method, Plan, describe_axes


def differences(baseline: Plan, candidate: Plan, software: tuple[dict[str, str], dict[str, str]]) -> list[str]:
    old, new = _facts(baseline) | software[0], _facts(candidate) | software[1]
    parses = [{setting.problem.task.data for setting in each.settings} for each in (baseline, candidate)]
    is_read_anew = old["data"] == new["data"] and parses[0] != parses[1]
    return ["data: the same file, read anew by another version"] * is_read_anew + [
        f"{name}: {old.get(name, 'absent')} → {new.get(name, 'absent')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _facts(plan: Plan) -> dict[str, str]:
    problem = plan.settings[0].problem
    task = problem.task.model_dump(exclude={"data", "validation_data", "features", "categorical", "classes"})
    recipe = problem.model_dump(exclude={"task", "extent"})

    def of_method(method: Method) -> str:
        own = plan.problem_of(method).model_dump(exclude={"task", "extent"})
        shared = plan.settings[method.setting].problem.model_dump(exclude={"task", "extent"})
        return describe_axes(method.options | {key: own[key] for key in own if own[key] != shared[key]}) or "defaults"

    return {
        "data": listing(dict.fromkeys(name for setting in plan.settings for name in setting.data))
        or str(problem.task.data),
        "plug-in code": (plan.plugins or "none")[:12],
        "seeds": listing(map(str, plan.seeds)),
        "metric": plan.view.metric,
        **{f"task.{name}": str(value) for name, value in task.items()},
        **{name: describe_axes(value) if isinstance(value, dict) else str(value) for name, value in recipe.items()},
        **{method.title: of_method(method) for method in plan.methods},
    }
