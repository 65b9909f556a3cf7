"""Turns a node's description into plain processes, systemd units, Ignition or cloud-init."""
