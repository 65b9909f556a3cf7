"""Finds the programs that clusters need, and fetches the missing ones into the cache."""
