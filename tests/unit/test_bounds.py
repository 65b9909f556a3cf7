"""What a long-running server keeps does not grow without bound, and its background tasks do not die in silence."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from moorage.charts import deploy
from moorage.charts.manifest import ReleaseId
from moorage.charts.prometheus import ClusterMeters

LOGGER = """
import logging, pathlib, sys
from moorage.server import logs
logs.MOST_BYTES = 2000
logs.set_up("info", "text", pathlib.Path(sys.argv[1]))
for number in range(500):
    logging.getLogger("moorage").info("line %d", number)
raise SystemExit("last words")
"""


def test_the_background_servers_log_is_rotated_with_its_standard_error(tmp_path):
    log = tmp_path / "server.log"
    with log.open("a") as file:
        subprocess.run([sys.executable, "-c", LOGGER, log], stdout=file, stderr=file)
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.keys() == {"server.log", "server.log.1"}
    assert max(sizes.values()) < 2100
    assert log.read_text().endswith("line 499\nlast words\n")
    assert log.stat().st_mode & 0o777 == 0o600


def manifests_in(meters, cluster):
    families = text_string_to_metric_families(meters.text(cluster).decode())
    return {sample.labels["manifest"] for family in families for sample in family.samples}


def test_only_the_series_and_the_clusters_used_last_are_kept():
    meters = ClusterMeters(most_meters=2, most_label_sets=3)

    def apply(cluster, manifest):
        with meters.of(cluster).measuring("apply", manifest):
            pass

    for number in range(10):
        apply("a", f"m{number}")
    assert manifests_in(meters, "a") == {"m7", "m8", "m9"}
    apply("b", "x" * 10_000)
    assert manifests_in(meters, "b") == {"x" * 253}
    apply("c", "m")
    assert [manifests_in(meters, cluster) for cluster in "ac"] == [set(), {"m"}]


def test_a_fault_in_the_report_of_hooks_is_logged(monkeypatch, caplog):
    async def broken(*_):
        raise KeyError("hooks")

    monkeypatch.setattr(deploy, "_HOOK_REPORT_SECONDS", 0)
    monkeypatch.setattr(deploy.releases, "get", broken)
    work = SimpleNamespace(api=None, informers=SimpleNamespace(deleted_jobs=[]))
    chart = SimpleNamespace(release=ReleaseId("shop", "web"), timeout=60)
    asyncio.run(deploy.Deployment(work, "manifest", chart, None, deploy.Options(), deploy.Outcome())._report_hooks(1))
    assert "The hooks of shop/web are no longer watched" in caplog.text
    assert "KeyError" in caplog.text
