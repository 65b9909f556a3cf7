"""What runs on a Kubernetes node, as files and processes that a driver renders in its own way."""
