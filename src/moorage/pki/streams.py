"""Encrypts a large file piece by piece, in C2SP's chunked format, which notices any change or truncation."""

from collections.abc import Iterable, Iterator

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from moorage.model.errors import MoorageError


def new_key() -> str:
    return Cobblestone256Encryptor.generate_key().hex()


def encrypted(pieces: Iterable[bytes], key: str, name: str) -> Iterator[bytes]:
    cipher = Cobblestone256Encryptor(bytes.fromhex(key), name.encode())
    yield from map(cipher.update, pieces)
    yield cipher.finalize()


def decrypted(pieces: Iterable[bytes], key: str, name: str) -> Iterator[bytes]:
    cipher = Cobblestone256Decryptor(bytes.fromhex(key), name.encode())
    try:
        yield from map(cipher.update, pieces)
        yield cipher.finalize()
    except InvalidTag:
        raise MoorageError(f"The stored file of {name} is damaged: it has been changed, or cut short") from None
