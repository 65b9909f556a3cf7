"""Armada's manifests, from their documents to Helm releases that are ready."""
