"""Reads settings, wires the parts together, starts and stops."""
