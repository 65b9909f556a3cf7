"""Clusters on servers that users already have. It uses only what a driver in another package could."""
