"""Writes the page of labels to the path that it is given. `make docs` runs it, and a test holds the page to it."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from moorage.binaries.resolver import Binaries
from moorage.drivers.contract import DriverContext
from moorage.drivers.registry import Registry
from moorage.model.errors import InvalidError
from moorage.model.template import TemplateSpec
from moorage.services import label_warnings
from moorage.util import origin

DRIVERS = ("local", "hosts", "heat", "cluster_api")
# The Heat driver's are from Magnum's user guide, of 16.0.0 and of July 2026. The others are from the drivers' source.
MAGNUMS = {
    "Heat": """
        admission_control_list auto_healing_controller auto_healing_enabled auto_scaling_enabled autoscaler_tag
        availability_zone boot_volume_size boot_volume_type calico_ipv4pool calico_ipv4pool_ipip calico_tag
        cert_manager_api cgroup_driver cinder_csi_enabled cinder_csi_plugin_tag cloud_provider_enabled
        cloud_provider_tag cluster_basic_auth_secret cluster_root_domain_name container_infra_prefix container_runtime
        containerd_tarball_sha256 containerd_tarball_url containerd_version coredns_tag csi_attacher_tag
        csi_node_driver_registrar_tag csi_provisioner_tag csi_resizer_tag csi_snapshotter_tag docker_volume_type
        draino_tag etcd_tag etcd_volume_size etcd_volume_type fixed_subnet_cidr flannel_backend flannel_cni_tag
        flannel_network_cidr flannel_network_subnetlen flannel_tag grafana_admin_passwd heapster_enabled
        heat_container_agent_tag helm_client_sha256 helm_client_tag helm_client_url hyperkube_prefix
        influx_grafana_dashboard_enabled ingress_controller ingress_controller_role k8s_keystone_auth_tag
        keystone_auth_enabled kube_dashboard_enabled kube_dashboard_version kube_tag kubeapi_options
        kubecontroller_options kubelet_options kubeproxy_options kubescheduler_options magnum_auto_healer_tag
        master_lb_allowed_cidrs master_lb_floating_ip_enabled max_node_count metrics_scraper_tag
        metrics_server_chart_tag metrics_server_enabled min_node_count monitoring_enabled monitoring_ingress_enabled
        monitoring_interval_seconds monitoring_retention_days monitoring_retention_size monitoring_storage_class_name
        nginx_ingress_controller_chart_tag nginx_ingress_controller_tag node_problem_detector_tag npd_enabled
        octavia_ingress_controller_tag octavia_lb_algorithm octavia_lb_healthcheck octavia_provider
        prometheus_adapter_chart_tag prometheus_adapter_configmap prometheus_adapter_enabled prometheus_monitoring
        prometheus_operator_chart_tag rexray_preempt selinux_mode service_cluster_ip_range swarm_strategy tiller_enabled
        tiller_namespace tiller_tag traefik_ingress_controller_tag use_podman
    """,
    "CAPI": """
        admission_control_list api_server_cert_sans api_server_floating_ip api_server_tls_cipher_suites
        audit_log_enabled audit_log_max_age audit_log_max_backup audit_log_max_size auto_healing_enabled
        auto_scaling_enabled availability_zone boot_volume_availability_zone boot_volume_size boot_volume_type
        calico_ipv4pool calico_tag cilium_hubble_ui_enabled cilium_ipv4pool cilium_tag cinder_csi_enabled
        cinder_csi_plugin_tag cloud_provider_tag container_infra_prefix control_plane_availability_zones
        csi_attacher_tag csi_liveness_probe_tag csi_node_driver_registrar_tag csi_provisioner_tag csi_resizer_tag
        csi_snapshotter_tag different_failure_domain dns_cluster_domain docker_volume_type etcd_volume_size
        etcd_volume_type fixed_subnet_cidr keystone_auth_enabled kube_tag kubelet_tls_cipher_suites manila_csi_enabled
        manila_csi_plugin_tag manila_csi_share_network_id master_lb_floating_ip_enabled octavia_lb_algorithm
        octavia_lb_healthcheck octavia_provider oidc_client_id oidc_groups_claim oidc_groups_prefix oidc_issuer_url
        oidc_username_claim oidc_username_prefix server_group_policies service_cluster_ip_range
    """,
    "Helm": """
        api_master_lb_allowed_cidrs auto_healing_enabled auto_scaling_enabled boot_volume_size boot_volume_type
        capi_helm_chart_version csi_cinder_allow_volume_expansion csi_cinder_availability_zone csi_cinder_fstype
        csi_cinder_reclaim_policy csi_cinder_volume_binding_mode etcd_blockdevice_size etcd_blockdevice_type
        etcd_blockdevice_volume_az etcd_blockdevice_volume_type etcd_volume_size etcd_volume_type extra_network_name
        extra_network_names fixed_subnet_cidr keystone_auth_enabled kube_dashboard_enabled master_lb_floating_ip_enabled
        max_node_count min_node_count monitoring_enabled octavia_lb_algorithm octavia_lb_healthcheck octavia_provider
    """,
}
_HEAD = """\
# Labels

