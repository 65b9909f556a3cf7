"""HTTP: wire formats, microversions and client quirks. Holds no rule."""
