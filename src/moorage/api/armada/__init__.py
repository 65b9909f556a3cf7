"""Armada's REST API. It is an application of its own."""
