from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from stepsweep.service.dispatch.sharing import Demand, Placed, allocate, most_deserving
from stepsweep.sweeps.protocol import Node, WorkerKind
from stepsweep.sweeps.spec.sweep import Resources

CPU, GPU, HALF, WIDE = (WorkerKind(Resources(**each)) for each in ({}, {"gpu": 1}, {"gpu": 0.5}, {"cpu": 4}))


def claim(sweep, kind=CPU, owner="a", priority=0, packs=100, served=0.0):
    return Demand(sweep, owner, priority, kind, packs, served)


def test_people_share_equally_however_many_sweeps_they_have():
    claims, working = [*(claim(f"a{n}") for n in range(9)), claim("b", owner="b")], []
    for _ in range(8):
        working.append(most_deserving(claims, working, None))
    assert Counter(each.owner for each in working) == {"a": 4, "b": 4}


def test_a_long_pack_keeps_its_worker_for_a_turn_but_not_against_priority():
    long = claim("long", served=20)
    assert most_deserving([long, claim("other")], [], long) is long
    assert most_deserving([long, claim("other", served=-20)], [], long).sweep == "other"
    assert most_deserving([long, claim("urgent", priority=1, served=999)], [], long).sweep == "urgent"


def test_cpu_workers_make_room_on_the_gpu_node_only():
    nodes = [Node("plain", "", 2, 0), Node("gpu", "", 2, 1)]
    workers = [Placed(f"{node.id}{n}", CPU, node.id) for node in nodes for n in range(2)]
    wanted, surplus = allocate(nodes, [claim("c"), claim("g", GPU)], workers)
    assert (wanted, surplus) == ({CPU: 3, GPU: 1}, {"gpu1"})


def test_shares_of_a_gpu_and_kinds_that_fit_nowhere():
    assert allocate([Node("n", "", 3, 1)], [claim("w", WIDE, priority=9), claim("h", HALF)], []).wanted == {HALF: 2}


@given(
    st.lists(st.tuples(st.integers(1, 8), st.integers(0, 2)), max_size=4),
    st.lists(st.tuples(st.sampled_from([CPU, GPU, HALF, WIDE]), st.integers(-1, 1), st.integers(1, 9)), max_size=5),
)
def test_never_more_than_there_is_and_never_idle_cpus(sizes, asks):
    nodes = [Node(str(at), "", *size) for at, size in enumerate(sizes)]
    claims = [claim(str(at), kind, priority=priority, packs=packs) for at, (kind, priority, packs) in enumerate(asks)]
    wanted = allocate(nodes, claims, []).wanted
    used = {
        part: sum(getattr(kind.resources, part) * count for kind, count in wanted.items()) for part in ("cpu", "gpu")
    }
    assert all(used[part] <= sum(getattr(node, part) for node in nodes) for part in used)
    assert wanted[CPU] == sum(each.packs for each in claims if each.kind == CPU) or used["cpu"] == sum(
        node.cpu for node in nodes
    )
