"""Request bodies. They are read only after the token is checked, and only up to their limit."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from ...sweeps.spec.document import MAX_BYTES, parse_json, parse_yaml
from ...sweeps.spec.fields import Document
from ..errors import TooLarge

# The OpenAPI document needs these schemas, and FastAPI does not see bodies that we parse ourselves.
DOCUMENTS: set[type[Document]] = set()


async def limited(request: Request, most_bytes: int, limit_in_words: str) -> AsyncIterator[bytes]:
    refusal, size = TooLarge(f"the request is larger than {limit_in_words}"), 0
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise refusal
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most_bytes:
            raise refusal
        yield chunk


def body_of(document: type[Document]) -> Any:
    """A dependency: the body, as JSON if its content type says so and else as YAML, of which JSON is a part."""

    async def read(request: Request) -> Document:
        content = b"".join([chunk async for chunk in limited(request, MAX_BYTES, f"{MAX_BYTES // 1024} KB")])
        parse = parse_json if "json" in request.headers.get("content-type", "") else parse_yaml
        return await run_in_threadpool(lambda: document.read(parse(content)))

    return Depends(read)


def described(document: type[Document]) -> dict[str, Any]:
    """The route's `openapi_extra`."""
    DOCUMENTS.add(document)
    media = {"schema": {"$ref": f"#/components/schemas/{document.__name__}"}}
    return {"requestBody": {"required": True, "content": {"application/json": media, "application/yaml": media}}}
