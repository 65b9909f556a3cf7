"""Fetches charts into the cache, and reads them without changing them."""
