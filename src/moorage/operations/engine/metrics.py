"""What this process's operations add to Prometheus's default registry."""

from prometheus_client import Summary

OPERATION_SECONDS = Summary(
    "moorage_operation_seconds",
    "Operations that this replica has ended, with their time from acceptance",
    ["action", "state"],
)
