"""The `handlers.py` of a generated service. A document's text enters it only as string literals and names."""

from __future__ import annotations

import builtins
import keyword
import re
import textwrap
import unicodedata
from typing import Any

from surefoot.tools.openapi.spec import Operation

_HEAD = '''"""One handler for each operation. Replace each `return call.example()` with your own code.

A handler runs only for a request that fits the document. It may be sync or async.
It gets `call.path`, `call.query`, `call.header`, `call.cookie`, `call.body` and `call.files`.
It returns the body of a success, or `Reply(body, status=404)`. That is checked against the document too.
"""

from service import Call, Reply, handles
'''

_HANDLER = """

@handles({label})
async def {name}(call: Call) -> Reply | object:
{summary}    return call.example()  # TODO: {note}
"""


def handlers_source(served: list[tuple[Operation, dict[str, Any]]]) -> str:
    taken = {*keyword.kwlist, *dir(builtins), "handles", "call"}
    source = _HEAD
    for operation, entry in served:
        name = _function_name(operation.name)
        while name in taken:
            name += "_"
        taken.add(name)
        summary = textwrap.shorten(operation.summary or operation.description, 10_000)[:100]
        source += _HANDLER.format(
            label=repr(operation.label),
            name=name,
            summary=f"    {summary!r}\n" if summary else "",
            note="answers with the document's example" if "example" in entry else "answers 501",
        )
    return source


def _function_name(name: str) -> str:
    # Python compares names in this normal form, so two that differ only outside it would be one.
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).lower()
    words = "".join(c if c.isalnum() and f"a{c}".isidentifier() else " " for c in spaced).split()
    joined = "_".join(words)[:80]
    return joined if joined.isidentifier() else f"operation_{joined}".rstrip("_")
