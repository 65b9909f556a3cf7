# What a cluster needs before its nodes become Ready. To change it, copy it and name the copy in cluster_api_addons.
# Moorage leaves out the network plug-ins that the template has not chosen, and sets the values marked "set".
# The cloud controller and the CSI driver read the Secret kube-system/cloud-config, which Moorage writes.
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
  chart_group: [flannel, calico, cilium, cloud-controller, cinder-csi]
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
    operator:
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
    image: {tag: v1.34.0} # set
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
      plugin:
        image: {tag: v1.34.0} # set
        controllerPlugin:
          tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
