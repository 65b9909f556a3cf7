"""A real PostgreSQL on loopback, from the host's own programs."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.host import skip_or_fail
from tests.support.server import free_port

PASSWORD = "a-password-of-the-database"
_NOBODY = 65534


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()

    def run(self, program, *arguments):
        """It refuses to run as root."""
        prefix = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"] * (os.geteuid() == 0)
        command = [*prefix, self._programs / program, *arguments]
        result = subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c max_connections=200"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would: it must recover from its log."""
        self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def url(self, name):
        return f"postgresql://moorage:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, url, statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def dump(self, url):
        lines = self.run("pg_dump", url).splitlines(keepends=True)
        return b"".join(line for line in lines if not line.startswith((b"\\restrict", b"\\unrestrict")))


@contextmanager
def running():
    found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
    if not any(found):
        skip_or_fail("this needs PostgreSQL's programs; on Debian, the package postgresql")
    with tempfile.TemporaryDirectory(prefix="moorage-postgres-") as folder:
        if os.geteuid() == 0:
            os.chown(folder, _NOBODY, _NOBODY)
        postgres = Postgres(Path(next(filter(None, found))).resolve().parent, Path(folder))
        postgres.run("initdb", "-D", "data", "-U", "moorage", "-A", "trust", "-E", "UTF8", "--no-sync")
        postgres.start()
        try:
            yield postgres
        finally:
            if (Path(folder) / "data/postmaster.pid").exists():
                postgres.stop()
