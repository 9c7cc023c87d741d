"""Each way in which a runner can train a network."""

from dataclasses import replace

import pytest

from stepsweep.service.dispatch.packs import store_report
from stepsweep.sweeps.protocol import Order
from stepsweep.workers.runner import Runner

ON_GPU = pytest.param("graphs", marks=pytest.mark.gpu)
IN_LANES = ["traces", ON_GPU]
EVERY_WAY = ["eager", *IN_LANES]


def device_of(way):
    return "cuda" if way == "graphs" else "cpu"


def runner_for(way):
    return Runner(device_of(way), as_on_gpu=way == "traces")


def finish_with_interruptions(direct, sweep_id, at=(0.3, 0.7)):
    """Each pack is suspended at these shares of its steps, and goes on from its checkpoint."""
    while order := direct.next_order(sweep_id):
        order = replace(order, packs=order.packs[:1], slice_seconds=0)
        report = direct.train(order)
        for share in at:
            while report.holding and report.packs[0].share_done < share:
                report = direct.train(Order("continue", slice_seconds=0))
            if report.holding and (report := direct.train(Order("suspend"))).packs[0].checkpoint:
                report = direct.train(
                    replace(order, packs=[replace(order.packs[0], checkpoint=report.packs[0].checkpoint)])
                )
        if report.holding:
            report = direct.train(Order("continue", slice_seconds=600))
        store_report(direct.context, sweep_id, report, direct.worker)
    return direct.runs_of(sweep_id)
