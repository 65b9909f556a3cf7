"""Moorage makes container clusters and keeps them running.

`moorage.client` and `moorage.drivers.contract` are the public Python surface. The rest is internal.
"""

__version__ = "0.1.0"
