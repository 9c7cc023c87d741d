"""What a verdict must add, so that its ranking is not taken for more than it is."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..errors import listing
from ..results import MethodResult, Results, SettingResult
from ..wording import counted, number
from .intervals import FEWEST_SEEDS
from .method_figures import PROFILE_FACTOR
from .ties import RESOLUTION

NOTABLE_SCALE_SPREAD = 100
SELF_DECAYING = {"kate", "adagrad", "adagrad_norm", "sgd_decay", "torch.optim:Adagrad"}


class Arena(NamedTuple):
    """A setting, and its methods in order."""

    setting: SettingResult
    ranking: list[MethodResult]

    @property
    def learners(self) -> list[MethodResult]:
        return [each for each in self.ranking if each.best is not None and "no_progress" not in each.flags]


def names(methods: Iterable[MethodResult]) -> str:
    return listing(dict.fromkeys(each.name_in_setting for each in methods), 4)


def cautions(results: Results, settings: Sequence[int]) -> list[str]:
    arenas = [Arena(results.settings[index], results.rankings[index]) for index in settings]
    checks = (
        _failures,
        _mixed_data,
        _loose_target,
        _open_ends,
        _other_orders,
        _few_seeds,
        _noisy_leader,
        _column_scales,
        _constant_schedule,
        _untuned_delta,
    )
    return [sentence for check in checks if (sentence := check(results, arenas))]


def _where(arenas: list[Arena], holds: Callable[[Arena], object]) -> str | None:
    """None if it holds nowhere."""
    if not (count := sum(bool(holds(arena)) for arena in arenas)):
        return None
    if len(arenas) == 1:
        return ""
    return " in every setting" if count == len(arenas) else f" in {count:,} of the {len(arenas):,} settings"


def _failures(results: Results, arenas: list[Arena]) -> str | None:
    if not (failing := [each for arena in arenas for each in arena.ranking if each.failed]):
        return None
    total = sum(each.failed for each in failing)
    text = f"{counted(total, 'run')} of {names(failing)} failed and {'is' if total == 1 else 'are'} left out"
    if len(arenas) == 1 and (absent := [each for each in failing if not each.curve]):
        text += f", so {names(absent)} could not be ranked"
    if gaps := sorted({lr for each in failing if each.curve for lr in each.gaps}):
        text += f", leaving a gap at {listing((number(lr, 3) for lr in gaps), 4)}"
    return f"{text}."


def _mixed_data(results: Results, arenas: list[Arena]) -> str | None:
    where = _where(arenas, lambda arena: any("mixed_data" in each.flags for each in arena.ranking))
    if where is None:
        return None
    return (
        f"Do not rely on this: runs with the same seed began from different scores{where}, so the data or the model "
        "changed between them. Train the sweep again with reuse: false."
    )


def _loose_target(results: Results, arenas: list[Arena]) -> str | None:
    def is_loose(arena: Arena) -> bool:
        reference, sign = arena.setting.reference, -1 if results.as_for(arena.ranking).higher_is_better else 1
        return any(
            reference and each.target is not None and sign * each.target >= sign * reference.score
            for each in arena.learners
        )

    if (where := _where(arenas, is_loose)) is None:
        return None
    return f"A trivial model also meets the target{where}, so a good step size need not train at all."


def _open_ends(results: Results, arenas: list[Arena]) -> str | None:
    """A grid's tally already counts these as undecided."""
    rivals = [each for each in arenas[0].learners[1:] if each.may_be_wider] if len(arenas) == 1 else []
    return f"The range of {names(rivals)} may be wider than was swept." if rivals else None


def _noisy_leader(results: Results, arenas: list[Arena]) -> str | None:
    def is_unsure(arena: Arena) -> bool:
        return any(each.good_decades and (each.intervals.good_decades or [1])[0] == 0 for each in arena.learners[:1])

    if (where := _where(arenas, is_unsure)) is None:
        return None
    return f"The seeds differ so much{where} that the widest range may be luck: add seeds."


def _other_orders(results: Results, arenas: list[Arena]) -> str | None:
    """Where the order depends on the rivals, or on the tolerance."""
    name = results.allowance[0]
    by_own, by_allowance = [_own_order(arena) for arena in arenas], [_widest_nearby(results, arena) for arena in arenas]
    if len(arenas) == 1:
        clauses = [by_own[0], by_allowance[0]]
    else:
        own, nearby = (sum(map(bool, found)) for found in (by_own, by_allowance))
        clauses = [
            f"measured from each method's own best score, the order differs in {counted(own, 'setting')}" * bool(own),
            f"a somewhat different {name} changes the widest in {counted(nearby, 'setting')}" * bool(nearby),
        ]
    text = "; ".join(filter(None, clauses))
    return f"{text[0].upper()}{text[1:]}." if text else None


