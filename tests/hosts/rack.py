"""Servers with a real systemd and a real sshd, on a network that this process has to itself."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from moorage import nodes
from moorage.client import Login
from moorage.drivers.local.runtime import linux
from moorage.drivers.local.runtime.cgroups import ROOT, Cgroup, is_unified
from moorage.nodes.standalone import programs
from moorage.util.files import locked
from tests.support import host, tools
from tests.support.server import REPOSITORY, eventually

# It has no Python, curl, ip, nft or iptables.
_PACKAGES = "systemd-sysv,dbus,openssh-server,sudo"
# They would act on the kernel or the disk that this machine shares with them, or change files by themselves.
_MASKED = ("getty.target", "timers.target", "e2scrub_reap.service", "systemd-pstore.service", "systemd-binfmt.service")


def debian(*more_packages):
    folder = tools.FOLDER / "-".join(["debian", *more_packages])
    tools.FOLDER.mkdir(exist_ok=True)
    with locked(tools.FOLDER / "debian.lock"):
        if not folder.exists():
            if not shutil.which("mmdebstrap"):
                host.skip_or_fail("this needs mmdebstrap")
            shutil.rmtree(draft := folder.with_suffix(".new"), ignore_errors=True)
            packages = ",".join([_PACKAGES, *more_packages])
            command = ["mmdebstrap", "--quiet", "--variant=apt", f"--include={packages}", "bookworm", draft]
            subprocess.run(["unshare", "--mount", *command], check=True)
            draft.rename(folder)
    return folder


def fetch_programs(minors):
    platform = nodes.Platform(architecture="amd64", glibc=())
    for engine in (nodes.StandaloneKubernetes(), nodes.StandaloneSwarm()):
        names = engine.programs(platform, is_master=True, from_makers=False)
        for minor in minors:
            programs.from_this_machine(host.binaries(), names, nodes.KUBERNETES_VERSIONS[minor], lambda *_: None)
    host.program("helm")


def ip(*arguments, check=True):
    subprocess.run(["ip", *arguments], check=check, capture_output=not check)


class Machine:
    def __init__(self, rack, number):
        self.rack, self.number, self.address = rack, number, f"10.0.0.{number}"
        self.root, self.cgroup = rack.folder / f"host{number}", rack.cgroup.child(f"host{number}")
        self.name, self._process = f"10-0-0-{number}", None
        self.root.mkdir()
        parts = [path for path in rack.debian.iterdir() if path.name != "usr"]
        subprocess.run(["cp", "--archive", *parts, self.root], check=True)
        for name in ("usr", "root/.ssh", "home/ops/.ssh"):
            (self.root / name).mkdir(parents=True, exist_ok=True)
        public = rack.key.with_suffix(".pub").read_text()
        files = {
            "root/.ssh/authorized_keys": public,
            "home/ops/.ssh/authorized_keys": public,
            "etc/sudoers.d/ops": "ops ALL=(ALL) NOPASSWD: ALL\n",
            "etc/hostname": f"{self.root.name}\n",
            "etc/hosts": f"127.0.0.1 localhost {self.root.name}\n",
            "etc/resolv.conf": "",
            "etc/machine-id": f"{number:032x}\n",
            "etc/ssh/sshd_config.d/test.conf": "HostKey /etc/ssh/key\n",
        }
        for name, text in files.items():
            (self.root / name).unlink(missing_ok=True)
            (self.root / name).write_text(text)
        for name, line in {"passwd": "ops:x:1000:1000::/home/ops:/bin/sh", "shadow": "ops:*:20000::::::"}.items():
            with (self.root / "etc" / name).open("a") as file:
                print(line, file=file)
        for unit in _MASKED:
            (self.root / "etc/systemd/system" / unit).symlink_to("/dev/null")
        self.new_host_key()

    def new_host_key(self):
        self.host_key = " ".join(new_key(self.root / "etc/ssh/key").with_suffix(".pub").read_text().split()[:2])

    @property
    def login(self):
        return Login(self.address, private_key=self.rack.key.read_text(), host_key=self.host_key)

    def power_on(self):
        self.cgroup.create()
        self.cgroup.save(record := self.root.with_suffix(".cgroup"))
        arguments = (self.root, self.rack.debian / "usr", record, str(self.number))
        self._process = subprocess.Popen([sys.executable, "-m", "tests.hosts.boot", *arguments], cwd=REPOSITORY)

    def wait_for_ssh(self):
        def answers():
            assert self._process.poll() is None, "it did not boot"
            with suppress(OSError), socket.create_connection((self.address, 22), timeout=2) as connection:
                return connection.recv(4) == b"SSH-"

        eventually(answers, f"sshd on {self.address}")
        eventually(lambda: not Path(f"/proc/{self._init()}/root/run/nologin").exists(), "logins to be allowed")

    def power_off(self):
        self.cgroup.destroy()
        if self._process:
            self._process.wait()
        ip("link", "delete", f"host{self.number}", check=False)

    @contextmanager
    def cut_off(self):
        ip("link", "set", f"host{self.number}", "nomaster")
        try:
            yield
        finally:
            ip("link", "set", f"host{self.number}", "master", "lan")

    def run(self, script, *, check=True):
        """As at its console."""
        command = ["nsenter", "--all", "--root", "--wd", f"--target={self._init()}", "sh", "-c", script]
        result = subprocess.run(
            command, env={"PATH": "/usr/sbin:/usr/bin:/opt/moorage/bin"}, capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout

    def logins(self):
        return self.run("journalctl --sync; journalctl --unit ssh --output cat").count("Accepted publickey")

    def changes(self):
        """All that differs from when it first came up."""
        now, first = self.state(), self.first_state
        return {key: (first.get(key), now.get(key)) for key in now | first if first.get(key) != now.get(key)}

    def state(self):
        """Its files, processes, mounts and network, but for the system's own logs."""
        found = {}
        for path in self.root.rglob("*"):
            name = str(path.relative_to(self.root))
            if not re.match("var/log/(journal|wtmp|lastlog)|(var/)?tmp/systemd-private-", name):
                is_file = path.is_file() and not path.is_symlink()
                found[name] = (path.lstat().st_mode, is_file and hashlib.sha256(path.read_bytes()).hexdigest())
        programs = self.run("cat /proc/[0-9]*/comm; true").split()
        return found | {
            "programs": set(programs) - {"cat", "sh", "systemd-timedat"},
            "mounts": sorted(self.run("cut -d ' ' -f 5 /proc/1/mountinfo").split()),
            "network": self.run(
                "ls /sys/class/net; cat /proc/net/route /proc/sys/net/ipv4/ip_forward; "
                "grep -F '|--' /proc/net/fib_trie | tr -d ' '"
            ),
            "units": self.run("systemctl list-units --all --no-legend 'moorage*' 'kubepods*' 'cri-*' 'docker*'"),
            "cgroups": self.run("find /sys/fs/cgroup -name 'kubepods*' -o -name 'docker*' -o -name 'moorage*'"),
            "tables": self._tables(),
        }

    def _tables(self):
        nft = host.binaries().fetch(["nft"], "1.34", lambda *_: None)["nft"]
        env = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, nft.library_folders))}
        return subprocess.check_output(
            ["nsenter", "--net", f"--target={self._init()}", nft.path, "list", "ruleset"], env=env
        )

    def _init(self):
        return Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text().split()[0]


