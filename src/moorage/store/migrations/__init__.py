"""Alembic migrations. A released one never changes."""

NEWEST = "0001"
