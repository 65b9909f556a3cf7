import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def in_memory(text: str) -> Iterator[str]:
    """A path for `text`, good in child processes too: OpenSSL and helm read only files, and keys must stay off disk."""
    with os.fdopen(os.memfd_create("secret"), "w") as file:
        file.write(text)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
