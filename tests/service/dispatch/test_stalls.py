"""The dispatcher's judgement, on a clock that the test sets. tests/system/test_hangs.py has real workers."""

import time
from dataclasses import replace

import pytest
from specs import SMALL, outcomes

from stepsweep.service.config import Config
from stepsweep.service.dispatch.assigning import PLAIN, Assigner, Assignment, Queue
from stepsweep.service.dispatch.sharing import Demand
from stepsweep.service.dispatch.stalls import Stall, StallWatch, store_stall
from stepsweep.service.dispatch.waiting import status_of
from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.protocol import Node, WorkerReady
from stepsweep.workers.pool.mailbox import Pulse

CONFIG = Config(silence_seconds=60, stall_seconds=1800)


class ListeningPool:
    silent_seconds = 0

    def __init__(self, **silences):
        self.pulse, self.killed, self.looked_at = Pulse(silences), [], []
        self.kill_if_stopped = self.looked_at.append

    def kill(self, name):
        self.killed.append(name)
        self.pulse = Pulse({other: seconds for other, seconds in self.pulse.silences.items() if other != name})

    def want(self, now, with_room):
        self.with_room = with_room


def demand(sweep, priority=0, packs=5):
    return Demand(sweep, sweep, priority, PLAIN, packs, 0.0)


def queue_of(*demands, unended=True, unplanned=()):
    return Queue({each.sweep: each for each in demands}, list(unplanned), lambda sweep: unended)


def busy_with(sweep, **silences):
    """A node whose workers all train the sweep."""
    assigner = Assigner(ListeningPool(**silences), CONFIG, make_order=None)
    assigner.nodes = [Node("n", "", len(silences), 0)]
    for at, name in enumerate(silences):
        assigner.assignments[name] = Assignment(WorkerReady(name, PLAIN, "n", at, {}, ""), sweep, [at], is_busy=True)
    return assigner


def watched(assigner, queue, limits=None):
    """The stalls of a minute."""
    watch, stalls = StallWatch(CONFIG), []
    for second in range(60):
        assigner.give_orders(queue)
        stalls += watch.replace_stalled(assigner, queue, limits or {}, time.monotonic() + second)
    return stalls


def test_a_slow_worker_is_left_alone_until_its_sweeps_limit():
    assigner, queue = busy_with("s", slow=1700, hung=1900), queue_of(demand("s"), demand("equal"))
    assert watched(assigner, queue, {"s": 7200}) == []
    assert len(assigner.pool.looked_at) == 2
    (stall,) = watched(assigner, queue)
    assert (assigner.pool.killed, stall.is_past_limit) == (["hung"], True)
    assert "no progress for 32 min" in stall.cause and "stall_seconds" in stall.cause


@pytest.mark.parametrize(
    ("queue", "killed", "cause"),
    [
        (queue_of(), ["a", "b"], "paused"),
        (queue_of(demand("s"), demand("urgent", priority=100)), ["a", "b"], "higher priority"),
        (queue_of(demand("s"), demand("urgent", priority=100, packs=1)), ["a"], "higher priority"),
        (queue_of(demand("s"), demand("lower", priority=-1)), [], ""),
        (replace(queue_of(), is_stopping=True), [], ""),
    ],
)
def test_a_long_silent_worker_makes_way_when_it_is_needed(queue, killed, cause):
    assigner = busy_with("s", a=100, b=100, only_a_slow_step=30)
    stalls = watched(assigner, queue)
    assert assigner.pool.killed == killed
    assert [(cause in each.cause, each.is_past_limit) for each in stalls] == [(True, False)] * len(killed)


def test_the_worker_of_a_cancelled_sweep_is_not_waited_for():
    assigner = busy_with("s", a=2)
    assert (watched(assigner, queue_of(unended=False)), assigner.pool.killed) == ([], ["a"])


def test_silence_is_shown_as_the_reason():
    assigner, queue = busy_with("s", a=200, b=300), queue_of(demand("s"), demand("next"))
    status = status_of(assigner, queue, {"s": 1800}, ["search"], "")
    assert [worker.silent_seconds for worker in status.workers] == [200, 300]
    assert "no progress for 5 min; after 30 min" in status.waiting["s"]
    assert "have lasted 3 min" in status.waiting["next"]
    assert "being planned" in status.waiting["search"]
    assigner.pool.silent_seconds = 20
    assert set(status_of(assigner, queue, {}, [], "").waiting.values()) == {"Ray has not answered for 20 s"}


def test_a_cluster_without_nodes_is_asked_for_a_first():
    assigner = busy_with("none")
    assigner.nodes = []
    assigner.give_orders(queue_of(unplanned=["network"]))
    assert assigner.pool.with_room == {PLAIN: 1}
    assigner.give_orders(queue_of())
    assert assigner.pool.with_room == {}


def test_only_the_pack_that_keeps_hanging_fails_and_it_can_be_retried(direct):
    def stall(is_past_limit=True):
        ids = [pack.id for pack in direct.next_order(sweep_id).packs]
        store_stall(direct.context, Stall(Assignment(direct.worker, sweep_id, ids), "it hung.", is_past_limit))
        return len(ids)

    sweep_id = direct.submit(**SMALL)
    assert [stall(is_past_limit=False), stall(is_past_limit=False), stall(), stall(), stall()] == [6, 6, 6, 1, 1]
    direct.finish(sweep_id)
    assert views.sweep(direct.context, sweep_id).progress.failed == 4
    assert {run.error for run in direct.runs_of(sweep_id)} == {None, "Its worker was replaced 3 times: it hung."}
    actions.act(direct.context, sweep_id, "retry", "me")
    assert outcomes(direct.runs_of(direct.finish(sweep_id).id)) == outcomes(direct.runs(**SMALL, reuse=False))


@pytest.mark.parametrize(("priority", "action"), [(0, "continue"), (1, "suspend")])
def test_what_cannot_be_checkpointed_makes_way_only_for_a_higher_priority(priority, action):
    assigner, sent = busy_with("script", a=0), []
    assigner.pool.send = lambda worker, order: sent.append(order.action)
    assigner.assignments["a"].is_busy = assigner.assignments["a"].is_resumable = False
    assigner.give_orders(queue_of(replace(demand("script"), served=3600), demand("other", priority)))
    assert sent == [action]
