"""Vectors from a server that speaks OpenAI's `/embeddings`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import msgspec

from surefoot.core.errors import ConfigError, SurefootError
from surefoot.net.hiding import redact
from surefoot.net.pool import pooled
from surefoot.net.proxy import proxy_for
from surefoot.search.local import unit_rows
from surefoot.search.text import clipped

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

_OPENAI = "https://api.openai.com/v1"
_BATCH, _OTHERS_BATCH = 128, 10  # some services refuse more than ten
_QUERY_SECONDS, _BATCH_SECONDS = 10, 60
_HINT = "Check OPENAI_BASE_URL (with /v1), OPENAI_API_KEY and the model in SUREFOOT_EMBEDDER."


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Item]


class RemoteEmbedder:
    def __init__(self, model: str) -> None:
        if not model:
            raise ConfigError("SUREFOOT_EMBEDDER names no model.", hint="Try openai:text-embedding-3-small.")
        self._model = model

    @property
    def name(self) -> str:
        """Two servers may mean different models by one name."""
        return f"openai:{self._model}@{_Server().host}"

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Floats:
        server = _Server()
        rows: list[Floats] = []
        size = _BATCH if server.is_official else _OTHERS_BATCH
        for start in range(0, len(texts), size):
            batch = [clipped(text).strip() or "." for text in texts[start : start + size]]  # "" is refused
            body = await server.post(
                {"model": self._model, "input": batch}, _QUERY_SECONDS if query else _BATCH_SECONDS
            )
            try:
                items = sorted(msgspec.json.decode(body, type=_Reply).data, key=lambda item: item.index)
            except ValueError as error:
                raise server.failure(f"sent no embeddings: {error}") from None
            sizes = {len(item.embedding) for item in items} | {len(row) for row in rows[:1]}
            if len(items) != len(batch) or len(sizes) != 1 or 0 in sizes:
                raise server.failure(f"sent {len(items)} vectors of sizes {sizes} for {len(batch)} texts.")
            rows.extend(unit_rows([item.embedding for item in items]))
        return unit_rows(rows)


class _Server:
    """As the environment names it now."""

    def __init__(self) -> None:
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        try:
            self._base = urlsplit(os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI)
            valid = self._base.scheme in ("http", "https") and self._base.hostname and self._base.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError("OPENAI_BASE_URL is not an http:// or https:// address.", hint=_HINT)
        self.host = self._base.netloc.rpartition("@")[2]
        self.is_official = self.host == urlsplit(_OPENAI).netloc
        if self.is_official and not self._key:
            raise ConfigError("There is no API key for embeddings: OPENAI_API_KEY is not set.", hint=_HINT)
        self._proxy = proxy_for(self._base.scheme, self.host)

    async def post(self, request: dict[str, object], seconds: float) -> bytes:
        import aiohttp

        session = await pooled(
            "embeddings",
            lambda: aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(keepalive_timeout=4), cookie_jar=aiohttp.DummyCookieJar()
            ),
        )
        try:
            async with session.post(
                self._base._replace(path=self._base.path.rstrip("/") + "/embeddings").geturl(),
                json=request,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                proxy=self._proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # No cause is chained, because aiohttp's errors carry the request's headers.
            raise self.failure(f"cannot be reached: {str(error) or f'no answer in {seconds} s'}") from None
        if response.status >= 300:
            kind = ConfigError if response.status in (401, 404) else SurefootError
            raise self.failure(f"answered {response.status}: {body.decode(errors='replace')}", kind)
        return body

    def failure(self, what: str, kind: type[SurefootError] = SurefootError) -> SurefootError:
        secrets = [self._key, self._base.query, unquote(self._base.password or ""), self._proxy or ""]
        return kind(f"The embeddings server at {self.host} {redact(what, secrets)[:500]}", hint=_HINT)
