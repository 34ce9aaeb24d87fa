"""Seeded values for a JSON Schema. Most fit it, and the caller keeps those that do."""

import re._parser
import string

_TEXTS = ["plain", "two words", "a&b=c+d", "中文", "50%", "x,y;z?#", "'q\"<"]
_FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:30:00+08:00",
    "email": "ann@example.com",
    "uri": "https://example.com/a?b=c&d",
    "uuid": "3fa85f64-5717-4562-b3fc-2c963f66afa6",
}


class Generator:
    def __init__(self, root, random, fullness):
        self.root, self.random, self.fullness = root, random, fullness

    def value(self, schema, depth=0):
        schema = self.flat(schema)
        if "const" in schema or "enum" in schema:
            return schema["const"] if "const" in schema else self.random.choice(schema["enum"])
        kind = schema.get("type") or ("object" if "properties" in schema else "string")
        kind = self.random.choice(kind) if isinstance(kind, list) else kind
        return getattr(self, kind)(schema, depth)

    def flat(self, schema):
        schema = dict(schema) if isinstance(schema, dict) else {}
        parts = list(schema.pop("allOf", []))
        if "$ref" in schema:
            parts.append(self.root["$defs"][schema.pop("$ref").rpartition("/")[2]])
        parts += [self.random.choice(schema.pop(key)) for key in ("oneOf", "anyOf") if key in schema]
        for part in map(self.flat, parts):
            merged = {"required": [*part.get("required", []), *schema.get("required", [])]}
            if "properties" in part:
                merged["properties"] = part["properties"] | schema.get("properties", {})
            schema = part | schema | merged
        return schema

    def object(self, schema, depth):
        properties = schema.get("properties", {})
        chance = self.fullness / max(1, depth) ** 2 * min(1, 12 / (len(properties) or 1)) * (depth < 5)
        names = [*schema.get("required", []), *(n for n in properties if self.random.random() < chance)]
        value = {name: self.value(properties.get(name, {}), depth + 1) for name in dict.fromkeys(names)}
        if not properties and isinstance(schema.get("additionalProperties"), dict) and depth < 5:
            value["extra"] = self.value(schema["additionalProperties"], depth + 1)
        return value

    def array(self, schema, depth):
        count = max(schema.get("minItems", 0), self.random.randint(1, 2) * (depth < 5))
        return [
            self.value(schema.get("items", {}), depth + 1)
            for _ in range(min(count, schema.get("maxItems", count)))
        ]

    def string(self, schema, depth):
        if "pattern" in schema:
            return self.matching(re._parser.parse(schema["pattern"]))
        if schema.get("contentEncoding") == "base64":
            return "AP8QgA=="
        text = _FORMATS.get(schema.get("format")) or self.random.choice(_TEXTS)
        return text.ljust(schema.get("minLength", 0), "a")[: schema.get("maxLength")]

    def integer(self, schema, depth):
        least = schema.get("minimum", schema.get("exclusiveMinimum", -10) + 1)
        return int(min(max(least, self.random.randint(-5, 100)), schema.get("maximum", 10**9)))

    def number(self, schema, depth):
        return self.integer(schema, depth) + (0 if "maximum" in schema else 0.25)

    def boolean(self, schema, depth):
        return self.random.random() < 0.5

    def null(self, schema, depth):
        return None

    def matching(self, pattern):
        return "".join(self.piece(str(code), argument) for code, argument in pattern)

    def piece(self, code, argument):
        match code:
            case "LITERAL":
                return chr(argument)
            case "RANGE":
                return chr(self.random.randint(*argument))
            case "IN" | "BRANCH":
                choices = argument[1] if code == "BRANCH" else [[item] for item in argument]
                return self.matching(self.random.choice(choices))
            case "SUBPATTERN":
                return self.matching(argument[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = argument
                return "".join(self.matching(inner) for _ in range(min(most, max(least, 3))))
            case "CATEGORY" | "ANY" | "NOT_LITERAL":
                return self.random.choice(string.digits)
        return ""
