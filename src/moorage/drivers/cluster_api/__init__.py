"""Clusters made by Cluster API's controllers, from objects in a management cluster."""
