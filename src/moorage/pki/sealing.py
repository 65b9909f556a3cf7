"""Encrypts private keys for the database."""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from moorage.model.errors import MoorageError


class Sealer:
    def __init__(self, key: str) -> None:
        """Raises ValueError if `key` did not come from `new_key`. Of several, one on each line, the first seals."""
        self._fernet = MultiFernet(list(map(Fernet, key.split())))

    @staticmethod
    def new_key() -> str:
        return Fernet.generate_key().decode()

    def seal(self, secret: str) -> str:
        return self._fernet.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise MoorageError("The encryption key does not open the keys in the database") from None
