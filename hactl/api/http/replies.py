"""Sends replies piece by piece, so that a client that does not read holds little memory, and not for long."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from aiohttp import web

PIECE = 64 * 1024
WRITE_WAIT = 20.0
JSON = "application/json"
EVENT_STREAM = "text/event-stream"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Server": "hacrm-api",
    "Cache-Control": "no-store",
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def send(
    request: web.BaseRequest, status: int, body: bytes, kind: str = JSON, headers: Mapping[str, str] | None = None
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={**HEADERS, "Content-Type": kind, **(headers or {})})
    response.content_length = len(body)
    await response.prepare(request)
    await _write(response, b"" if request.method == "HEAD" else body)
    return response


async def stream(request: web.BaseRequest, documents: AsyncIterator[bytes]) -> web.StreamResponse:
    # The last header keeps nginx from holding messages back.
    response = web.StreamResponse(headers={**HEADERS, "Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"})
    await response.prepare(request)
    async for document in documents:
        if len(document) < PIECE:
            await _write(response, b"data: %b\n\n" % document)
        else:  # All pages share a large one, so it is not copied.
            for part in (b"data: ", document, b"\n\n"):
                await _write(response, part)
    return response


async def _write(response: web.StreamResponse, data: bytes) -> None:
    """Raises OSError if the client has gone, or does not read."""
    for start in range(0, len(data), PIECE):
        async with asyncio.timeout(WRITE_WAIT):
            await response.write(data[start : start + PIECE])
