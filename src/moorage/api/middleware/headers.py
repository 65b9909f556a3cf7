from collections.abc import Mapping

from starlette.types import Message, Send


def adding_headers(send: Send, headers: Mapping[str, str]) -> Send:
    """`headers` is read as the reply starts, so it may be filled in until then."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            added = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
            message["headers"] = [*message.get("headers", ()), *added]
        await send(message)

    return send_with_headers
