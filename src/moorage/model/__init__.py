"""Frozen types, rules and planners. Nothing here does I/O or reads a clock."""
