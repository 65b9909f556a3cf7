"""Reads, overrides, checks and resolves Armada's documents. Nothing here touches a cluster."""
