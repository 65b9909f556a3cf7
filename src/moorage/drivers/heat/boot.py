"""A server's user data: the node, and a unit that tells Heat when it has come up."""

from dataclasses import replace
from pathlib import Path

from moorage.nodes.description import Process
from moorage.nodes.render import user_data
from moorage.nodes.render.systemd import Boot, script

__all__ = ["Boot", "cloud_init", "ignition", "script"]

CLOUD_CA = "/etc/moorage/cloud-ca.crt"
_FROM_HEAT = {"/etc/moorage/from-heat": "@SIGNAL_URL@ @SIGNAL_TOKEN@ @VOLUME_ID@\n"}


def ignition(boot: Boot) -> str:
    return user_data.ignition(_reporting(boot), _FROM_HEAT)


def cloud_init(boot: Boot) -> str:
    return user_data.cloud_init(_reporting(boot), _FROM_HEAT)


def _reporting(boot: Boot) -> Boot:
    argv = script("report", boot.seconds, *(process.name for process in boot.processes))
    processes = [*boot.processes, Process(name="report", argv=argv, once=True)]
    return replace(boot, processes=processes, scripts=[*boot.scripts, Path(__file__).with_name("scripts")])
