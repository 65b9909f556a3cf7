"""Calls to a Kubernetes API server: the client, watches, drains and readiness checks."""
