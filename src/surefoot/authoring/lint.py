"""Run a profile's rules over the operations of a document, or over tools."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from surefoot.authoring.operations import subjects_of
from surefoot.authoring.profiles import DUPLICATE_KEY, LEVELS, Profile, load_profile
from surefoot.authoring.rules import RULES, Level, Scope
from surefoot.authoring.subject import Subject
from surefoot.authoring.tools import Seen, subject_of
from surefoot.tools.openapi.spec import Source, Spec, load
from surefoot.tools.tool import Tool

AnyProfile = str | os.PathLike[str] | Profile


class Finding(Struct, frozen=True):
    level: Level
    rule: str
    place: str
    operation: str
    message: str
    fix: str

    def reaches(self, level: Level) -> bool:
        return LEVELS.index(self.level) <= LEVELS.index(level)

    def __str__(self) -> str:
        about = f" {self.operation}:" if self.operation else ""
        line = f"{self.place}: {self.level} [{self.rule}]{about} {self.message} Fix: {self.fix}"
        return " ".join(line.splitlines())  # CI reads a finding a line


def lint_openapi(document: Source | Spec, profile: AnyProfile = "default") -> list[Finding]:
    """Lint a file, a URL or a dict. Raises `ConfigError` if it cannot be read."""
    profile = load_profile(profile)
    spec = document if isinstance(document, Spec) else load(document)
    findings = []
    if spec.duplicate and (level := profile.levels.get(DUPLICATE_KEY)):
        place, cause = re.split(r"(?<=\d): (?=the key)", spec.duplicate.message, maxsplit=1)
        findings.append(Finding(level, DUPLICATE_KEY, place, "", "T" + cause[1:], spec.duplicate.hint))
    return findings + _lint(subjects_of(spec), profile)


def lint_tools(
    tools: Iterable[Tool], place: Callable[[Tool], str], profile: AnyProfile = "default"
) -> list[Finding]:
    """`place` says where a tool is defined. The kernel's own tools, such as `ask_person`, are passed over."""
    seen: Seen = {}
    subjects = [subject_of(t, place(t), seen) for t in dict.fromkeys(tools) if t.kind == "function"]
    return _lint(subjects, load_profile(profile))


def _lint(subjects: list[Subject], profile: Profile) -> list[Finding]:
    scope = Scope(profile, {subject.id: subject for subject in reversed(subjects)})
    rules = [(name, profile.levels[name], rule) for name, rule in RULES.items() if name in profile.levels]
    findings: dict[object, Finding] = {}
    for subject in subjects:
        for name, level, rule in rules:
            for at, message, fix in rule.check(subject, scope):
                place = subject.place(at)
                # A part that operations share is mended once, so it is reported once.
                is_shared = at[: len(subject.at)] != subject.at
                key = (name, place, message, None if is_shared else id(subject))
                findings.setdefault(key, Finding(level, name, place, subject.label, message, fix))
    return list(findings.values())
