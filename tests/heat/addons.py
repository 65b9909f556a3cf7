"""Add-ons with the real ones' names. The cloud controller's image cannot be had, so its pod only reads its Secret."""

from tests.support import manifests

_CHART = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cloud}
spec:
  selector: {matchLabels: {app: cloud}}
  template:
    metadata: {labels: {app: cloud}}
    spec: {{ merge (dict "nodeSelector" .Values.nodeSelector) .Values.pod | toJson }}
"""


def write_manifest(folder):
    # As the real chart has it.
    values = 'nodeSelector: {node-role.kubernetes.io/control-plane: ""}\n'
    chart = manifests.write_chart(folder / "cloud", templates={"templates/cloud.yaml": _CHART}, values=values)
    pod = manifests.pod_spec(
        "grep application-credential-id /etc/config/cloud.conf && sleep 3600",
        container={"volumeMounts": [{"name": "config", "mountPath": "/etc/config"}]},
        volumes=[{"name": "config", "secret": {"secretName": "cloud-config"}}],
        tolerations=[{"operator": "Exists"}],
        hostNetwork=True,
    )
    charts = (
        manifests.chart("cloud-controller", chart, namespace="kube-system", values={"pod": pod}),
        manifests.chart("flannel", folder / "never-fetched"),
    )
    (path := folder / "addons.yaml").write_text(manifests.text(*charts))
    return path