def _own_order(arena: Arena) -> str | None:
    """The highest-ranked method that a later one beats in `own_good_decades`."""
    found, widest_later = None, None
    for method in reversed(arena.learners):
        own, later = method.own_good_decades or 0, (widest_later and widest_later.own_good_decades) or 0
        if widest_later and later > own + RESOLUTION and method.good_decades:
            found = (
                f"measured from each method's own best score, {widest_later.name_in_setting} has a wider range than "
                f"{method.name_in_setting} ({later:.1f} decades against {own:.1f})"
            )
        if own >= later:
            widest_later = method
    return found


def _widest_nearby(results: Results, arena: Arena) -> str | None:
    name, now = results.as_for(arena.ranking).allowance
    methods = arena.learners
    if results.given_target is not None or len(methods) < 2 or not methods[0].good_decades or not now:
        return None
    distances = {each: max(each / now, now / each) for each in methods[0].tolerance_profile}
    for allowance in sorted(distances, key=distances.__getitem__):
        if distances[allowance] > PROFILE_FACTOR * 1.001:
            break
        widths = [each.tolerance_profile.get(allowance) or 0 for each in methods]
        if max(widths) > widths[0] + RESOLUTION:
            widest = methods[widths.index(max(widths))]
            return f"with {name}: {number(allowance, 2)}, the widest would be {widest.name_in_setting}"
    return None


def _few_seeds(results: Results, arenas: list[Arena]) -> str | None:
    if results.seeds < FEWEST_SEEDS and any(len(arena.learners) > 1 for arena in arenas):
        return f"With {counted(results.seeds, 'seed')}, a lead cannot be told from luck."
    return None


def _column_scales(results: Results, arenas: list[Arena]) -> str | None:
    where = _where(arenas, lambda arena: (arena.setting.scale_spread or 0) > NOTABLE_SCALE_SPREAD and arena.learners)
    if where is None:
        return None
    spread = float(f"{max(arena.setting.scale_spread or 0 for arena in arenas):.2g}")
    return (
        f"Column scales differ {'up to ' * bool(where)}{spread:,.12g}-fold{where}, which alone can decide the ranking: "
        "compare with standardize: true."
    )


def _constant_schedule(results: Results, arenas: list[Arena]) -> str | None:
    """Said unless every other optimizer also ran with a schedule that decays."""
    favoured: list[MethodResult] = []
    held_back: list[MethodResult] = []
    for methods in (arena.learners for arena in arenas):
        decayed = {each.optimizer for each in methods if each.lr_schedule != "constant"}
        decaying = [each for each in methods if each.optimizer in SELF_DECAYING]
        others = [each for each in methods if each.optimizer not in SELF_DECAYING and each.optimizer not in decayed]
        if decaying and others:
            favoured += decaying
            held_back += others
    if not favoured:
        return None
    labels, rivals = (list(dict.fromkeys(each.label for each in group)) for group in (favoured, held_back))
    return (
        f"A constant schedule favours {listing(labels, 4)}, which "
        f"{'decays by itself' if len(labels) == 1 else 'decay by themselves'}: "
        f"give {listing(rivals, 4)} lr_schedule: linear too."
    )


def _untuned_delta(results: Results, arenas: list[Arena]) -> str | None:
    def loses_untuned(arena: Arena) -> bool:
        kates = [each for each in arena.ranking if each.optimizer == "kate" and each.curve]
        deltas = {repr(each.options.get("delta")) for each in kates}
        is_tuned = len(deltas) > 1 or any(each.search and "delta" in each.search.best_options for each in kates)
        won = {contest for each in kates for contest in each.leads}
        lost = {contest for each in arena.ranking for contest in each.leads} - won
        return bool(arena.setting.is_network and kates and lost and not is_tuned)

    if (where := _where(arenas, loses_untuned)) is None:
        return None
    return (
        f"KATE is behind{where}, but its delta was not tuned, which on a network matters as much as the step size: "
        "add grid: {optimizer.delta: [1e-6, 1e-4, 1e-2, 1]}."
    )
