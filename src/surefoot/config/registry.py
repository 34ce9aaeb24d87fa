"""An app's tools, by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial

from msgspec import Struct

from surefoot.config import links
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError, suggestion
from surefoot.tools import Health, Tool, Toolset
from surefoot.tools.toolset import distinct, labels_of, matches


class Entry(Struct, frozen=True):
    """What one entry under `tools` made, and where it stands."""

    built: Tool | Toolset
    section: Section
    place: tuple[str, ...]
    recipe: str
    """Equal for two entries that would build the same."""
    notes: tuple[str, ...] = ()
    """The warnings from building it."""


class Registry(Mapping[str, Tool]):
    """A member of a group also answers to `group.name`."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        self._groups = {name: e.built for name, e in entries.items() if isinstance(e.built, Toolset)}
        members = [
            (name, tool)
            for name, entry in entries.items()
            for tool in (entry.built if isinstance(entry.built, Toolset) else [entry.built])
        ]
        self._tools: dict[str, Tool] = {}
        self._owners: dict[str, str] = {}
        self._long_names: dict[str, str] = {}
        for (owner, first), tool in zip(members, distinct(tool for _, tool in members), strict=True):
            if tool.name in self._tools:
                with self._at(owner):
                    raise ConfigError(f"Two tools are named {tool.name!r}.", hint="Give a group a prefix.")
            self._tools[tool.name], self._owners[tool.name] = tool, owner
            if tool.group:
                self._long_names[f"{owner}.{first.name}"] = tool.name
        healths: dict[Health, Health | None] = {}
        for link in (
            partial(links.with_lookups, healths=healths),
            links.with_compensation,
            links.with_stand_in,
        ):
            for name, tool in list(self._tools.items()):
                with self._at(self._owners[name]):
                    self._tools[name] = link(tool, partial(self._find, tool.group))
        for name, tool in list(self._tools.items()):
            with self._at(self._owners[name]):
                if tool.substitute and (cheaper := self._find(tool.group, tool.substitute)):
                    self._tools[name] = tool.replace(substitute=cheaper)

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name if name in self._tools else self._long_names[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def place(self, tool: Tool) -> str:
        entry = self.entries[self._owners[tool.name]]
        return entry.section.document.place(entry.place)

    def select(self, pattern: str, others: Iterable[str] = ()) -> list[Tool]:
        """A tool, a group, `tag:NAME`, or a pattern with `*`. `others` are names to suggest too."""
        if pattern in self._groups:
            return [tool for name, tool in self._tools.items() if self._owners[name] == pattern]
        if pattern in self:
            return [self[pattern]]
        long_names = {name: long for long, name in self._long_names.items()}
        labels = {n: labels_of(n, t.tags, long_names.get(n, n)) for n, t in self._tools.items()}
        found = [self._tools[name] for name in labels if matches(pattern, labels[name])]
        if found or any(group.trouble for group in self._groups.values()):
            return found
        known = [*self._groups, *others, *(label for names in labels.values() for label in names)]
        raise ConfigError(f"There is no tool {pattern!r}.", hint=suggestion(pattern, known, "tools"))

    def _find(self, group: str, name: str) -> Tool | None:
        if found := self.get(f"{group}.{name}") or self.get(name):
            return found
        if self.select(name):
            raise ConfigError(f"{name!r} is not a single tool.", hint="Name one.")
        return None

    def _at(self, owner: str) -> AbstractContextManager[None]:
        return self.entries[owner].section.at(*self.entries[owner].place)
