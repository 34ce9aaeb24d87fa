"""A tool's settings as the file writes them, as the keywords of the Python API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from surefoot import tools
from surefoot.config import modules, secrets
from surefoot.config.keywords import check_keywords
from surefoot.config.links import Named, ToolProbe
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import Retry
from surefoot.tools.lookup import Lookup

_THROTTLE = ("rate_limit", "max_concurrency", "max_wait_ms")
_PROBES = ("url", "python", "tool")


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def contract(written: Any, contracts: Mapping[str, Any]) -> Any:
    if not isinstance(written, str):
        check_keywords(written)
        return written
    name = written.removeprefix("json:")
    if name not in contracts:
        raise ConfigError(f"There is no contract {name!r}.", hint=suggestion(name, contracts, "contracts"))
    return contracts[name]


def _renamed(written: Mapping[str, Any], **names: str) -> dict[str, Any]:
    """The keywords that were written under these other names, with milliseconds as seconds."""
    found = {ours: (theirs, written[theirs]) for ours, theirs in names.items() if theirs in written}
    return {
        ours: value / 1000 if theirs.endswith("_ms") else value for ours, (theirs, value) in found.items()
    }


class Translation:
    def __init__(self, section: Section, contracts: Mapping[str, Any], place: tuple[str, ...]) -> None:
        self.section = section
        self._contracts = contracts
        self.place = place

    def keywords(self, written: Mapping[str, Any], *under: str) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        for key, value in written.items():
            if key not in _THROTTLE:
                with self.section.at(*self.place, *under, key):
                    keywords |= self._keyword(key, value)
        if any(key in written for key in _THROTTLE):
            rate = _renamed(written.get("rate_limit", {}), calls="calls", per="per_ms")
            rest = _renamed(written, at_once="max_concurrency", wait="max_wait_ms")
            keywords["throttle"] = tools.Throttle(**rate, **rest)
        return keywords

    def _keyword(self, key: str, value: Any) -> dict[str, Any]:
        section = self.section
        match key:
            case "input_schema" | "output_contract":
                return {key.replace("contract", "schema"): contract(value, self._contracts)}
            case "retry_policy":
                names = {
                    "attempts": "max_attempts",
                    "backoff": "backoff_base_ms",
                    "max_backoff": "backoff_max_ms",
                }
                listed_errors = _renamed(value, retryable_errors="retryable_errors")
                return {"retry": Retry(**_renamed(value, **names)), **listed_errors}
            case "breaker":
                chosen = _renamed(
                    {} if isinstance(value, bool) else value, failures="failures", seconds="open_ms"
                )
                value = None if value is False else tools.Breaker(**chosen)
            case "health":
                value = self._health({"url": value} if isinstance(value, str) else value)
            case "fallback":
                value = _fallback({"tool": value} if isinstance(value, str) else value)
            case "reconcile":
                value = {"tool": value} if isinstance(value, str) else value
                value = Lookup(Named(value["tool"]), value.get("arguments"), value.get("result"))
            case "compensation":
                value = {"tool": value} if isinstance(value, str) else value
                value = tools.Compensation(Named(value["tool"], "write"), value.get("arguments"))
            case "approval" if not isinstance(value, bool):
                value = [_approval(rule) for rule in (value if isinstance(value, list) else [value])]
            case "cleanup":
                fields = value.get("replace", {}).items()
                pairs = {field: [(r["pattern"], r.get("with", "")) for r in rules] for field, rules in fields}
                value = tools.Cleanup(pairs, enums=value.get("enums", False))
            case "tags" | "examples" | "query" | "include" | "exclude":
                value = listed(value)
            case "env" | "headers" | "credentials" | "security":
                value = secrets.secrets(value, section)
            case "auth":
                value = secrets.auth(value, section)
            case "cwd":
                value = section.path(value)
            case "database":
                value = secrets.secret(value, section)
                value = section.path(value) if isinstance(value, str) and "://" not in value else value
            case "response" if ":" in value:
                value = modules.resolve(value, section.folder)
            case "overrides":
                value = {pattern: self.keywords(chosen, key, pattern) for pattern, chosen in value.items()}
        return {key.removesuffix("_ms"): value / 1000 if key.endswith("_ms") else value}

    def _health(self, written: dict[str, Any]) -> tools.Health:
        folder = self.section.folder
        match [kind for kind in _PROBES if kind in written]:
            case ["url"]:
                if "://" not in written["url"]:
                    raise ConfigError(
                        "The health probe's URL is not whole.", hint="Start it with http:// or https://."
                    )
                ask = tools.from_http("health", written["url"], effect="read", response=lambda response: None)
                probe: Any = ask.run
            case ["python"]:
                probe = modules.resolve(written["python"], folder)
            case ["tool"]:
                probe = ToolProbe(Named(written["tool"]), written.get("arguments", {}))
            case _:
                raise ConfigError("health needs just one probe.", hint=f"Give one of: {', '.join(_PROBES)}.")
        return tools.Health(
            probe, **_renamed(written, every="interval_ms", timeout="timeout_ms", failures="failures")
        )


def _approval(written: Any) -> tools.Approval:
    if not isinstance(written, dict):
        raise ConfigError("A rule is not a mapping.", hint="Give it when, by, expires_ms or reason.")
    return tools.Approval(**_renamed(written, when="when", by="by", expires="expires_ms", reason="reason"))


def _fallback(written: dict[str, Any]) -> tools.Fallback:
    if written.get("tool") == "last_good":
        raise ConfigError("There is no tool 'last_good'.", hint="Write fallback: {last_good: true}.")
    last_good = written.get("last_good", False)
    if "max_age_ms" in written and not last_good:
        raise ConfigError("max_age_ms is for the last good result.", hint="Add last_good: true.")
    return tools.Fallback(
        tool=Named(written["tool"]) if "tool" in written else None,
        last_good=written["max_age_ms"] / 1000 if "max_age_ms" in written else last_good,
        value=written.get("value", UNSET),
    )
