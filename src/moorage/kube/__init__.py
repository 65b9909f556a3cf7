"""Calls to a Kubernetes API server. Knows nothing about clusters' records."""