def new_key(path, passphrase=""):
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


class Rack:
    def __init__(self, folder, minors=("1.34",), packages=()):
        host.require_root()
        self.folder, self.debian, self._numbers = folder, debian(*packages), count(10)
        fetch_programs(minors)
        folder.mkdir(parents=True, exist_ok=True)
        self.key = new_key(folder / "key")
        own = Cgroup.own().folders
        if not is_unified() and (ROOT / "unified/cgroup.procs").exists():
            own["unified"] = ROOT / "unified" / Path("/proc/self/cgroup").read_text().split("0::/")[-1].strip()
        self.cgroup = Cgroup(own).child(f"moorage-test-hosts-{os.getpid()}")

    def __enter__(self):
        """From here on this thread, and all that it starts, can reach nothing but the rack."""
        with ExitStack() as stack:
            stack.callback(os.close, outer := os.open("/proc/thread-self/ns/net", os.O_RDONLY))
            linux.unshare(linux.NEW_NET)
            stack.callback(linux.enter, outer)
            ip("link", "set", "lo", "up")
            ip("link", "add", "lan", "address", "02:00:00:00:00:01", "up", "type", "bridge")
            ip("address", "add", "10.0.0.1/24", "dev", "lan")
            stack.callback(self.cgroup.destroy)
            self.cgroup.create()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextmanager
    def machines(self, how_many):
        made = [Machine(self, next(self._numbers)) for _ in range(how_many)]
        try:
            for machine in made:
                machine.power_on()
            for machine in made:
                machine.wait_for_ssh()
                machine.run("systemctl is-system-running --wait")
                machine.first_state = machine.state()
            yield made
        finally:
            for machine in made:
                machine.power_off()
                for name in ("opt", "var/lib"):  # Its logs stay, to be looked at.
                    shutil.rmtree(machine.root / name)
