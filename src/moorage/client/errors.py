from moorage.client.records import Operation
from moorage.model.errors import MoorageError


class ApiError(MoorageError):
    """The server refused the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class OperationFailedError(MoorageError):
    """The operation that was waited for failed, or was cancelled."""

    def __init__(self, operation: Operation) -> None:
        outcome = "was cancelled" if operation.state == "cancelled" else "failed"
        action = operation.action.removesuffix("-federation")
        super().__init__(f"The {action} of {operation.cluster_name} {outcome}: {operation.reason}")
        self.operation = operation


class WaitTimeoutError(MoorageError):
    """The wait ran out. The operation itself goes on."""

    def __init__(self, operation: Operation) -> None:
        super().__init__(f"The {operation.action} of {operation.cluster_name} is not done yet: {operation.reason}")
        self.operation = operation
