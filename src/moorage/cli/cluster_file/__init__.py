"""`moorage up -f`: a cluster as a file describes it."""
