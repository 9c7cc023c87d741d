import shutil
import signal

import pytest
from cluster import Cluster
from places import EXAMPLES
from processes import until
from specs import SMALL, lasting, outcomes

from stepsweep.sweeps.errors import InputError


@pytest.mark.slow
def test_nodes_join_and_leave_and_work_goes_where_its_resources_are(tmp_path, direct, database_url):
    shutil.copy(EXAMPLES / "my_rule.py", tmp_path / "rule.py")
    with Cluster(tmp_path) as cluster:
        cluster.start_head()
        server = cluster.serve(
            database_url=database_url, plugins=f"{tmp_path}/rule.py:lion", slice_seconds=0.2, checkpoint_seconds=0.5
        )
        client, own_rule = server.client, SMALL | {"optimizers": ["lion"]}
        plugin, on_gpu = client.submit(own_rule).id, client.submit(lasting(300, packs=3, resources={"gpu": 0.5})).id
        (tmp_path / "rule.py").unlink()
        until(lambda: "no node has 1 CPU" in (client.sweep(plugin).waiting or ""))

        plain_node = cluster.join(cpus=1)
        expected = direct.runs(**own_rule | {"optimizers": [f"{EXAMPLES}/my_rule.py:lion"]})
        assert outcomes(client.runs(client.wait(plugin).id, curves=True)) == outcomes(expected)
        assert "no node has 1 CPU and 0.5 GPU" in client.sweep(on_gpu).waiting

        spec = lasting(5, packs=1)
        long = client.submit(spec).id
        until(lambda: list((server.home / "checkpoints").glob(f"{long}/[0-9]*")))
        plain_node.stop(signal.SIGKILL)
        cluster.join(cpus=3, gpus=1)
        until(lambda: len(server.busy_workers(on_gpu)) == 2)
        (gpu_node,) = [node for node in client.workers().nodes if node.gpu]
        assert {(worker.node, worker.resources) for worker in server.busy_workers(on_gpu)} == {
            (gpu_node.id, "1 CPU and 0.5 GPU")
        }
        client.cancel(on_gpu)
        assert outcomes(client.runs(client.wait(long).id, curves=True)) == outcomes(direct.runs(**spec))

        # The GPU is only declared, so a network that is sent there must not train on a CPU instead.
        network = {
            "task": {"model": "mlp", "data": "digits"},
            "optimizers": "sgd",
            "lr": 0.01,
            "seeds": 1,
            "steps": 10**7,
        }
        assert "torch cannot use this worker's GPU" in client.wait(client.submit(network).id).error


ONLY_ON_THE_NODE = """
import os

def task():
    raise RuntimeError(f"tried by {os.environ['TEST_MARK']}")
"""


@pytest.mark.slow
def test_a_plug_in_is_tried_on_a_node_of_the_kind_that_will_train_it(tmp_path):
    (tmp_path / "mine.py").write_text(ONLY_ON_THE_NODE)
    with Cluster(tmp_path) as cluster:
        cluster.start_head()
        node, server = cluster.join(gpus=1), cluster.serve(plugins=f"{tmp_path}/mine.py:task")
        until(lambda: server.client.workers().nodes)
        for resources, mark in [(None, node.mark), ({"gpu": 0}, server.mark)]:
            with pytest.raises(InputError, match=f"tried by {mark}"):
                server.client.check({"task": "task", "optimizers": ["sgd"], "resources": resources})
