"""Container image archives."""
