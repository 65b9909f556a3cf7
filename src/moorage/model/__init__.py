"""Frozen records, their rules, and errors. Nothing here does I/O or reads a clock."""
