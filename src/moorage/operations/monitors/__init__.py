"""Loops that watch clusters between operations, and queue what those need: restarts, healing, renewals."""
