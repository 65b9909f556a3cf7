"""Alembic migrations. A released one never changes, and a new one only adds: see docs/production.md."""

REVISIONS = ("0001", "0002")
NEWEST = REVISIONS[-1]
