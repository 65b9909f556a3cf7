"""Makes every request seem to have come to the setting public_url, which links are then made from."""

from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send


class PublicUrl:
    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app, self._url = app, urlsplit(url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        others = [header for header in scope["headers"] if header[0] != b"host"]
        scope["headers"] = [*others, (b"host", self._url.netloc.encode())]
        scope["scheme"], scope["app_root_path"] = self._url.scheme, self._url.path.rstrip("/")
        await self._app(scope, receive, send)
