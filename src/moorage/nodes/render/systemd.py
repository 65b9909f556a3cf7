"""A node's files and processes as systemd units.

A user's text stays data all the way: it is quoted for systemd, and no shell sees it as code.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from moorage.nodes.description import PROGRAMS_FOLDER, Description, Process

WORKING_FOLDER = "/var/lib/moorage"
SCRIPTS_FOLDER = "/etc/moorage/scripts"
_PATH = f"{PROGRAMS_FOLDER}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def script(name: str, *arguments: object) -> tuple[str, ...]:
    """The command that runs a script. A node gets those that its commands name."""
    return ("/bin/bash", f"{SCRIPTS_FOLDER}/{name}.sh", *map(str, arguments))


def systemd_files(node: Description) -> list[tuple[str, int, str]]:
    """The path, mode and text of every file to write on the machine, the units among them."""
    public = {f"/etc/systemd/system/{unit_name(process.name)}": _unit(process) for process in node.processes}
    named = {word for argv in (script("boot"), *(process.argv for process in node.processes)) for word in argv[1:2]}
    scripts = {f"{SCRIPTS_FOLDER}/{path.name}": path for path in sorted(Path(__file__).with_name("scripts").iterdir())}
    public |= {path: source.read_text() for path, source in scripts.items() if path in named}
    # A unit is for anyone to read, and a proxy's URL may hold a password.
    environments = {
        _environment_file(process): "".join(f"{key}={_shell_word(value)}\n" for key, value in process.env.items())
        for process in node.processes
        if process.env
    }
    return [
        (path, 0o644 if path in public or path in node.public_files else 0o600, text)
        for path, text in {**node.files, **environments, **public}.items()
    ]


def _unit(process: Process) -> str:
    needs = " ".join(["network-online.target", *map(unit_name, process.after)])
    # systemd lets a unit go on once one that it follows has failed, so the script waits for them too.
    prepare = script("boot", "prepare", process.name, " ".join(process.after), *process.stale_files)
    # SELinux lets systemd start only the system's own programs, which may then start any.
    own = ("/usr/bin/env", *process.argv) if "".join(process.argv[:1]).startswith(PROGRAMS_FOLDER) else process.argv
    commands = filter(None, (prepare, own, script("boot", "await", process.name, *(process.probe or ()))))
    ends = process.once or not process.argv
    lines = [
        "[Unit]",
        f"Description=Moorage: {process.name}",
        f"Wants={needs}",
        f"After={needs}",
        "StartLimitIntervalSec=0",
        "[Service]",
        "Type=oneshot\nRemainAfterExit=yes" if ends else "Type=simple",
        "StateDirectory=moorage",
        f"WorkingDirectory={WORKING_FOLDER}",
        f"Environment=PATH={_PATH}",
        *([f"EnvironmentFile={_environment_file(process)}"] if process.env else []),
        *(f"ExecStart{key}={_command(argv)}" for key, argv in zip(("Pre", "", "Post"), commands, strict=False)),
        "TimeoutStartSec=infinity",
        "Restart=on-failure" if ends else "Restart=always",
        "RestartSec=3",
        # A runtime's containers outlive its restart.
        "Delegate=yes\nKillMode=process",
        "LimitNOFILE=1048576",
        "TasksMax=infinity",
        *(["Nice=-10"] if process.urgent else []),
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "\n".join(lines) + "\n"


def unit_name(name: str) -> str:
    return f"moorage-{name}.service"


def _environment_file(process: Process) -> str:
    return f"/etc/moorage/{process.name}.env"


def _command(argv: Iterable[str]) -> str:
    """systemd expands $ and %, and reads C's escapes."""

    def escape(match: re.Match[str]) -> str:
        return match[0] * 2 if match[0] in "$%" else f"\\x{ord(match[0]):02x}"

    return " ".join('"' + re.sub(r'[$%"\\\x00-\x1f\x7f]', escape, word) + '"' for word in argv)


def _shell_word(text: str) -> str:
    return '"' + re.sub(r'["\\`$]', r"\\\g<0>", text) + '"'
