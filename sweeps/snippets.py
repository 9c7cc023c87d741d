"""Each method's chosen settings as a few lines of PyTorch."""

from typing import Any

from ..optimizers import RULES
from .catalog import LIVE_MODULE
from .errors import InputError
from .plan import Method, Plan
from .planning.loops import makes_own_optimizer
from .planning.widths import is_own_loop
from .problem import Problem
from .results import MethodResult, Results
from .spec.recipe import Group, LrSchedule
from .wording import interval

_IN_TORCH = {"sgd": "SGD", "adagrad": "Adagrad", "rmsprop": "RMSprop", "adam": "Adam", "adamw": "AdamW"}
_DROP_INS = {"kate": "KATE", "adagrad": "AdaGrad", "adagrad_norm": "AdaGradNorm", "sgd_decay": "SGDDecay"}
_BETAS = ("beta1", "beta2")
_MUON = "torch.optim:Muon"


def to_pytorch(plan: Plan, results: Results) -> str:
    """One block for each method that has a step size to recommend, best first within each setting."""
    if plan.is_imported:
        raise InputError("format", "an imported sweep does not know how its optimizers were made")
    blocks = [snippet(plan, each) for ranking in results.rankings for each in ranking if each.recommended_lr]
    if not blocks:
        raise InputError("format", "no method has a step size to recommend yet")
    return "\n\n".join(blocks)


def snippet(plan: Plan, result: MethodResult) -> str:
    """It expects a `model`, and makes `optimizer` and, unless the step size is constant, `scheduler`."""
    method, lr = plan.methods[result.index], float(f"{result.recommended_lr:.3g}")
    problem = plan.problem_of(method)
    good = f"good from {interval(result.recommended_range, 2)}" if result.good_decades else "missed the shared target"
    budget = "" if is_own_loop(problem) else f", for {problem.steps:,} steps on batches of {problem.batch_size:,}"
    # An axis may have any text as a value, and must not end the comment.
    heading = " ".join(f"# {result.title}: {good}{budget}".split())
    if makes_own_optimizer(problem, method):
        return f"{heading}\nsettings = { ({'lr': lr} | result.options)!r}  # Your own code makes the optimizer.\n"
    make = _muon if method.optimizer == _MUON and budget else _optimizer
    lines = ["import torch", *make(method, dict(result.options), lr, problem)]
    lines += _scheduler(problem.lr_schedule, problem.steps, has_two=method.optimizer == _MUON)
    if getattr(problem.task, "parametrization", None) == "mup":
        lines = [
            "# Under μP each layer has its own factor on this step size, so one plain optimizer would be wrong.",
            "# docs/language-models.md has the factors.",
            f"lr = {lr!r}",
        ]
    if problem.clip_norm:
        lines.append(f"# Before each step: torch.nn.utils.clip_grad_norm_(model.parameters(), {problem.clip_norm!r})")
    imports = sorted(filter(_is_import, lines), key=lambda line: (line.startswith("from"), line))
    return "\n".join([heading, *imports, "", *(line for line in lines if not _is_import(line)), ""])


def _is_import(line: str) -> bool:
    return line.startswith(("import ", "from "))


def _optimizer(method: Method, options: dict[str, Any], lr: float, problem: Problem) -> list[str]:
    # torch's Adagrad has no `p`, and no start of its own for a group.
    is_own_adagrad = options.get("p", 2) != 2 or any(each.options.keys() & {"p", "delta"} for each in problem.groups)
    in_torch = method.optimizer in _IN_TORCH and not is_own_adagrad
    maker, lines = _maker(method, in_torch)
    by_weight = [
        name for name, value in options.items() if method.optimizer == "kate" and isinstance(value, str | list)
    ]
    for name in by_weight:
        lines += _for_each_weight(name, options.pop(name), problem)
    keywords = _keywords({"lr": lr} | (_for_torch(options) if in_torch else options))
    if not (method.packs or maker.rpartition(".")[2][0].isupper()):  # An optimizer function, which takes the model.
        return [*lines, f"optimizer = {maker}(model, {keywords})", *_groups_in_words(problem)]
    if not problem.groups:
        given = "".join(f", {name}={name}" for name in by_weight)
        return [*lines, f"optimizer = {maker}(model.parameters(), {keywords}{given})"]
    by_name = {each.match: _of_group(each, options, lr, in_torch) for each in problem.groups}
    return [*lines, *_groups(by_name, by_weight), f"optimizer = {maker}(groups, {keywords})"]


def _of_group(group: Group, options: dict[str, Any], lr: float, in_torch: bool) -> dict[str, Any]:
    own = group.options | ({"lr": float(f"{lr * group.lr_scale:.12g}")} if group.lr_scale != 1 else {})
    if in_torch and own.keys() & _BETAS:
        own = {name: options[name] for name in _BETAS} | own
    return _for_torch(own) if in_torch else own


