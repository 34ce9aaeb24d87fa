"""A statement with `:named` parameters, as each database takes it. A value never becomes part of the text."""

from __future__ import annotations

import re

from surefoot.core.errors import ConfigError

_TOKEN = re.compile(
    r"""(?P<remark>--[^\n]*|/\*.*?\*/)
    | (?P<text>\b[Ee]'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|`[^`]*`|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)|::)
    | \b(?P<negated>NOT\s+)?IN\s*(?P<open>\(\s*)?:(?P<list>[^\W\d]\w*)(?(open)\s*\))
    | (?<![\w\]]):(?P<name>[^\W\d]\w*)
    | (?P<end>;)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_CONTROL = re.compile(r"\s*(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|PREPARE)\b", re.IGNORECASE)


class Statement:
    """`lists` are the parameters that hold one, for which `IN (:ids)` means any of them."""

    def __init__(self, text: str, lists: frozenset[str]) -> None:
        self.names: list[str] = []
        self._lists = lists
        bare = _TOKEN.sub(lambda found: " " if found["remark"] else "_" if found["text"] else found[0], text)
        if not bare.strip(" \t\r\n;") or ";" in bare.rstrip(" \t\r\n;"):
            raise ConfigError("Its query is not one statement.", hint="Give several as a list.")
        if found := _CONTROL.match(bare):
            raise ConfigError(f"Its query has {found[1]}.", hint="Take it out: each call is one transaction.")
        self.sqlite = _TOKEN.sub(lambda found: self._written(found, postgres=False), text)
        self.postgres = _TOKEN.sub(lambda found: self._written(found, postgres=True), text)

    def _written(self, found: re.Match[str], *, postgres: bool) -> str:
        name = found["name"] or found["list"]
        if name is None:
            return "" if found["end"] else found[0]
        if name not in self.names:
            self.names.append(name)
        mark, negated = f"{'$' if postgres else '?'}{self.names.index(name) + 1}", found["negated"] or ""
        if found["name"]:
            return mark
        if name not in self._lists:
            return f"{negated}IN ({mark})"
        if postgres:
            return f"<> ALL({mark})" if negated else f"= ANY({mark})"
        return f"{negated}IN (SELECT value FROM json_each({mark}))"
