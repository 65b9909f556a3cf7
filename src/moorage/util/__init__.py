"""What has no subject of its own. Keep it tiny."""
