import pytest
from specs import SMALL, outcomes

from stepsweep.service.dispatch import packs
from stepsweep.service.dispatch.planner import Planner
from stepsweep.service.sweeps import views
from stepsweep.workers.bounded import OverCap

SEARCH = SMALL | {"lr": [0.01, 1], "seeds": 1, "search": {"trials": 10, "space": {"weight_decay": [0, 0.1]}}}


def begin(direct, planner, sweep_id):
    planner.advance(sweep_id, packs.plan_of(direct.context, sweep_id, 0), [])


@pytest.mark.slow
def test_a_search_is_planned_apart_and_comes_out_the_same(direct):
    planner, search, small = Planner(direct.context, lambda: None), direct.submit(**SEARCH), direct.submit(**SMALL)
    begin(direct, planner, search)
    begin(direct, planner, small)
    assert (list(planner.under_way), len(direct.runs_of(small))) == ([search], 24)
    while planner.under_way.pop(search).result(120) or views.sweep(direct.context, search).state != "finished":
        while order := packs.next_order(direct.context, search, packs.plan_of(direct.context, search, 0), [], 64):
            packs.store_report(direct.context, search, direct.train(order), direct.worker)
        begin(direct, planner, search)
    assert outcomes(direct.runs_of(search)) == outcomes(direct.runs(**SEARCH, reuse=False))


def test_planning_past_its_cap_is_refused_with_the_remedy(make_direct):
    direct = make_direct(max_planning_mb=1)
    large = SEARCH | {"search": SEARCH["search"] | {"trials": 2000}}
    planner, search = Planner(direct.context, lambda: None), direct.submit(**large)
    begin(direct, planner, search)
    with pytest.raises(OverCap, match=r"more than 1 MB.*STEPSWEEP_MAX_PLANNING_MB"):
        planner.under_way[search].result(60)
    assert (list(planner.take_ended()), planner.under_way) == ([search], {})
