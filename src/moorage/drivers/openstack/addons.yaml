# What a cluster needs before its nodes become Ready. To change it, copy it and name the copy in cluster_api_addons
# or heat_addons. Moorage leaves out the network plug-ins that it does not need, and sets the values marked "set".
# A chart with the label moorage/when is left out unless the cluster's label of that name is true, or has that value.
# Each image is spelled out, since container_infra_prefix moves those that are. OpenStack's get their tag from Moorage.
# The cloud controller and the CSI drivers read the Secret kube-system/cloud-config, which Moorage writes.
schema: armada/Manifest/v2
metadata: {name: cluster-addons}
data:
  release_prefix: moorage
  chart_groups: [addons]
---
schema: armada/ChartGroup/v2
metadata: {name: addons}
data:
  # Side by side: the network's pods wait for the cloud controller to initialise the nodes.
  sequenced: false
  chart_group:
    [flannel, calico, cilium, cloud-controller, cinder-csi, nfs-csi, manila-csi, metrics-server, ingress-nginx, traefik, monitoring]
---
schema: armada/Chart/v2
metadata: {name: flannel}
data:
  release: flannel
  namespace: kube-flannel
  source: {type: helm, location: "https://flannel-io.github.io/flannel", chart: flannel, version: v0.27.4}
  wait: {timeout: 1800}
  values:
    podCidr: 10.100.0.0/16 # set
    flannel:
      image: {repository: ghcr.io/flannel-io/flannel}
      image_cni: {repository: ghcr.io/flannel-io/flannel-cni-plugin}
---
schema: armada/Chart/v2
metadata: {name: calico}
data:
  release: calico
  namespace: tigera-operator
  source: {type: helm, location: "https://docs.tigera.io/calico/charts", chart: tigera-operator, version: v3.30.3}
  wait: {timeout: 1800}
  # The operator takes the pods' range from kubeadm's configuration.
  values:
    goldmane: {enabled: false}
    whisker: {enabled: false}
    tigeraOperator: {registry: quay.io, image: tigera/operator}
---
schema: armada/Chart/v2
metadata: {name: cilium}
data:
  release: cilium
  namespace: kube-system
  source: {type: helm, location: "https://helm.cilium.io", chart: cilium, version: 1.18.3}
  wait: {timeout: 1800}
  values:
    ipam: {mode: kubernetes}
    image: {repository: quay.io/cilium/cilium}
    envoy:
      image: {repository: quay.io/cilium/cilium-envoy}
    operator:
      image: {repository: quay.io/cilium/operator}
      replicas: 1
      tolerations: [{operator: Exists}]
---
schema: armada/Chart/v2
metadata: {name: cloud-controller}
data:
  release: cloud-controller
  namespace: kube-system
  source:
    type: helm
    location: https://kubernetes.github.io/cloud-provider-openstack
    chart: openstack-cloud-controller-manager
    version: 2.34.1
  wait: {timeout: 1800}
  values:
    image: {repository: registry.k8s.io/provider-os/openstack-cloud-controller-manager}
    cluster: {name: kubernetes} # set
    secret: {enabled: true, create: false, name: cloud-config}
    enabledControllers: [cloud-node, cloud-node-lifecycle, service]
    tolerations: [{operator: Exists}]
    # The chart's own are folders of the host, of which Flatcar's /usr is read-only.
    extraVolumes: []
    extraVolumeMounts: []
---
schema: armada/Chart/v2
metadata: {name: cinder-csi}
data:
  release: cinder-csi
  namespace: kube-system
  source:
    type: helm
    location: https://kubernetes.github.io/cloud-provider-openstack
    chart: openstack-cinder-csi
    version: 2.34.1
  wait: {timeout: 1800}
  values:
    clusterID: kubernetes # set
    secret: {enabled: true, hostMount: false, create: false, name: cloud-config}
    storageClass:
      delete: {isDefault: true}
    csi:
      attacher: {image: {repository: registry.k8s.io/sig-storage/csi-attacher}}
      provisioner: {image: {repository: registry.k8s.io/sig-storage/csi-provisioner}}
      snapshotter: {image: {repository: registry.k8s.io/sig-storage/csi-snapshotter}}
      resizer: {image: {repository: registry.k8s.io/sig-storage/csi-resizer}}
      livenessprobe: {image: {repository: registry.k8s.io/sig-storage/livenessprobe}}
      nodeDriverRegistrar: {image: {repository: registry.k8s.io/sig-storage/csi-node-driver-registrar}}
      plugin:
        image: {repository: registry.k8s.io/provider-os/cinder-csi-plugin}
        controllerPlugin:
          tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
---
schema: armada/Chart/v2
metadata:
  name: nfs-csi
  labels: {moorage/when: manila_csi_enabled}
