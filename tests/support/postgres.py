"""A real PostgreSQL for the tests, from Debian's binaries."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
from processes import free_port

BINARIES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None, key=lambda path: int(path.parent.name))


class Postgres:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="stepsweep-pg-")), free_port()
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--encoding=UTF8", "data")
        self.start()

    def run(self, program, *arguments):
        command = [BINARIES / program, *arguments]
        return subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True, text=True)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self.run("pg_ctl", "stop", "-D", "data", "--mode=immediate")

    def new_database(self):
        name, server = f"test_{secrets.token_hex(4)}", f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)
