"""An earlier release, installed from git into an environment of its own."""

import os
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

from tests.support import host, tools
from tests.support.server import MOORAGE, REPOSITORY, Server

COMMIT = "191dd51"


class Release:
    def __init__(self):
        git = ["git", "-C", REPOSITORY]
        if subprocess.run([*git, "cat-file", "-e", f"{COMMIT}^{{commit}}"], capture_output=True).returncode:
            host.skip_or_fail(f"git's history lacks the release {COMMIT}; in a shallow clone: git fetch --unshallow")

        def install(folder):
            (source := folder / "source").mkdir()
            archive = subprocess.check_output([*git, "archive", COMMIT])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            tools.install(folder, "--constraint", source / "requirements.txt", f"{source}[openstack,postgres]")

        folder = tools.made_once(f"moorage-{COMMIT}", COMMIT, install)
        self.source, self.python, self.program = folder / "source", folder / "bin/python", folder / "bin/moorage"

    def fake_driver(self):
        """The release's own stand-in driver, with its helpers for tests."""
        return SimpleNamespace(**runpy.run_path(self.source / "tests/support/fake_driver.py"))

    def server(self, folder, **settings):
        server = Server(folder, **settings)
        server.program = self.program
        server.env["PYTHONPATH"] = os.pathsep.join([str(self.source), str(Path(__file__).with_name("site"))])
        return server

    def upgrade(self, server):
        """From its next start the server runs today's code, with the release's stand-in driver unchanged."""
        server.program = MOORAGE
        server.env["PYTHONPATH"] = os.pathsep.join([str(self.source), str(self.source / "tests/support/site")])
        return server
