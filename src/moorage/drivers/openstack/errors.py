"""The cloud's refusals."""

from moorage.model.errors import MoorageError, UnavailableError


class CloudError(MoorageError):
    """The cloud has refused a call, and would again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def refusal(status: int | None, url: str | None, message: str) -> MoorageError:
    text = f"{(url or 'The cloud').partition('?')[0]} answered {status}: {message}"
    if status is None or status in (408, 429) or status >= 500:
        return UnavailableError(f"{text}; try again later")
    return CloudError(status, text)
