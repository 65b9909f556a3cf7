"""A node's systemd units as a server's user data, for Ignition or cloud-init.

Files travel packed, where a cloud's replacing of placeholders cannot find a user's text. `unpacked` files are
for such placeholders.
"""

import base64
import gzip
import json
import re
from collections.abc import Mapping
from urllib.parse import quote

from moorage.nodes.render.systemd import Boot, systemd_files


def ignition(boot: Boot, unpacked: Mapping[str, str] | None = None) -> str:
    files = [
        {
            "path": path,
            "mode": mode,
            "overwrite": True,
            "contents": {"compression": "gzip", "source": f"data:;base64,{_packed(text)}"},
        }
        for path, mode, text in systemd_files(boot)
    ]
    for path, text in (unpacked or {}).items():
        files.append({"path": path, "mode": 0o600, "contents": {"source": f"data:,{quote(text, safe='@')}"}})
    units = [{"name": name, "enabled": True} for name in boot.units]
    units += [{"name": name, "mask": True} for name in boot.masked]
    return json.dumps(
        {
            "ignition": {"version": "3.3.0"},
            "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": _bare_keys(boot)}]},
            "storage": {"files": files},
            "systemd": {"units": units},
        }
    )


def cloud_init(boot: Boot, unpacked: Mapping[str, str] | None = None) -> str:
    files = [
        {"path": path, "permissions": f"{mode:04o}", "encoding": "gz+b64", "content": _packed(text)}
        for path, mode, text in systemd_files(boot)
    ]
    files += [{"path": path, "permissions": "0600", "content": text} for path, text in (unpacked or {}).items()]
    commands = [["systemctl", "mask", "--now", name] for name in boot.masked]
    commands += [["systemctl", "daemon-reload"], ["systemctl", "enable", "--now", "--no-block", *boot.units]]
    keys = {"ssh_authorized_keys": found} if (found := _bare_keys(boot)) else {}
    return "#cloud-config\n" + json.dumps({"write_files": files, "runcmd": commands, **keys})


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()


def _bare_keys(boot: Boot) -> list[str]:
    """Without the comment, which is free text."""
    return re.findall(r"\b(?:ssh|ecdsa|sk)-[a-z0-9.-]+(?:@openssh\.com)? [A-Za-z0-9+/=]+", boot.authorized_key)[:1]