def _groups(by_name: dict[str, dict[str, Any]], by_weight: list[str]) -> list[str]:
    return [
        "from fnmatch import fnmatchcase",
        f"by_name = {by_name!r}",
        "groups = [",
        "    {'params': [weight], **next((each for glob, each in by_name.items() if fnmatchcase(name, glob)), {})}",
        "    for name, weight in model.named_parameters()",
        "]",
        *(f"groups = [{{{name!r}: each, **group}} for each, group in zip({name}, groups)]" for name in by_weight),
    ]


def _maker(method: Method, in_torch: bool) -> tuple[str, list[str]]:
    """What to call, and its imports."""
    name = method.optimizer
    if in_torch:
        return f"torch.optim.{_IN_TORCH[name]}", []
    if name in _DROP_INS:
        return _DROP_INS[name], [f"from stepsweep.optimizers import {_DROP_INS[name]}"]
    if name in RULES:
        return f"optimizer_class(RULES[{name!r}])", ["from stepsweep.optimizers import RULES, optimizer_class"]
    module, _, attribute = name.rpartition(":")
    if module == "torch.optim":
        return f"torch.optim.{attribute}", []
    imports = [f"from {module} import {attribute.partition('.')[0]}"] * (not module.startswith(LIVE_MODULE))
    if method.packs:
        return f"optimizer_class({attribute})", [*imports, "from stepsweep.optimizers import optimizer_class"]
    return attribute, imports


def _for_torch(options: dict[str, Any]) -> dict[str, Any]:
    names = {"delta": "initial_accumulator_value"}
    renamed = {names.get(name, name): value for name, value in options.items() if name not in ("p", *_BETAS)}
    if not options.get("momentum", 1):  # Nesterov's step is then the plain one, and torch refuses it.
        renamed.pop("nesterov", None)
    return ({"betas": (options["beta1"], options["beta2"])} if "beta1" in options else {}) | renamed


def _keywords(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={tuple(each) if isinstance(each, list) else each!r}" for name, each in options.items())


def _groups_in_words(problem: Problem) -> list[str]:
    return [f"# The sweep also had this group, which is not applied here: {each.given()!r}" for each in problem.groups]


def _for_each_weight(name: str, value: Any, problem: Problem) -> list[str]:
    """KATE's `auto`, or its value for each column, as the list that the drop-in class takes."""
    has_bias = getattr(problem.task, "intercept", False)
    if isinstance(value, list):
        weights = f"model.weight.new_tensor({value[: len(value) - has_bias]!r}).expand_as(model.weight)"
        return [f"{name} = [{weights}{f', {value[-1]!r}' * has_bias}]"]
    remark = f"# {name}: auto, from all training rows before the first step"
    if name == "eta" or not problem.task.features:
        return [
            remark,
            "gradients = torch.autograd.grad(loss_function(model(inputs), targets), list(model.parameters()))",
            f"{name} = [{'torch.where(each == 0, 0, each**-2)' if name == 'eta' else 'each**2'} for each in gradients]",
        ]
    return [
        remark,
        "outputs = model(inputs)",
        "scale = (len(inputs) * torch.autograd.grad(loss_function(outputs, targets), outputs)[0]).square().mean()",
        "mean_squares = inputs.square().sum(0) / (inputs != 0).sum(0).clamp(min=1)",
        f"delta = [(scale * mean_squares).expand_as(model.weight){', scale.item()' * has_bias}]",
    ]


def _muon(method: Method, options: dict[str, Any], lr: float, problem: Problem) -> list[str]:
    for_others = {"lr": options.pop("adamw_lr", None) or lr} | {k: v for k, v in options.items() if k == "weight_decay"}
    return [
        "# Muon takes the hidden matrices: leave embeddings and the output layer to AdamW, and step both.",
        "hidden = [each for each in model.parameters() if each.ndim == 2][:-1]",
        "others = [each for each in model.parameters() if all(each is not matrix for matrix in hidden)]",
        f"optimizer = torch.optim.Muon(hidden, {_keywords({'lr': lr, 'adjust_lr_fn': 'match_rms_adamw'} | options)})",
        f"adamw = torch.optim.AdamW(others, {_keywords(for_others)})",
        *_groups_in_words(problem),
    ]


def _scheduler(schedule: LrSchedule, steps: int, has_two: bool) -> list[str]:
    warmup, falling = schedule.warmup_steps(steps), schedule.decay_steps(steps)
    if schedule.kind == "constant" and not warmup:
        return []
    done = f"max(0, step - {steps - falling}) / {max(1, falling)}" if falling < steps else f"step / {steps}"
    left = f"(1 + math.cos(math.pi * {done})) / 2" if schedule.kind == "cosine" else f"(1 - {done})"
    factor = {"constant": "1.0", "step": f"{schedule.gamma!r} ** (step // {schedule.every or -(-steps // 3)})"}.get(
        schedule.kind, f"{schedule.final!r} + {1 - schedule.final:.12g} * {left}" if schedule.final else left
    )
    if warmup:
        factor = f"(step + 1) / {warmup} if step < {warmup} else {factor}"
    return [
        *["import math"] * (schedule.kind == "cosine"),
        f"factor = lambda step: {factor}",
        "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)  # Step it after each batch.",
        *["adamw_scheduler = torch.optim.lr_scheduler.LambdaLR(adamw, factor)"] * has_two,
    ]
