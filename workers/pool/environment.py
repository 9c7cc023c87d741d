"""The environment that Ray's processes start in. Ray reads most of it on import, so this module imports no Ray."""

import ipaddress
import secrets
import shutil
import socket
from pathlib import Path

from ..processes import without_secrets

SHARED_MEMORY = Path("/dev/shm")
SMALLEST_STORE, LARGEST_STORE = 256 << 20, 200 * 10**9


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(socket.gethostbyname(host)).is_loopback


def ray_environment(cluster_host: str | None) -> dict[str, str]:
    """For a node of the cluster whose head is at `cluster_host`; None for a private Ray on this machine."""
    defaults = {
        "RAY_AUTH_MODE": "token",
        "RAY_ROTATION_MAX_BYTES": str(8 << 20),
        "RAY_ROTATION_BACKUP_COUNT": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    # Ray takes 30% of all memory for its store and, if shared memory has less room, puts the whole store on disk.
    if SHARED_MEMORY.is_dir() and (room := int(0.9 * shutil.disk_usage(SHARED_MEMORY).free)) >= SMALLEST_STORE:
        defaults["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"] = str(min(room, LARGEST_STORE))
    fixed = {
        # Off, this makes Ray use and listen on 127.0.0.1 alone.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if cluster_host is None or is_loopback(cluster_host) else "1",
        # On, a leftover thread would start another Ray, on its defaults.
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Tune's trials never use the idle process that Ray would start for each core.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        # Ray's ten seconds of patience, in short steps: a raylet that misses its own store would sleep a whole one.
        "RAY_raylet_client_connect_timeout_milliseconds": "20",
        "RAY_raylet_client_num_connect_attempts": "500",
        "RAY_AIR_NEW_OUTPUT": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
        # Else one trial that waits for a GPU blocks all others.
        "TUNE_MAX_PENDING_TRIALS_PG": "10000",
        "PYTHONSAFEPATH": "1",
    }
    if cluster_host is None:
        fixed |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return defaults | without_secrets() | fixed
