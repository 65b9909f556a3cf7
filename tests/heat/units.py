"""Reads the systemd units of a server's user data, as far as our own use systemd."""

import re
from collections import defaultdict

_FOLDER = "/etc/systemd/system/moorage-"


def read(files):
    """By a unit's short name, each setting's value; for a command, its words."""
    units = {}
    for path, text in files.items():
        if path.startswith(_FOLDER):
            unit = units[path.removeprefix(_FOLDER).removesuffix(".service")] = defaultdict(str)
            for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE):
                unit[key] = _words(value) if key.startswith("Exec") else value
            variables = re.findall(r'^(\w+)="(.*)"$', files.get(unit["EnvironmentFile"], ""), re.MULTILINE)
            unit["env"] = dict([unit["Environment"].split("=")]) | {k: re.sub(r"\\(.)", r"\1", v) for k, v in variables}
    return units


def flags(unit):
    return dict(word[2:].split("=", 1) for word in unit["ExecStart"] if word.startswith("--") and "=" in word)


def _words(line):
    def plain(match):
        return chr(int(match[0][2:], 16)) if match[0][0] == "\\" else match[0][0]

    return [re.sub(r"\$\$|%%|\\x[0-9a-f]{2}", plain, word) for word in re.findall(r'"([^"]*)"', line)]
