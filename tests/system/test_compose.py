"""docker-compose.yml, checked by Compose itself, and its commands and settings run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest
from places import ROOT
from postgres import BINARIES
from processes import Process, free_port, until
from specs import SMALL

from stepsweep.service import Client

SECRETS = {"STEPSWEEP_TOKEN": "t" * 32, "POSTGRES_PASSWORD": "p" * 32, "RAY_AUTH_TOKEN": "r" * 32}

COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

pytestmark = pytest.mark.skipif(
    not shutil.which(COMPOSE[0]) or subprocess.run([*COMPOSE, "version"], capture_output=True).returncode != 0,
    reason="needs Docker Compose, though no engine",
)


def config(secrets):
    command = [*COMPOSE, "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=os.environ | secrets, capture_output=True, text=True)


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    done = config(SECRETS | {absent: ""})
    assert (done.returncode, absent in done.stderr) == (1, True)


def test_only_the_service_is_published_and_only_it_reaches_the_database():
    services = json.loads(config(SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if service.get("ports")] == ["service"]
    assert {name for name, service in services.items() if "database" in service["networks"]} == {"service", "postgres"}
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_its_commands_and_settings_make_a_working_service(tmp_path, postgres):
    # Only host names and ports change: everything runs on loopback.
    text = re.sub(
        r"(?<=[\"'@])(ray-head|postgres|0\.0\.0\.0)(?=[:'\"],?[ \d\n])(?!\": )", "127.0.0.1", config(SECRETS).stdout
    )
    port = free_port()
    for old, new in {"6379": free_port(), "8000": port, "5432": postgres.port}.items():
        text = text.replace(old, str(new))
    services = json.loads(text)["services"]
    account = services["postgres"]["environment"]
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
        connection.execute(f"CREATE USER {account['POSTGRES_USER']} PASSWORD '{account['POSTGRES_PASSWORD']}'")
        connection.execute(f"CREATE DATABASE {account['POSTGRES_USER']} OWNER {account['POSTGRES_USER']}")

    def is_healthy(name):
        _, program, *arguments = services[name]["healthcheck"]["test"]
        return (
            subprocess.run(
                [sys.executable if program == "python" else BINARIES / program, *arguments], capture_output=True
            ).returncode
            == 0
        )

    with ExitStack() as stack:
        assert (is_healthy("postgres"), is_healthy("ray-head"), is_healthy("service")) == (True, False, False)
        for name in ("ray-head", "worker", "worker", "gpu-worker", "service"):
            stack.enter_context(
                Process(tmp_path / name, *services[name]["command"][1:], **services[name]["environment"])
            )
            until(lambda name=name: is_healthy(name))
        client = Client(f"http://127.0.0.1:{port}", SECRETS["STEPSWEEP_TOKEN"])
        assert client.run(SMALL).methods[0].label == "kate"
        until(lambda: len(client.workers().nodes) == 3)
