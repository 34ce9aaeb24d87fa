"""An app: the store, tools and agents of one file, which can be read again while it runs."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import warnings
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from surefoot.agent import Agent
from surefoot.config import logic, sources
from surefoot.config.agents import build_agents, build_schedules
from surefoot.config.registry import Entry, Registry
from surefoot.config.settings import Translation, contract
from surefoot.config.shape import Section
from surefoot.config.watch import Stamp, stamp, watching
from surefoot.core import codec
from surefoot.core.errors import ConfigError, SurefootError
from surefoot.documents import read_document
from surefoot.kernel.limits import Limits
from surefoot.runtime import Runtime
from surefoot.schedules import Schedule
from surefoot.store import DEFAULT_STORE
from surefoot.tools import Contract, Toolset

log = logging.getLogger("surefoot")


def load(path: str | os.PathLike[str] = "surefoot.yaml") -> App:
    """Read a file, start its MCP servers and build all that it holds, or raise `ConfigError`."""
    return App(path)


def store_of(path: str | os.PathLike[str]) -> str:
    """Just the store, for commands that need no tools."""
    section = Section(read_document(path))
    written: str = section.read("store").get("store", "")
    if "://" in written or written == ":memory:":
        return written
    if not written and (chosen := os.environ.get("SUREFOOT_STORE")):
        return chosen
    return str(section.path(written or DEFAULT_STORE))


class App:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.agents: dict[str, Agent] = {}
        self.tools = Registry({})
        self.schedules: list[Schedule] = []
        self._name = os.fspath(path)
        self._stamps: dict[Path, Stamp] = {}
        self._runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()
        self._reloading = threading.Lock()
        # Apart, since a server reports a change from the very loop that a reload may be waiting for.
        self._linking = threading.Lock()
        self.reload()
        self.store = store_of(path)
        self.limits = Limits(**self._config.get("limits", {}))

    def reload(self, *, refetch: bool = True) -> None:
        """Read the files again, and with `refetch` the documents at URLs. On an error nothing changes.

        Calls under way finish with their old tools. A tool whose entry is the same is kept, with its server.
        """
        with self._reloading:
            entries: dict[str, Entry] = {}
            before = self.tools.entries
            try:
                section = self._section(self.path)
                config = (
                    {"tools": self.path.name}
                    if sources.is_registry(section.document.value)
                    else section.read()
                )
                self._build(entries, config, section, refetch)
                with self._linking:
                    self._link(entries, config, section)
            except BaseException:
                _close(entries.values(), but=before.values())
                raise
            _close(before.values(), but=entries.values())

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        """Reload when a file changes, and on SIGHUP if this is the main thread. Errors are logged."""
        with watching(self._stamps, self._reload_or_log):
            yield

    def new_runtime(self, **options: Any) -> Runtime:
        """One with the app's store, agents, schedules and retention, that is not yet open."""
        days = self._config.get("retention_days")
        own = {
            "store": self.store,
            "limits": self.limits,
            "retention": None if days is None else days * 86400,
        }
        runtime = Runtime(agents=self.agents.values(), **{**own, "schedules": self.schedules, **options})
        self._runtimes.add(runtime)
        return runtime

    @contextlib.asynccontextmanager
    async def runtime(self, **options: Any) -> AsyncIterator[Runtime]:
        """An open one, which follows changes to the files."""
        with self.watch():
            async with self.new_runtime(**options) as runtime:
                yield runtime

    def close(self) -> None:
        """Stop its MCP servers."""
        _close(self.tools.entries.values(), but=())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _section(self, path: Path, *root: str) -> Section:
        self._stamps[path] = stamp(path)  # before it is read, so that no edit slips between
        name = self._name if path == self.path and Path(self._name).absolute() == path else path
        return Section(read_document(name, plain_integers=True), root)

    def _build(
        self, entries: dict[str, Entry], config: dict[str, Any], section: Section, refetch: bool
    ) -> None:
        contracts = config.get("contracts", {})
        for name, schema in contracts.items():
            with section.at("contracts", name):
                Contract(contract(schema, {}))
        written, above = config.get("tools", {}), ["tools"]
        if isinstance(written, str):
            with section.at("tools"):
                section, above = self._section(section.path(written), "tools"), []
            written = section.read()
        shared = codec.fingerprint(contracts)
        for name, entry in written.items():
            document, version = entry.get("openapi", ""), None
            if document and not sources.is_url(document):
                version = self._stamps[section.path(document)] = stamp(section.path(document))
            uses_contracts = b'_contract":"' in (text := codec.encode(entry)) or b'_schema":"' in text
            recipe = codec.fingerprint([entry, str(section.folder), version, uses_contracts and shared])
            old, place = self.tools.entries.get(name), (*above, name)
            if old and old.recipe == recipe and not (refetch and sources.is_url(document)):
                entries[name] = replace(old, section=section, place=place)
                continue
            with (
                section.at(*place),
                section.naming_variables(*place),
                warnings.catch_warnings(record=True, category=UserWarning, action="always") as caught,
            ):
                built = sources.build(name, entry, Translation(section, contracts, place))
            notes = tuple(
                section.with_names(str(note.message), *place)
                for note in caught
                if issubclass(note.category, UserWarning)
            )
            entries[name] = Entry(built, section, place, recipe, notes)
            for note in notes:
                log.warning("%s: %s", name, note)
            if isinstance(built, Toolset):
                built.follow(self._relink)

    def _link(self, entries: dict[str, Entry], config: dict[str, Any], section: Section) -> None:
        registry = Registry(entries)
        agents = build_agents(config, registry, section, self._section)
        definitions = logic.under_rules(config, agents, registry, section)
        schedules = build_schedules(config, agents, section)
        for name, agent in agents.items():
            agent.definition.succeed(definitions[name])
            if known := self.agents.get(name):
                known.definition.succeed(agent.definition)
        # One that was taken out is kept, since its runs may be under way.
        self.agents = {**self.agents, **agents}
        self.tools, self._config, self._main = registry, config, section
        for runtime in list(self._runtimes):
            for agent in agents.values():
                runtime.add(agent)
        self.schedules[:] = schedules

    def _relink(self) -> None:
        try:
            with self._linking:
                if self.tools.entries:
                    self._link(dict(self.tools.entries), self._config, self._main)
        except ConfigError as error:
            log.error("A server's tools changed, and the old ones stay in use. %s", error)

    def _reload_or_log(self, signalled: bool) -> None:
        try:
            self.reload(refetch=signalled)
        except Exception as error:
            trace = None if isinstance(error, SurefootError) else error
            log.error(
                "%s was not reloaded, and the old tools stay in use.\n%s", self._name, error, exc_info=trace
            )
        else:
            log.info("%s was reloaded: %d tools.", self._name, len(self.tools))


def _close(entries: Iterable[Entry], but: Iterable[Entry]) -> None:
    kept = {id(entry.built) for entry in but}
    for entry in entries:
        if isinstance(entry.built, Toolset) and id(entry.built) not in kept:
            entry.built.close()
