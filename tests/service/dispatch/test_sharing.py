from hypothesis import given
from hypothesis import strategies as st

from stepsweep.service.dispatch import sharing
from stepsweep.service.dispatch.sharing import Demand, Placed, Tally, allocate, most_deserving
from stepsweep.sweeps.protocol import Node, WorkerKind
from stepsweep.sweeps.spec.sweep import Resources

CPU, GPU, HALF, WIDE = (WorkerKind(Resources(**each)) for each in ({}, {"gpu": 1}, {"gpu": 0.5}, {"cpu": 4}))


def demand(sweep, kind=CPU, owner="a", priority=0, packs=100, served=0.0):
    return Demand(sweep, owner, priority, kind, packs, served)


def test_people_share_equally_however_many_sweeps_they_have():
    demands, tally = [*(demand(f"a{n}") for n in range(9)), demand("b", owner="b")], Tally()
    for _ in range(8):
        tally.add(most_deserving(demands, tally, None), packs=1)
    assert tally.by_owner == {"a": 4, "b": 4}


def test_a_long_pack_keeps_its_worker_for_a_turn_but_not_against_priority():
    long = demand("long", served=20)
    assert most_deserving([long, demand("other")], Tally(), long) is long
    assert most_deserving([long, demand("other", served=-20)], Tally(), long).sweep == "other"
    assert most_deserving([long, demand("urgent", priority=1, served=999)], Tally(), long).sweep == "urgent"


def test_cpu_workers_make_room_on_the_gpu_node_only():
    nodes = [Node("plain", "", 2, 0), Node("gpu", "", 2, 1)]
    workers = [Placed(f"{node.id}{n}", CPU, node.id) for node in nodes for n in range(2)]
    wanted, surplus = allocate(nodes, [demand("c"), demand("g", GPU)], workers)
    assert (wanted, surplus) == ({CPU: 3, GPU: 1}, {"gpu1"})


def test_shares_of_a_gpu_and_kinds_that_fit_nowhere():
    assert allocate([Node("n", "", 3, 1)], [demand("w", WIDE, priority=9), demand("h", HALF)], []).wanted == {HALF: 2}


@given(
    st.lists(st.tuples(st.integers(1, 8), st.integers(0, 2)), max_size=4),
    st.lists(st.tuples(st.sampled_from([CPU, GPU, HALF, WIDE]), st.integers(-1, 1), st.integers(1, 9)), max_size=5),
)
def test_never_more_than_there_is_and_never_idle_cpus(sizes, asks):
    nodes = [Node(str(at), "", *size) for at, size in enumerate(sizes)]
    demands = [demand(str(at), kind, priority=priority, packs=packs) for at, (kind, priority, packs) in enumerate(asks)]
    wanted = allocate(nodes, demands, []).wanted
    used = {
        part: sum(getattr(kind.resources, part) * count for kind, count in wanted.items()) for part in ("cpu", "gpu")
    }
    assert all(used[part] <= sum(getattr(node, part) for node in nodes) for part in used)
    assert wanted[CPU] == sum(each.packs for each in demands if each.kind == CPU) or used["cpu"] == sum(
        node.cpu for node in nodes
    )


@given(st.integers(1, 4), st.sampled_from([0.25, 0.3, 0.4, 0.6, 1]))
def test_a_share_lies_within_one_gpu(gpus, share):
    kind = WorkerKind(Resources(gpu=share))
    assert allocate([Node("n", "", 64, gpus)], [demand("s", kind)], []).wanted == {kind: gpus * int(1 / share)}


def test_a_whole_gpu_is_not_made_of_leftovers():
    most = WorkerKind(Resources(gpu=0.6))
    asks = [demand("most", most, priority=1, packs=3), demand("whole", GPU), demand("half", HALF, priority=-1)]
    assert allocate([Node("n", "", 64, 3)], asks, []).wanted == {most: 3}


def test_allocating_looks_at_each_place_once_and_only_after_a_change(monkeypatch):
    looks, take = [], sharing._Room.take
    monkeypatch.setattr(sharing._Room, "take", lambda room, resources: looks.append(1) or take(room, resources))
    nodes = [Node(str(at), "", 8, 0) for at in range(128)]
    workers = [Placed(f"{node.id}-{at}", CPU, node.id) for node in nodes for at in range(4)]
    assert allocate(nodes, [demand("a", packs=9000), demand("b", packs=9000)], workers).wanted == {CPU: 1024}
    assert len(looks) <= 1024 + 2 * len(nodes)
    looks.clear()
    assert allocate(nodes, [demand("a", packs=8000, served=9), demand("b", packs=7000)], workers).wanted == {CPU: 1024}
    assert not looks
