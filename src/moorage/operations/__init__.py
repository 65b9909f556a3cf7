"""Carries accepted operations out, durably, and notices clusters that have stopped."""
