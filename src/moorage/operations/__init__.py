"""Accepts operations and carries them out, durably; and watches clusters for work that nobody has asked for."""
