"""`moorage import magnum`. It is the operator's, runs beside the server, and needs no token."""
