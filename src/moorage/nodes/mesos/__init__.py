"""Mesos 1.9 or later, built with SSL, and ZooKeeper: both come from the image."""
