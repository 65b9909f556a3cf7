"""Certificates, keys, and their encryption at rest."""
