"""Starts a Ray node. As a program, it is what `stepsweep node` runs."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.services import canonicalize_bootstrap_address, get_node_ip_address
from ray._private.utils import get_num_cpus

from .folders import ray_folder


class _NodeWithoutDashboard(Node):
    def start_api_server(self, *args: Any, **options: Any) -> None:
        """Ray's dashboard process asks cloud metadata addresses who hosts it, even when it is switched off."""


@contextmanager
def running_node(folder: str, join: str | None = None, **parameters: Any) -> Iterator[Node]:
    """A head, or a node that joins the head at `join`. Its processes die with the calling thread."""
    ensure_token_if_auth_enabled(create_token_if_missing=False)
    address = canonicalize_bootstrap_address(join) if join else None
    parameters["node_ip_address"] = parameters.get("node_ip_address") or get_node_ip_address(address)
    if parameters.get("num_cpus") is None and hasattr(os, "sched_getaffinity"):
        # Ray heeds a container's quota, but not the cores that taskset or Slurm allows.
        parameters["num_cpus"] = max(1, min(int(get_num_cpus()), len(os.sched_getaffinity(0))))
    settings = RayParams(
        gcs_address=address,
        temp_dir=folder,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        **parameters,
    )
    node = _NodeWithoutDashboard(settings, head=join is None, shutdown_at_exit=False, spawn_reaper=True)
    try:
        yield node
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)


def connect(node: Node, folder: str) -> None:
    """Makes this process a driver on a node that it started."""
    ray.init(
        node.address,
        _temp_dir=folder,
        _node_ip_address=node.node_ip_address,
        log_to_driver=False,
        logging_level=logging.ERROR,
    )


def _run_until_stopped(parameters: dict[str, Any]) -> int:
    stop = threading.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: stop.set())
    with ray_folder() as folder, running_node(folder, **parameters) as node:
        print(f"Ray node ready. The cluster's address is {node.address}", flush=True)
        while not stop.wait(1):
            if dead := node.dead_processes():
                print(f"Ray's {dead[0][0]} process ended.", file=sys.stderr)
                return 1
        # Gracefully, so that the cluster hears of it at once.
        node.kill_all_processes(check_alive=False, allow_graceful=True)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(_run_until_stopped(json.loads(sys.argv[1])))
    except Exception as error:
        sys.exit(f"The Ray node could not start: {error}")
