"""Turns a node's description into systemd units, Ignition or cloud-init."""
