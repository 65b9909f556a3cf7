import re

import pytest

from moorage.nodes.kubernetes import addons


@pytest.mark.parametrize("program", [None, "/opt/coredns"])
def test_a_leaving_dns_pod_fails_its_probe_well_before_it_stops(program):
    """Otherwise a query that reuses a source port is sent to it, and refused."""
    objects = addons.dns(masters=1, forward=False, image="dns", api=("10.0.0.1", 6443), program=program)
    by_kind = {item["kind"]: item for item in objects}
    probe = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]
    serves_on = int(re.search(r"lameduck (\d+)s", by_kind["ConfigMap"]["data"]["Corefile"])[1])
    assert probe["periodSeconds"] * probe["failureThreshold"] + 2 <= serves_on