data:
  release: nfs-csi
  namespace: kube-system
  source:
    type: helm
    location: https://kubernetes-csi.github.io/csi-driver-nfs
    chart: csi-driver-nfs
    version: 4.12.1
  wait: {timeout: 1800}
  values:
    # Manila's driver has this one mount its shares.
    image:
      nfs: {repository: registry.k8s.io/sig-storage/nfsplugin}
      csiProvisioner: {repository: registry.k8s.io/sig-storage/csi-provisioner}
      csiResizer: {repository: registry.k8s.io/sig-storage/csi-resizer}
      csiSnapshotter: {repository: registry.k8s.io/sig-storage/csi-snapshotter}
      livenessProbe: {repository: registry.k8s.io/sig-storage/livenessprobe}
      nodeDriverRegistrar: {repository: registry.k8s.io/sig-storage/csi-node-driver-registrar}
---
schema: armada/Chart/v2
metadata:
  name: manila-csi
  labels: {moorage/when: manila_csi_enabled}
data:
  release: manila-csi
  namespace: kube-system
  source:
    type: helm
    location: https://kubernetes.github.io/cloud-provider-openstack
    chart: openstack-manila-csi
    version: 2.34.1
  wait: {timeout: 1800}
  values:
    csimanila:
      clusterID: kubernetes # set
      image: {repository: registry.k8s.io/provider-os/manila-csi-plugin}
    nodeplugin:
      registrar: {image: {repository: registry.k8s.io/sig-storage/csi-node-driver-registrar}}
      tolerations: [{operator: Exists}]
    controllerplugin:
      provisioner: {image: {repository: registry.k8s.io/sig-storage/csi-provisioner}}
      snapshotter: {image: {repository: registry.k8s.io/sig-storage/csi-snapshotter}}
      resizer: {image: {repository: registry.k8s.io/sig-storage/csi-resizer}}
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
---
schema: armada/Chart/v2
metadata:
  name: metrics-server
  labels: {moorage/when: metrics_server_enabled}
data:
  release: metrics-server
  namespace: kube-system
  source:
    type: helm
    location: https://kubernetes-sigs.github.io/metrics-server
    chart: metrics-server
    version: 3.13.0
  wait: {timeout: 1800}
  values:
    image: {repository: registry.k8s.io/metrics-server/metrics-server}
    # kubeadm's kubelets sign their own serving certificates.
    args: [--kubelet-insecure-tls]
    tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
---
schema: armada/Chart/v2
metadata:
  name: ingress-nginx
  labels: {moorage/when: ingress_controller=nginx}
data:
  release: ingress-nginx
  namespace: ingress-nginx
  source:
    type: helm
    location: https://kubernetes.github.io/ingress-nginx
    chart: ingress-nginx
    version: 4.14.5
  wait: {timeout: 1800}
  values:
    controller:
      image: {registry: registry.k8s.io, image: ingress-nginx/controller}
      ingressClassResource: {default: true}
      admissionWebhooks:
        patch:
          image: {registry: registry.k8s.io, image: ingress-nginx/kube-webhook-certgen}
---
schema: armada/Chart/v2
metadata:
  name: traefik
  labels: {moorage/when: ingress_controller=traefik}
data:
  release: traefik
  namespace: traefik
  source:
    type: helm
    location: https://traefik.github.io/charts
    chart: traefik
    version: 39.0.9
  wait: {timeout: 1800}
  values:
    image: {registry: docker.io, repository: traefik}
---
schema: armada/Chart/v2
metadata:
  name: monitoring
  labels: {moorage/when: monitoring_enabled}
data:
  release: monitoring
  namespace: monitoring
  source:
    type: helm
    location: https://prometheus-community.github.io/helm-charts
    chart: kube-prometheus-stack
    version: 80.14.4
  wait: {timeout: 1800}
  values:
    # kubeadm has these serve their metrics on loopback alone, so they would only ever be reported as down.
    kubeControllerManager: {enabled: false}
    kubeScheduler: {enabled: false}
    kubeProxy: {enabled: false}
    kubeEtcd: {enabled: false}
    alertmanager:
      alertmanagerSpec:
        image: {registry: quay.io, repository: prometheus/alertmanager}
    prometheus:
      prometheusSpec:
        image: {registry: quay.io, repository: prometheus/prometheus}
    prometheusOperator:
      image: {registry: quay.io, repository: prometheus-operator/prometheus-operator}
      prometheusConfigReloader:
        image: {registry: quay.io, repository: prometheus-operator/prometheus-config-reloader}
      thanosImage: {registry: quay.io, repository: thanos/thanos}
      admissionWebhooks:
        patch:
          image: {registry: ghcr.io, repository: jkroepke/kube-webhook-certgen}
    kube-state-metrics:
      image: {registry: registry.k8s.io, repository: kube-state-metrics/kube-state-metrics}
    prometheus-node-exporter:
      image: {registry: quay.io, repository: prometheus/node-exporter}
    grafana:
      testFramework: {enabled: false}
      image: {registry: docker.io, repository: grafana/grafana}
      sidecar:
        image: {registry: quay.io, repository: kiwigrid/k8s-sidecar}
