"""Every refusal and failure that a user can meet. The message names the cause and the next step."""


class MoorageError(Exception):
    """A failure whose message is meant for the user, so it is shown without a traceback."""


class UnreachableError(MoorageError):
    """The server did not answer a client."""


class InvalidError(MoorageError):
    """The request is wrong, or asks for something that cannot be done."""


class UnauthenticatedError(MoorageError):
    """The token is missing, unknown or expired."""


class ForbiddenError(MoorageError):
    """The caller is known, and may not do this."""


class NotFoundError(MoorageError):
    """No such thing exists, as far as the caller may see."""


class ThrottledError(MoorageError):
    """The caller has tried too often, and must wait."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds


class UnavailableError(MoorageError):
    """A service that we depend on does not answer."""


class StorageError(UnavailableError):
    """Our own database does not take a read or a write. No operation fails for that: it tries again."""


class ConflictError(MoorageError):
    """The request clashes with what is stored, such as a name that two clusters share."""


_HTTP_STATUSES = {
    InvalidError: 400,
    UnauthenticatedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    ThrottledError: 429,
    UnavailableError: 503,
}


def http_status(error: MoorageError) -> int:
    """Here, because the API and the pages must agree and may not import each other."""
    return next((status for kind, status in _HTTP_STATUSES.items() if isinstance(error, kind)), 500)
