"""From a request to a `Call`, or to a refusal that names each fault."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from .calls import Call, Problem
from .schemas import Schemas, parse_json
from .styles import Pairs, pairs_in, readings


def media_for(content: dict[str, Any], media_type: str) -> Any:
    """The most exact entry, such as `image/*` for `image/png`, or None."""
    fitting = [key for key in content if fnmatch.fnmatchcase(media_type, key)]
    return content[min(fitting, key=lambda key: key.count("*"))] if fitting else None


def is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


class Reader:
    def __init__(self, schemas: Schemas, call: Call) -> None:
        self.schemas, self.call, self.request = schemas, call, call.request
        self.errors: list[str] = []

    async def read(self, path: Pairs) -> None:
        parameters = self.call.operation["parameters"]
        headers = [p["name"] for p in parameters if p["in"] == "header" and p["name"] in self.request.headers]
        cookies = [
            piece.strip().partition("=") for piece in self.request.headers.get("Cookie", "").split(";")
        ]
        sent = {
            "path": path,
            "query": pairs_in(self.request.rel_url.raw_query_string),
            "header": [(name, _encoded(",".join(self.request.headers.getall(name)))) for name in headers],
            "cookie": [(unquote(name), value) for name, _, value in cookies if name],
        }
        for location, pairs in sent.items():
            expected = [parameter for parameter in parameters if parameter["in"] == location]
            getattr(self.call, location).update(self.values(expected, pairs, location)[0])
        if body := self.call.operation.get("body"):
            await self.read_body(body)
        if self.errors:
            raise Problem(400, "; ".join(dict.fromkeys(self.errors)))

    def fits(self, path: Pairs) -> bool:
        self.values([p for p in self.call.operation["parameters"] if p["in"] == "path"], path, "path")
        return not self.errors

    def values(self, expected: list[Any], pairs: Pairs, location: str) -> tuple[dict[str, Any], set[str]]:
        values, used, names = {}, set(), {parameter["name"] for parameter in expected}
        for parameter in expected:
            name = parameter["name"]
            choices, keys = readings(parameter, pairs, names)
            used |= keys
            if choices:
                values[name] = self.first_fitting(parameter, choices, f"{location}.{name}")
            elif parameter["required"]:
                self.errors.append(f"{location}.{name}: it is required")
        return values, used

    def first_fitting(self, parameter: dict[str, Any], choices: Iterable[Any], where: str) -> Any:
        failures = []
        for choice in choices:
            value = self.schemas.typed(parameter, choice)
            if not (errors := self.schemas.errors(parameter, value, where)):
                return value
            failures.append((value, errors))
        self.errors += failures[0][1]
        return failures[0][0]

    async def read_body(self, body: dict[str, Any]) -> None:
        kind = self.request.content_type
        media = media_for(body["content"], kind)
        if not self.request.body_exists and not (media and "Content-Type" in self.request.headers):
            self.errors += ["body: it is required"] if body["required"] else []
            return
        if media is None:
            raise Problem(415, f"The body is {kind}. Send one of: {', '.join(body['content'])}.")
        if not self.request.body_exists and not body["required"]:
            return
        try:
            self.call.body = await self.decoded(media, kind)
        except (ValueError, LookupError) as error:
            self.errors.append(f"body: it is not valid {kind}: {error}")
            return
        if not isinstance(self.call.body, bytes):
            self.errors += self.schemas.errors(media, self.call.body, "body")

    async def decoded(self, media: dict[str, Any], kind: str) -> Any:
        if is_json(kind):
            return parse_json(await self.request.read())
        if kind == "application/x-www-form-urlencoded":
            pairs = pairs_in(await self.request.text())
        elif kind == "multipart/form-data":
            pairs = [(name, self.part(name, part)) for name, part in (await self.request.post()).items()]
        else:
            return await self.request.text() if kind == "text/plain" else await self.request.read()
        values, used = self.values(media["fields"], pairs, "body")
        return self.schemas.typed(
            media, {key: unquote(text) for key, text in pairs if key not in used} | values
        )

    def part(self, name: str, part: Any) -> str:
        """In the body, a file's name stands for it."""
        if isinstance(part, web.FileField):
            self.call.files.setdefault(name, []).append(part)
            return _encoded(part.filename)
        return _encoded(part if isinstance(part, str) else bytes(part).decode(errors="replace"))


def _encoded(text: str) -> str:
    return quote(text, safe=",=", errors="replace")
