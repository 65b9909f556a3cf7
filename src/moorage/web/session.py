"""A browser's session lives in a sealed cookie, so any replica can serve it and no script can read it."""

import hmac
import json
import secrets
from dataclasses import asdict, dataclass, field

from starlette.requests import Request
from starlette.responses import Response

from moorage.model.errors import ForbiddenError, MoorageError
from moorage.pki.sealing import Sealer


class EarlierSessionError(ForbiddenError):
    """A form does not bear this session's proof."""


@dataclass(frozen=True)
class Session:
    token: str = field(default="", repr=False)
    """Empty before signing in."""
    borrowed: bool = False
    """The token is a command line's too, so signing out leaves it valid."""
    proof: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    """Every form sends it back. Another site cannot know it."""


def read(request: Request, sealer: Sealer) -> Session:
    try:
        return Session(**json.loads(sealer.unseal(request.cookies[_cookie_name(request)]))["session"])
    except (MoorageError, LookupError, ValueError, TypeError):
        return Session()


def write(request: Request, response: Response, sealer: Sealer, session: Session) -> None:
    sealed = sealer.seal(json.dumps({"session": asdict(session)}))
    is_https = request.url.scheme == "https"
    response.set_cookie(_cookie_name(request), sealed, path="/ui", httponly=True, samesite="lax", secure=is_https)


def check_origin(request: Request, session: Session, proof: str) -> None:
    """SameSite alone would let in a page on another port or subdomain."""
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise ForbiddenError("That form came from another site, so nothing was done")
    if not hmac.compare_digest(proof.encode(), session.proof.encode()):
        raise EarlierSessionError("This browser has signed in or out since that page was opened, so nothing was done")


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and two servers on one host would sign each other out."""
    return f"moorage{request.url.port or ''}"
