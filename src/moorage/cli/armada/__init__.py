"""The commands for manifests, with Armada's flags."""
