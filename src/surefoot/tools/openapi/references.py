"""Following `$ref` within one document. Nothing outside it is ever read."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from urllib.parse import unquote

from surefoot.core.errors import ConfigError

Path = tuple[str | int, ...]
"""The keys that lead to a node of the document."""


class Unusable(ConfigError):
    """A part of a document has no one meaning, or cannot be sent. The rest of the document still serves."""

    code = "unusable_operation"


def mapping(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def listed(node: Any) -> list[Any]:
    """A list, where documents also write a lone item or nothing."""
    return node if isinstance(node, list) else [] if node is None else [node]


def text(node: Any) -> str:
    return str(node).strip() if type(node) in (str, int, float) else ""


def is_set(node: Any) -> bool:
    return node is True or (isinstance(node, str) and node.lower() == "true")


def reference_of(node: Any) -> str | None:
    ref = node.get("$ref") if isinstance(node, dict) else None
    return ref if isinstance(ref, str) else None


class References:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._found: dict[str, tuple[Any, Path]] = {}

    def lookup(self, ref: str) -> tuple[Any, Path]:
        """The node that one reference names, and its path."""
        if ref not in self._found:
            self._found[ref] = self._find(ref.strip())
        return self._found[ref]

    def follow(self, node: Any, at: Path = ()) -> tuple[Any, Path]:
        """The node at the end of a chain of references, under what was written beside them, and its path."""
        seen = set()
        while (ref := reference_of(node)) is not None:
            if ref in seen:
                raise Unusable(f"The $ref {ref!r} leads back to itself.", hint="Break the loop.")
            seen.add(ref)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node, at = self.lookup(ref)
            if beside and isinstance(node, dict):
                node = node | beside
        return node, at

    def _find(self, ref: str) -> tuple[Any, Path]:
        base, _, fragment = ref.partition("#")
        if not base and fragment.strip("/"):
            for pointer in (unquote(fragment), fragment):
                keys = [key.replace("~1", "/").replace("~0", "~") for key in pointer.lstrip("/").split("/")]
                if found := self._at(keys):
                    return found
        if bare := self._at(["definitions", ref]) or self._at(["components", "schemas", ref]):
            return bare
        if len(named := self._named.get(ref, [])) == 1:
            return named[0]
        if base:
            hint = "Bundle the document into one file."
            raise Unusable(f"The $ref {ref!r} is outside the document, and is not fetched.", hint=hint)
        raise Unusable(f"The $ref {ref!r} leads nowhere.", hint="Correct it, or add what it names.")

    def _at(self, keys: list[str]) -> tuple[Any, Path] | None:
        node: Any = self._root
        path: list[str | int] = []
        for key in keys:
            if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
                path.append(int(key))
            elif isinstance(node, dict) and key in node:
                path.append(key)
            else:
                return None
            node = node[path[-1]]
        return node, tuple(path)

    @cached_property
    def _named(self) -> dict[str, list[tuple[Any, Path]]]:
        """Schemas by `$id`, by `$anchor`, and by the pointer that they had before they were pasted in."""
        named: dict[str, list[tuple[Any, Path]]] = {}
        waiting: list[tuple[Any, Path]] = [(self._root, ())]
        while waiting:
            node, at = waiting.pop()
            if isinstance(node, dict):
                names = [text(node.get("$id")), f"#{text(node.get('$anchor'))}"]
                if (pointer := "#/" + "/".join(map(str, at[-2:]))).startswith(("#/$defs/", "#/definitions/")):
                    names.append(pointer)
                for name in names:
                    if name.strip("#") and all(node != other for other, _ in named.get(name, ())):
                        named.setdefault(name, []).append((node, at))
            children = node.items() if isinstance(node, dict) else enumerate(node)
            waiting += [(child, (*at, key)) for key, child in children if isinstance(child, dict | list)]
        return named
