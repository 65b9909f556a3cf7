"""Writes a node's files and processes as systemd units, in Ignition's or cloud-init's format.

A user's text stays data all the way: it is quoted for systemd, reaches no shell as code, and travels in base64,
where Heat's replacing of placeholders cannot find it.
"""

import base64
import gzip
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moorage.drivers.kubernetes.description import Process

__all__ = ["Boot", "cloud_init", "ignition", "script"]

WORKING_FOLDER = "/var/lib/moorage"
PROGRAMS_FOLDER = "/opt/moorage/bin"
SCRIPTS_FOLDER = "/etc/moorage/scripts"
CLOUD_AUTHORITIES = "/etc/moorage/cloud-ca.crt"
_FROM_HEAT = "/etc/moorage/from-heat"
_PLACEHOLDERS = ("@SIGNAL_URL@", "@SIGNAL_TOKEN@", "@VOLUME_ID@")
_PATH = f"{PROGRAMS_FOLDER}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_REPORT = "report"
_SCRIPTS = Path(__file__).with_name("scripts")


@dataclass(frozen=True, kw_only=True)
class Boot:
    files: Mapping[str, str]
    processes: Sequence[Process]
    """Each comes after those that it needs."""
    masked: Sequence[str] = ()
    """The image's own units that must not run."""
    authorized_key: str = ""
    seconds: int = 1200
    """After which the node reports what it still waits for as a failure."""
    public_files: frozenset[str] = field(default_factory=frozenset)
    """Those that users other than root must read."""


def script(name: str, *arguments: object) -> tuple[str, ...]:
    """The command for one of ours. A node gets those that its commands name."""
    return ("/bin/bash", f"{SCRIPTS_FOLDER}/{name}.sh", *map(str, arguments))


def ignition(boot: Boot) -> str:
    files, units = _layout(boot)
    entries = [
        {
            "path": path,
            "mode": mode,
            "overwrite": True,
            "contents": {"compression": "gzip", "source": f"data:;base64,{data}"},
        }
        for path, mode, data in files
    ]
    entries.append({"path": _FROM_HEAT, "mode": 0o600, "contents": {"source": f"data:,{'%20'.join(_PLACEHOLDERS)}%0A"}})
    switches = [{"name": name, "enabled": True} for name in units] + [
        {"name": name, "mask": True} for name in boot.masked
    ]
    return json.dumps(
        {
            "ignition": {"version": "3.3.0"},
            "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": _bare_keys(boot)}]},
            "storage": {"files": entries},
            "systemd": {"units": switches},
        }
    )


def cloud_init(boot: Boot) -> str:
    files, units = _layout(boot)
    entries = [
        {"path": path, "permissions": f"{mode:04o}", "encoding": "gz+b64", "content": data}
        for path, mode, data in files
    ]
    entries.append({"path": _FROM_HEAT, "permissions": "0600", "content": " ".join(_PLACEHOLDERS) + "\n"})
    commands = [["systemctl", "mask", "--now", name] for name in boot.masked]
    commands += [["systemctl", "daemon-reload"], ["systemctl", "enable", "--now", "--no-block", *units]]
    keys = {"ssh_authorized_keys": found} if (found := _bare_keys(boot)) else {}
    return "#cloud-config\n" + json.dumps({"write_files": entries, "runcmd": commands, **keys})


def _layout(boot: Boot) -> tuple[list[tuple[str, int, str]], list[str]]:
    """Each file's path, mode and packed content; and the units to enable."""
    report = script("boot", "report", boot.seconds, *(process.name for process in boot.processes))
    processes = [*boot.processes, Process(name=_REPORT, argv=report)]
    public = {f"/etc/systemd/system/{_unit_name(process.name)}": _unit(process) for process in processes}
    private = dict(boot.files)
    for process in processes:
        if process.env:  # A unit is for anyone to read, and a proxy's URL may hold a password.
            private[_environment_file(process)] = "".join(
                f"{key}={_shell_word(value)}\n" for key, value in process.env.items()
            )
        for path in filter(lambda word: re.fullmatch(rf"{SCRIPTS_FOLDER}/[a-z-]+\.sh", word), process.argv[1:2]):
            public[path] = (_SCRIPTS / Path(path).name).read_text()
    files = [
        (path, 0o644 if path in public or path in boot.public_files else 0o600, _packed(text))
        for path, text in (private | public).items()
    ]
    return files, [_unit_name(process.name) for process in processes]


def _unit(process: Process) -> str:
    needs = " ".join(["network-online.target", *map(_unit_name, process.after)])
    # systemd lets a unit go on once one that it follows has failed, so the script waits for them too.
    prepare = script("boot", "prepare", process.name, " ".join(process.after), *process.stale_files)
    commands = filter(None, (prepare, process.argv, script("boot", "await", process.name, *(process.probe or ()))))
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
        *(
            f"Exec{key}={_command(argv)}"
            for key, argv in zip(("StartPre", "Start", "StartPost"), commands, strict=False)
        ),
        "TimeoutStartSec=infinity",
        "Restart=on-failure" if ends or process.name == _REPORT else "Restart=always",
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


def _unit_name(name: str) -> str:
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


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()


def _bare_keys(boot: Boot) -> list[str]:
    """Without the comment, which is free text."""
    return re.findall(r"\b(?:ssh|ecdsa|sk)-[a-z0-9.-]+(?:@openssh\.com)? [A-Za-z0-9+/=]+", boot.authorized_key)[:1]
