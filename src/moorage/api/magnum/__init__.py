"""OpenStack Magnum's API, version 1."""
