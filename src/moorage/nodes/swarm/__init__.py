"""Docker Swarm nodes, and how they become one swarm and leave it again."""
