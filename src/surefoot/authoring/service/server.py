"""Routes a request to its handler, and checks what goes in and what comes out."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from .calls import HANDLERS, Call, Problem, Reply
from .incoming import Reader, is_json, media_for
from .schemas import Schemas
from .styles import Pairs

log = logging.getLogger("service")


class Server:
    def __init__(self, contract: dict[str, Any]) -> None:
        self.contract = contract
        self.requests = Schemas(contract["definitions"]["request"])
        self.responses = Schemas(contract["definitions"]["response"])
        self.routes = [(re.compile(each["pattern"]), each) for each in contract["operations"]]

    async def answer(self, request: web.BaseRequest) -> web.Response:
        if request.path == self.contract["health"] and request.method in ("GET", "HEAD"):
            return web.json_response({"status": "ok"})
        try:
            operation, path = self.route(request)
            call = Call(operation, request)
            await Reader(self.requests, call).read(path)
            return self.response(operation, await _handle(call))
        except Problem as problem:
            return _problem(problem)
        except web.HTTPClientError as error:  # such as a body past the limit
            return _problem(Problem(error.status, error.text or error.reason))
        except Exception:
            log.exception("%s %s failed", request.method, request.rel_url.raw_path)
            return _problem(Problem(500, "The handler failed. The service's log has the cause."))

    def route(self, request: web.BaseRequest) -> tuple[dict[str, Any], Pairs]:
        # Only what could pass for a separator stays encoded until the parameters are split.
        pieces = re.split(r"(?i)(%2[5CEF]|%3[BD])", request.rel_url.raw_path)
        path = "".join(piece if index % 2 else unquote(piece) for index, piece in enumerate(pieces))
        found = [
            (operation, list(dict(zip(operation["slots"], match.groups(), strict=True)).items()))
            for tried in dict.fromkeys([path, path.removeprefix(self.contract["base_path"])])
            for pattern, operation in self.routes
            if (match := pattern.fullmatch(tried))
        ]
        if own := [route for route in found if route[0]["method"] == request.method]:
            # Documents do tell /orders/{uuid} from /orders/{number} by the parameter's schema alone.
            twins = [route for route in own if route[0]["pattern"] == own[0][0]["pattern"]]
            fitting = (r for r in twins if Reader(self.requests, Call(r[0], request)).fits(r[1]))
            return next(fitting, own[0])
        if allowed := {operation["method"] for operation, _ in found}:
            methods = ", ".join(sorted(allowed))
            raise Problem(405, f"This path takes {methods}.", {"Allow": methods})
        raise Problem(404, "The document has no such path.")

    def response(self, operation: dict[str, Any], reply: Reply) -> web.Response:
        status, documented = reply.status or operation["success"], operation["responses"]
        keys = [key for key in (str(status), f"{status // 100}XX", "DEFAULT") if key in documented]
        if documented and not keys:
            raise _broken(operation, f"the status is {status}, and not one of {', '.join(documented)}")
        content = documented[keys[0]] if keys else {}
        if reply.body is None and (not content or status in (204, 304) or operation["method"] == "HEAD"):
            return web.Response(status=status, headers=reply.headers)
        if keys and not content:
            raise _broken(operation, f"the response {status} has no body")
        kind = reply.media_type or _media_type(content, reply.body)
        media = media_for(content, kind)
        if content and media is None:
            raise _broken(operation, f"the body is {kind}, and not one of {', '.join(content)}")
        data = reply.body
        if is_json(kind):
            data = data if isinstance(data, bytes) else json.dumps(data, ensure_ascii=False, allow_nan=False)
            if media and (errors := self.responses.errors(media, json.loads(data), "body")):
                raise _broken(operation, "; ".join(errors))
        if isinstance(data, str):
            return web.Response(text=data, status=status, headers=reply.headers, content_type=kind)
        if not isinstance(data, bytes):
            raise _broken(operation, f"a body of {kind} must be str or bytes")
        return web.Response(body=data, status=status, headers=reply.headers, content_type=kind)


async def _handle(call: Call) -> Reply:
    handler = HANDLERS.get(call.operation["label"], Call.example)
    is_async = inspect.iscoroutinefunction(handler)
    result = await (handler(call) if is_async else asyncio.to_thread(handler, call))
    return result if isinstance(result, Reply) else Reply(result)


def _media_type(content: dict[str, Any], body: Any) -> str:
    exact = sorted(
        (key for key in content if "*" not in key), key=lambda key: is_json(key) == isinstance(body, bytes)
    )
    return (
        exact[0] if exact else "application/octet-stream" if isinstance(body, bytes) else "application/json"
    )


def _broken(operation: dict[str, Any], why: str) -> Problem:
    """The cause goes to the log alone: it quotes a value that was not meant to leave."""
    log.error("The response of %s breaks the document: %s", operation["label"], why)
    return Problem(500, "The handler's response breaks the document. The service's log has the cause.")


def _problem(problem: Problem) -> web.Response:
    body = {"title": HTTPStatus(problem.status).phrase, "status": problem.status, "detail": problem.detail}
    data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
    return web.Response(
        body=data, status=problem.status, headers=problem.headers, content_type="application/problem+json"
    )
