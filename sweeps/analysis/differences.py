"""What else differs between two sweeps, and may explain a change."""

from ..errors import listing
from ..plan import Method, Plan, describe_axes, describe_value
from ..problem import Options, Problem


def differences(baseline: Plan, candidate: Plan, software: tuple[dict[str, str], dict[str, str]]) -> list[str]:
    old, new = _facts(baseline) | software[0], _facts(candidate) | software[1]
    # Plans of different models, or of different versions, hold different keys.
    tasks = _task(baseline), _task(candidate)
    for facts, task in zip((old, new), tasks, strict=True):
        facts |= {name: value for name, value in task.items() if all(name in each for each in tasks)}
    parses = [{setting.problem.task.data for setting in each.settings} for each in (baseline, candidate)]
    is_read_anew = old["data"] == new["data"] and parses[0] != parses[1]
    return ["data: the same file, read anew by another version"] * is_read_anew + [
        f"{name}: {old.get(name, 'absent')} → {new.get(name, 'absent')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _task(plan: Plan) -> dict[str, str]:
    told_elsewhere = {"data", "validation_data", "test_data", "features", "categorical", "classes"}
    task = plan.settings[0].problem.task.model_dump(exclude=told_elsewhere)
    return {f"task.{name}": describe_value(value) for name, value in task.items()}


def _recipe(problem: Problem) -> Options:
    return problem.model_dump(mode="json", exclude={"task", "extent", "compiles", "gpu_precision"})


def _facts(plan: Plan) -> dict[str, str]:
    problem = plan.settings[0].problem

    def of_method(method: Method) -> str:
        own, shared = _recipe(plan.problem_of(method)), _recipe(plan.settings[method.setting].problem)
        return describe_axes(method.options | {key: own[key] for key in own if own[key] != shared[key]}) or "defaults"

    return {
        "data": listing(dict.fromkeys(name for setting in plan.settings for name in setting.data))
        or str(problem.task.data),
        "plug-in code": (plan.plugins or "none")[:12],
        "seeds": listing(map(str, plan.seeds)),
        "metric": plan.view.metric,
        **{name: describe_value(value) for name, value in _recipe(problem).items()},
        **{method.title: of_method(method) for method in plan.methods},
    }
