import os
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from moorage.cli.options import Format, Output
from moorage.cli.output import print_json, print_table
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.drivers.contract import Finding
from moorage.model.errors import MoorageError
from moorage.server import listener, rescue
from moorage.server.home import Home
from moorage.server.wiring import load_drivers


def doctor(
    cloud: Annotated[bool, typer.Option("--cloud", help="Also say what the drivers' clouds lack.")] = False,
    output: Output = Format.TABLE,
) -> None:
    settings = settings_file.load()
    findings = _server_findings(settings)
    for driver in load_drivers(settings).enabled.values():
        findings += driver.diagnose()
        # Two drivers may share a cloud.
        findings += [item for item in (driver.diagnose_cloud() if cloud else ()) if item not in findings]
    if output is Format.JSON:
        print_json([asdict(finding) for finding in findings])
    else:
        print_table([[finding.level, finding.subject, finding.detail] for finding in findings])
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)


def _server_findings(settings: Settings) -> list[Finding]:
    findings = []
    for subject, folder in (("home", settings.home), ("cache", settings.cache)):
        nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            findings.append(Finding(subject, "ok", str(folder)))
        else:
            # A cache that already holds the programs may well be read-only.
            level: Literal["problem", "warning"] = "problem" if subject == "home" else "warning"
            findings.append(Finding(subject, level, f"cannot write to {folder}; set MOORAGE_{subject.upper()}"))
    if findings[0].level == "ok":
        findings.append(Finding.of("storage", lambda: rescue.check_storage(settings)))
    try:
        if server := Home(settings.home).running_server():
            return [*findings, Finding("server", "ok", f"process {server.pid}, at {server.url}")]
        listener.listen(settings.host, settings.port).close()
    except (MoorageError, OSError) as error:
        return [*findings, Finding("server", "problem", str(error))]
    return [*findings, Finding("server", "ok", f"not running; port {settings.port} is free")]
