"""The real judges of a boot configuration: Debian's ignition-validate and cloud-init, and systemd."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from moorage.binaries.catalog import DebianBundle
from tests.heat.agent import files_of, ignition_configs
from tests.support import host, tools


def _unpacked(package, program):
    return host.binaries().fetch_bundle(DebianBundle(package, (program,)), lambda *_: None)


def complaints(user_data):
    """Warnings count too."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "user-data")).write_text(user_data)
        if not user_data.startswith("#cloud-config"):
            program, said = _unpacked("ignition", "ignition-validate") / "usr/bin/ignition-validate", ""
            for config in ignition_configs(user_data):
                path.write_text(config)
                said += _said([program, path], {})
            return said
        # Keystone's environment has the libraries that cloud-init needs for this.
        root, python = _unpacked("cloud-init", "cloud-init"), tools.environment("keystone") / "python"
        env = tools.variables(folder, PYTHONPATH=root / "usr/lib/python3/dist-packages", PYTHONWARNINGS="ignore")
        said = _said([python, root / "usr/bin/cloud-init", "schema", "--config-file", path], env)
        return "" if said.startswith("Valid cloud-config") else said or "it gave no verdict"


def systemd_commands(user_data):
    """Each command of the units, as systemd reads it without running any."""
    if not shutil.which("systemd-analyze"):
        host.skip_or_fail("this needs systemd-analyze")
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for path, text in files_of(user_data).items():
            if path.endswith(".service"):
                paths.append(Path(folder, Path(path).name))
                paths[-1].write_text(text)
        result = subprocess.run(
            ["systemd-analyze", "verify", "--man=no", *paths],
            env=tools.variables(folder, SYSTEMD_LOG_LEVEL="debug", SYSTEMD_LOG_TARGET="console"),
            capture_output=True,
            text=True,
        )
    # Its status is of no use: it also counts the programs that only a node has.
    assert not re.findall(r"moorage-[\w-]+\.service:\d+: .*|.*ordering cycle.*", result.stderr)
    return re.findall(r"Command Line: (.*)", result.stdout)


def _said(command, env):
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    return (result.stdout + result.stderr).strip() + (f" (status {result.returncode})" if result.returncode else "")
