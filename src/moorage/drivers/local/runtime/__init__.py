"""The processes that make up a running local cluster, and outlive the server.

Each node carries a copy of some of this, so it uses the standard library alone. A cluster keeps the
code that it started with: what passes between it and the server (the hub's socket, the lock files,
`cgroups.json` and `status.json`) is a stored format, which later releases must still speak.
"""
