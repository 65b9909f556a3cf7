"""Drivers make machines. `contract` is the public interface that each one implements."""
