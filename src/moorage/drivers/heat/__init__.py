"""Clusters made as Heat stacks."""
