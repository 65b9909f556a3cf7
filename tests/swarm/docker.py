"""The real docker client, set up as a user's shell would be."""

import shlex
import shutil
import subprocess

from tests.support.server import PATIENCE, eventually

BUSYBOX = "localhost/busybox:1"
SERVE_HOSTNAME = "hostname > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"


class Docker:
    def __init__(self, server, name, address="127.0.0.1"):
        lines = [shlex.split(line) for line in server.cli("env", name).stdout.splitlines()]
        self.env = dict(line[1].split("=", 1) for line in lines) | {"HOME": str(server.log.parent)}
        # Without it, the client would turn to the host's own Docker.
        assert self.env["DOCKER_HOST"].startswith(f"tcp://{address}:")
        self.program = shutil.which("docker", path=self.env["PATH"].split(":")[0])

    def run(self, *arguments, **env):
        return subprocess.run(
            [self.program, *arguments], env=self.env | env, capture_output=True, text=True, timeout=PATIENCE
        )

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start_service(self, name, *options, script=SERVE_HOSTNAME):
        self("service", "create", "--detach", "--name", name, *options, BUSYBOX, "sh", "-c", script)

    def nodes(self):
        lines = self("node", "ls", "--format", "{{.Hostname}} {{.Status}} {{.Availability}}").splitlines()
        return dict(line.split(" ", 1) for line in lines)

    def running(self, service):
        """The node of each running task."""
        listing = self(
            "service", "ps", service, "-f", "desired-state=running", "--format", "{{.Node}} {{.CurrentState}}"
        )
        return sorted(line.split()[0] for line in listing.splitlines() if " Running " in line)

    def wait_for(self, service, count):
        eventually(lambda: len(self.running(service)) == count, f"{count} tasks of {service}")
        return self.running(service)
