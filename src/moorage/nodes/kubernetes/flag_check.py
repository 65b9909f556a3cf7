"""Asks the programs themselves whether they know a user's flags, before any node depends on it."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress

from moorage.binaries.resolver import Binaries
from moorage.model.errors import InvalidError
from moorage.nodes.settings import OPTION_LABELS, NodeSettings


def check_flags(binaries: Binaries, version: str, labels: Mapping[str, str]) -> None:
    """Only those programs that are at hand. With --help first, one reads its flags and does nothing else."""
    for name, flags in NodeSettings.of(labels).flags.items():
        if program := binaries.find(name, version):
            argv = [str(program.path), "--help", *(f"--{key}={value}" for key, value in flags.items() if key != "help")]
            with suppress(OSError, subprocess.TimeoutExpired):
                result = subprocess.run(argv, env={}, capture_output=True, text=True, errors="replace", timeout=20)
                complaints = [line for line in result.stderr.splitlines() if "rror" in line[:60] or " err=" in line]
                if result.returncode and complaints:
                    raise InvalidError(f"{name} refuses the label {OPTION_LABELS[name]}: {complaints[-1][-500:]}")
