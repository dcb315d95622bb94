"""Reads a request's query and body into their types."""

import asyncio
from typing import TypeVar, get_origin, get_type_hints
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from hacore.config.quantities import format_size
from hactl.api.contract.arguments import Arguments
from hactl.api.http.refusal import Refusal

A = TypeVar("A", bound=Arguments)

BODY_WAIT = 30.0
LONGEST_KEY = 200
SEE_SCHEMA = "`hactl schema api` describes every route."


def refuse_other_sites(request: web.BaseRequest) -> None:
    """No cookie is used, so another site has nothing to ride on. This also covers a proxy that adds the token."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is None and origin is not None:
        try:
            site = "same-origin" if urlsplit(origin).netloc == request.headers.get("Host") else "cross-site"
        except ValueError:
            site = "cross-site"
    if site not in (None, "none", "same-origin"):
        raise Refusal(403, "A page of another site may not use this API. Open the cluster's own page.")


def query_of(request: web.BaseRequest, kind: type[A]) -> A:
    lists = {name for name, hint in get_type_hints(kind).items() if get_origin(hint) is tuple}
    given = {name: request.query.getall(name) for name in request.query}
    values = {name: each if name in lists or each[1:] else each[0] for name, each in given.items()}
    try:
        return msgspec.convert(values, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(400, f"The query cannot be used: {_plain(error)}. {SEE_SCHEMA}") from error


async def body_of(request: web.BaseRequest, kind: type[A], limit: int) -> A:
    """No body is an empty object."""
    too_large = Refusal(413, f"The body is larger than {format_size(limit)}, which is the limit for this route.")
    if (request.content_length or 0) > limit:
        raise too_large
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    try:
        async with asyncio.timeout(BODY_WAIT):
            async for chunk in request.content.iter_any():
                data += chunk
                if len(data) > limit:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within {BODY_WAIT:g} s.") from None
    except (HttpProcessingError, web.RequestPayloadError) as error:
        raise Refusal(400, "The body is not valid HTTP.") from error
    try:
        return msgspec.json.decode(data or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(400, f"The body is not the JSON that this route takes: {_plain(error)}. {SEE_SCHEMA}") from error


def idempotency_key(request: web.BaseRequest) -> str | None:
    key = request.headers.get("Idempotency-Key")
    if key is not None and not (0 < len(key) <= LONGEST_KEY and key.isascii() and key.isprintable()):
        raise Refusal(400, f"An Idempotency-Key has 1 to {LONGEST_KEY} ASCII characters. A random UUID is a good one.")
    return key


def _plain(error: Exception) -> str:
    return str(error)[:300].encode(errors="replace").decode()
