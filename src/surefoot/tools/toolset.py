"""Groups of tools, such as an API's or a server's. A group's members may change while agents use it."""

from __future__ import annotations

import logging
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Self

from surefoot.core.errors import ConfigError, suggestion
from surefoot.tools.tool import Tool


class Toolset:
    """An agent that has one among its `tools` follows its changes, from each run's next turn."""

    def __init__(self, tools: Iterable[Tool] = (), *, name: str = "") -> None:
        self.name = name
        self.trouble = ""
        """Why it has no tools just now, if it is optional and down."""
        self._followers: list[weakref.WeakMethod[Callable[[], None]]] = []
        self.tools: tuple[Tool, ...] = ()
        self.update(tools)

    def update(self, tools: Iterable[Tool]) -> None:
        """Replace the members. Any thread may call this."""
        self.tools = tuple(self._member(tool) for tool in tools)
        self._followers = [follower for follower in self._followers if follower()]
        for follower in self._followers:
            try:
                if method := follower():
                    method()
            except Exception:  # the others must still hear of it
                logging.getLogger("surefoot").exception(
                    "A change to the tools of %r was not followed", self.name
                )

    def follow(self, method: Callable[[], None]) -> None:
        """Have a method called after each change, for as long as its object lives."""
        self._followers.append(weakref.WeakMethod(method))

    def close(self) -> None:
        """Let go of what the group holds, such as a server's process, once its calls have ended."""

    def _member(self, tool: Tool) -> Tool:
        if tool.group or not self.name:
            return tool
        member = tool.replace()
        member.group, member.full_name = self.name, f"{self.name}.{tool.full_name}"
        return member

    def __getitem__(self, name: str) -> Tool:
        by_name = {tool.name: tool for tool in self.tools}
        if name not in by_name:
            raise ConfigError(f"There is no tool {name!r}.", hint=suggestion(name, by_name, "tools"))
        return by_name[name]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools)

    def __len__(self) -> int:
        return len(self.tools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def distinct(tools: Iterable[Tool]) -> list[Tool]:
    """Where names clash, the members of groups get their group's name in front."""
    tools = list(dict.fromkeys(tools))
    uses = Counter(tool.name for tool in tools)
    return [_qualified(tool) if tool.group and uses[tool.name] > 1 else tool for tool in tools]


def _qualified(tool: Tool) -> Tool:
    renamed = tool.replace()
    renamed.name = f"{tool.group}_{tool.name}"
    return renamed


@dataclass(kw_only=True)
class Selection:
    """Which of a source's tools to take, and with what settings.

    A pattern may hold `*`, and matches a tool's name, `tag:` and one of its tags, or another of its labels.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    prefix: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """For every tool."""
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For the tools that each pattern matches; a later one wins."""

    def __post_init__(self) -> None:
        if self.include == []:
            raise ConfigError("include is empty.", hint="Name some tools, or leave it out to have them all.")
        self.include, self.exclude = ([p] if isinstance(p, str) else p for p in (self.include, self.exclude))

    def takes(self, labels: Sequence[str]) -> bool:
        included = not self.include or any(matches(pattern, labels) for pattern in self.include)
        return included and not any(matches(pattern, labels) for pattern in self.exclude)

    def settings(self, labels: Sequence[str], inferred: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords for `Tool`: what the source inferred, under what the user chose. Tags add up."""
        settings = dict(inferred)
        for chosen in (self.options, *(o for p, o in self.overrides.items() if matches(p, labels))):
            settings |= {**chosen, "tags": (*settings.get("tags", ()), *chosen.get("tags", ()))}
        return settings

    def check_used(self, all_labels: Iterable[Sequence[str]]) -> None:
        """A misspelt pattern would leave a tool in, or without its approval, so it is an error."""
        labels = list(dict.fromkeys(label for labels in all_labels for label in labels))
        for pattern in (*self.include, *self.exclude, *self.overrides):
            if not matches(pattern, labels):
                raise ConfigError(f"No tool matches {pattern!r}.", hint=suggestion(pattern, labels, "names"))


def labels_of(name: str, tags: Iterable[str], *others: str) -> list[str]:
    return [name, *(f"tag:{tag}" for tag in tags), *others]


def matches(pattern: str, labels: Sequence[str]) -> bool:
    return any(label == pattern or fnmatchcase(label, pattern) for label in labels)
