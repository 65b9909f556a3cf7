"""The local driver: real Kubernetes nodes in Linux namespaces on this machine."""
