"""Armada's REST API. It is an application of its own, built on its first request."""
