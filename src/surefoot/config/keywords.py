"""Slips in a schema that the user wrote.

JSON Schema ignores a keyword that it does not know, so a misspelt one would quietly check nothing.
"""

from __future__ import annotations

import difflib
from typing import Any

from surefoot.core.errors import ConfigError

_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NESTED = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *(
        "additionalProperties",
        "unevaluatedProperties",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
    ),
}
_PLAIN = {
    *("type", "enum", "const", "required", "dependentRequired", "dependencies", "format", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema", "discriminator"),
}
_KNOWN = _MAPS | _NESTED | _PLAIN


def check_keywords(schema: Any, where: str = "The schema") -> None:
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword not in _KNOWN and not keyword.startswith(("$", "x-")):
            near = difflib.get_close_matches(keyword, _KNOWN, n=1, cutoff=0.7)
            hint = (
                f"Did you mean {near[0]!r}?"
                if near
                else "Put arguments under `properties`, and notes under x-…."
            )
            if keyword == "nullable":
                hint = 'Write type: [string, "null"].'
            raise ConfigError(f"{where} has {keyword!r}, which is no keyword of JSON Schema.", hint=hint)
        if keyword in _MAPS and isinstance(value, dict):
            for name, inner in value.items():
                check_keywords(inner, f"The schema of {name!r}")
        elif keyword in _NESTED:
            for inner in value if isinstance(value, list) else [value]:
                check_keywords(inner, where)
