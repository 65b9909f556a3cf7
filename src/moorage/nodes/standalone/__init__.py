"""Nodes for plain servers that have systemd and little else: no container runtime, no registry, no load balancer."""
