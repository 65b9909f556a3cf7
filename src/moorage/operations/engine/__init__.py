"""Runs any operation: observe, plan, take one step. It knows no kind of operation by name."""
