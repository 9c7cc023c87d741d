"""A user's script on a real server, with real workers."""

import json
import os
import signal

import psutil
import pytest
from processes import Server, is_alive, until

SCRIPT = """
echo "<b>secrets: $(env | grep -c -e '^STEPSWEEP_' -e '^RAY_' -e SAFEPATH)</b>"
echo val loss 2; echo val loss 1
sleep 600 & echo $$ $! >> pids
wait
"""


@pytest.mark.slow
def test_a_script_is_watched_keeps_its_worker_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "train.sh").write_text(SCRIPT)
    (pids := tmp_path / "pids").touch()
    task = {"command": "sh train.sh {lr}", "parse": {"val_loss": r"val loss (\S+)"}}
    (tmp_path / "mine.yaml").write_text(json.dumps(task))

    def family(start):
        until(lambda: len(pids.read_text().splitlines()) > start)
        return [psutil.Process(int(each)) for each in pids.read_text().splitlines()[start].split()]

    with Server(tmp_path / "home", cpus=1, plugins=tmp_path / "mine.yaml") as server:
        client, sweep_id = server.client, server.client.submit({"task": {"command": "mine"}, "lr": 1, "seeds": 1}).id
        first = family(0)
        (run,) = until(lambda: [run for run in client.runs(sweep_id, curves=True) if run.curve])
        assert run.curve["val_loss"] == [2, 1]
        assert "&lt;b&gt;secrets: 0&lt;/b&gt;" in server.http.get(f"/sweeps/{sweep_id}/runs/{run.id}").text

        # A newcomer would take the worker from a built-in model at once.
        rival = client.submit({"task": "quadratic", "optimizers": "sgd", "lr": 1}).id
        until(lambda: client.sweep(rival).waiting)
        server.http.get(f"/api/v1/sweeps/{rival}", params={"wait": 3})
        assert client.sweep(rival).state == "queued" and all(map(is_alive, first))

        os.kill(first[0].ppid(), signal.SIGKILL)
        until(lambda: not any(map(is_alive, first)))
        second = family(1)
        client.cancel(sweep_id)
        until(lambda: not any(map(is_alive, second)))
        assert client.wait(rival).state == "finished"
