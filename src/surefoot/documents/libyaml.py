"""What libyaml needs around it: help with the YAML 1.2 that it misreads, and errors that name a fix."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import yaml

from surefoot.core.codec import valid_text
from surefoot.core.errors import ConfigError
from surefoot.documents.source import Position, Source, end_of

WIDE_COLON = "Replace the full-width colon ： after the key with an ASCII colon and a space."
ODD_SPACE = "Replace it with plain spaces."

_ODD_CHARACTER = "[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
_SURROGATE_ESCAPES = r"\\(?<!\\\\)u[dD][89a-fA-F][0-9a-fA-F]{2}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?"
_TAB_OPENING_A_BLOCK = r"([:-] +[|>][-+]? *\n(?: *\n)*+ +)\t"
_TAB_ON_AN_EMPTY_LINE = r"(?m)^\t[ \t]*+(?=#|$)"
_ANCHOR_OR_ALIAS = r"([&*])(?<![^\s\[{,][&*])([\w.-]+)"


class Disguise:
    """The text, with a plain word standing in for each thing that libyaml would refuse or change.

    It follows YAML 1.1, where U+0085 and U+2028 end a line and anchors are ASCII. Published API documents
    also hold stray control characters, emoji as two escapes, and descriptions that start with a tab.
    """

    def __init__(self, text: str) -> None:
        self._prefix = "Z" + os.urandom(6).hex()
        self._words: dict[str, str] = {}
        self._originals: list[str] = []
        if not text.isascii() or "\x7f" in text:
            text = re.sub(_ODD_CHARACTER, lambda found: self._word(found[0]), text)
        if "\\u" in text:
            text = re.sub(_SURROGATE_ESCAPES, lambda found: self._word(found[0]), text)
        if "\t" in text:
            text = re.sub(_TAB_ON_AN_EMPTY_LINE, "", text)
            text = re.sub(_TAB_OPENING_A_BLOCK, lambda found: found[1] + self._word("\t"), text)
        if "&" in text:
            text = re.sub(_ANCHOR_OR_ALIAS, self._anchor, text)
        self.text = text

    def _anchor(self, found: re.Match[str]) -> str:
        sign, name = found.groups()
        return found[0] if name.isascii() and "." not in name else sign + self._word(name)

    def _word(self, original: str) -> str:
        if original not in self._words:
            self._words[original] = f"{self._prefix}{len(self._originals)}_"
            self._originals.append(self.undo(original))
        return self._words[original]

    def undo(self, text: str, *, escapes: bool = False) -> str:
        def original(found: re.Match[str]) -> str:
            text = self._originals[int(found[1])]
            return valid_text(json.loads(f'"{text}"')) if escapes and text[0] == "\\" else text

        return re.sub(self._prefix + r"(\d+)_", original, text) if self._prefix in text else text

    def text_of(self, scalar: Any) -> str:
        text: str = scalar.value
        if not self._words:
            return text
        tab = self._words.get("\t")
        if tab and scalar.style == ">" and tab in text:
            # A line that starts with a tab is not folded, as PyYAML's own slow scanner knows.
            block = self.text[scalar.start_mark.index : scalar.end_mark.index]
            text = yaml.load(block.replace(tab, "\t"), yaml.BaseLoader)
        return self.undo(text, escapes=scalar.style == '"')


def position_of(mark: Any) -> Position:
    return mark.line + 1, mark.column + 1


def syntax_error(source: Source, disguise: Disguise, error: Any) -> ConfigError:
    if isinstance(error, yaml.reader.ReaderError):
        position = end_of(disguise.text.encode()[: error.position].decode(errors="replace"))
        cause = f"the control character U+{error.character:04X} is not allowed."
        return source.error(position, cause, "Remove it, or save the file as UTF-8 if it is UTF-16.")
    position = position_of(error.problem_mark)
    start = position_of(error.context_mark or error.problem_mark)
    problem, context = error.problem, error.context or ""
    if "nesting depth" in problem:  # its scanner reads ahead, and has a limit of its own
        return source.too_deep(position)
    if "simple key" in context:  # the fault is in the key, and is noticed only on the next line
        position = start
    lines = source.text.split("\n", position[0])[: position[0]]
    if lines[-1][position[1] - 1 : position[1]] == "\t" or "tab character" in problem:
        return source.error(position, "a tab cannot indent YAML.", "Replace the tab with spaces.")
    if lines[-1].startswith("```"):
        return source.error(position, "a Markdown fence is not YAML.", "Remove the lines of backticks.")
    # A key with the wrong colon reads as text, which runs on until a line with the right one.
    suspect = None
    for number in range(len(lines), 0, -1):
        if found := re.match(r"[\s-]*+[^\s:：#]+(：|:[\xa0\u3000])", lines[number - 1]):
            suspect = (number, found.end()), found[1]
        elif number < len(lines) and lines[number - 1].strip():
            break
    if suspect and "quoted" not in context:
        if suspect[1] == "：":
            return source.error(suspect[0], "a full-width colon does not end a key.", WIDE_COLON)
        return source.error(suspect[0], "a no-break or full-width space follows the colon.", ODD_SPACE)
    where = f" ({context} that starts at line {start[0]})" if context and start[0] != position[0] else ""
    return source.error(position, f"not valid YAML: {problem}{where}.", _hint(f"{context} {problem}"))


def _hint(trouble: str) -> str:
    hints = {
        "escape": "Use single quotes around text with backslashes, such as a Windows path or a pattern.",
        "hexdecimal": "Use single quotes around text with backslashes, such as a Windows path or a pattern.",
        "quoted scalar": "Close the quotes.",
        "flow": "Close each bracket, put commas between items, and quote text such as '${NAME}'.",
        "simple key": "Put a colon and a space after the key.",
        "mapping values": "Quote text that holds `: `, and check the indentation and the line above.",
        "block mapping": "Indent the keys of one mapping alike, and quote all of a value or none of it.",
        "block collection": "Indent the items of one list alike.",
    }
    return next((hint for sign, hint in hints.items() if sign in trouble), "Put the value in quotes.")