<!-- `make docs` writes this page with docs/labels_page.py. -->

What each of Moorage's drivers does with each of Magnum's labels, and with its own, on a Kubernetes cluster.

| In the table | Meaning |
|---|---|
| Heat | A label of Magnum's Heat driver, from the user guides of 16.0.0 and of July 2026 |
| CAPI, Helm | A label of `vexxhost/magnum-cluster-api`, or of `magnum-capi-helm`, as of mid-2026 |
| yes | It takes effect |
| with `SETTING` | It takes effect only if that [setting](settings.md) is set, or true. \
Without `local_egress`, the add-on's program in `programs_dir` will do |
| no | It is stored and shown, and has no effect. The request that sets it gets a warning |
| refused | The request that sets it fails with a 400 |

A label that is not listed is treated as "no", unless an operator's own Heat definitions or add-ons read it.
The table goes by a label's name. For the values that a driver takes, their defaults, and when a change takes effect,
see the pages of [local](local-driver.md), [hosts](hosts-driver.md), [heat](heat-driver.md#fields-and-labels) and
[cluster_api](cluster-api-driver.md#labels).

"""
_SETTINGS = ("local_egress", "autoscaler_host")


def _drivers(folder: Path, setting: str | None) -> Registry:
    """With that one of `_SETTINGS` on, and the others off."""

    def context(name: str) -> DriverContext:
        options = {"egress": setting == "local_egress"} if name == "local" else {}
        host = "https://moorage.example" if setting == "autoscaler_host" else None
        return DriverContext(folder=folder, options=options, toolbox=Binaries(folder), autoscaler_host=host)

    return Registry(DRIVERS, context)


def _template(name: str) -> TemplateSpec:
    return TemplateSpec(name="any", image_id="any", coe="kubernetes", driver=name)


def _verdict(name: str, known: set[str], label: str) -> str:
    """Asks what the API asks, so that the page and the warnings cannot disagree."""
    driver = mock.Mock(effective_labels=lambda *_: known)  # A real one would read its add-ons again for each label.
    token = origin.current.set(call := origin.Origin("docs"))
    try:
        label_warnings.check(driver, _template(name), {label: ""}, {})
    except InvalidError:
        return "refused"
    finally:
        origin.current.reset(token)
    return "no" if call.warnings else "yes"


def _cell(name: str, known: dict[str | None, set[str]], label: str) -> str:
    if (verdict := _verdict(name, known[None], label)) != "no":
        return verdict
    return next((f"with `{setting}`" for setting in _SETTINGS if label in known[setting]), "no")


def page() -> str:
    origins = {source: text.split() for source, text in MAGNUMS.items()}
    labels = {label for names in origins.values() for label in names}
    known: dict[str, dict[str | None, set[str]]] = {name: {} for name in DRIVERS}
    with TemporaryDirectory() as folder:
        for setting in (None, *_SETTINGS):
            for name, driver in _drivers(Path(folder), setting).enabled.items():
                known[name][setting] = set(driver.effective_labels(_template(name), {}) or ())
                labels |= known[name][setting]
    rows = [["Label", "In Magnum", *(f"`{name}`" for name in DRIVERS)]]
    for label in sorted(labels):
        sources = ", ".join(source for source, names in origins.items() if label in names)
        rows.append([f"`{label}`", sources, *(_cell(name, known[name], label) for name in DRIVERS)])
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([_HEAD, head, "|---" * len(rows[0]) + "|\n", *body])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page())
