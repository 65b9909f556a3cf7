"""Keeps the clusters that Magnum's Heat driver made, in the stacks that it made. It makes no new ones."""
