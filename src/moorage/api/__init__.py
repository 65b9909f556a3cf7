"""HTTP: wire formats, microversions and client quirks. The rules themselves are in `services`."""
