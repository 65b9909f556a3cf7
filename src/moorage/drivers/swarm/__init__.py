"""Docker Swarm for any driver: what runs on a node, and how nodes become one swarm and leave it again."""
