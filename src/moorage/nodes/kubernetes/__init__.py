"""Kubernetes nodes: the control plane, etcd, containerd, the kubelet and the add-ons."""
