"""A node's systemd units as a server's user data, for Ignition or cloud-init.

Files travel packed, where a cloud's replacing of placeholders cannot find a user's text.
"""

import base64
import gzip
import json
import re
from urllib.parse import quote

from moorage.nodes.description import Description
from moorage.nodes.render.systemd import systemd_files, unit_name

_IGNITION = {"version": "3.3.0"}


def ignition(node: Description) -> str:
    """The files are packed as one, since they share much. One by one, a master's would not fit Nova's limit."""
    packed = [_file(*entry) for entry in systemd_files(node)]
    units = [{"name": unit_name(process.name), "enabled": True} for process in node.processes]
    units += [{"name": name, "mask": True} for name in node.masked]
    inner = {"ignition": _IGNITION, "storage": {"files": packed}, "systemd": {"units": units}}
    merged = {"compression": "gzip", "source": f"data:;base64,{_packed(json.dumps(inner))}"}
    return json.dumps(
        {
            "ignition": {**_IGNITION, "config": {"merge": [merged]}},
            "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": _bare_keys(node)}]},
            "storage": {"files": [_file(path, 0o600, text) for path, text in node.unpacked_files.items()]},
        }
    )


def cloud_init(node: Description) -> str:
    files = [
        {"path": path, "permissions": f"{mode:04o}", "encoding": "gz+b64", "content": _packed(text)}
        for path, mode, text in systemd_files(node)
    ]
    files += [{"path": path, "permissions": "0600", "content": text} for path, text in node.unpacked_files.items()]
    units = [unit_name(process.name) for process in node.processes]
    commands = [["systemctl", "mask", "--now", name] for name in node.masked]
    commands += [["systemctl", "daemon-reload"], ["systemctl", "enable", "--now", "--no-block", *units]]
    keys = {"ssh_authorized_keys": found} if (found := _bare_keys(node)) else {}
    return "#cloud-config\n" + json.dumps({"write_files": files, "runcmd": commands, **keys})


def _file(path: str, mode: int, text: str) -> dict[str, object]:
    return {"path": path, "mode": mode, "overwrite": True, "contents": {"source": f"data:,{quote(text, safe='@/')}"}}


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()


def _bare_keys(node: Description) -> list[str]:
    """Without the comment, which is free text."""
    return re.findall(r"\b(?:ssh|ecdsa|sk)-[a-z0-9.-]+(?:@openssh\.com)? [A-Za-z0-9+/=]+", node.authorized_key)[:1]
