"""What runs on the nodes of each cluster type, and how Moorage talks to it."""
