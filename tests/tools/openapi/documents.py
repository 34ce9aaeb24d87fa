"""Small documents for tests."""

from surefoot.tools import from_openapi

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
UNUSED = "http://127.0.0.1:9"
"""For tools that are never called."""


def document(operation, path="/x", method="post", version="3.0.3", schemas=None, **top):
    kind = {"swagger": version, "definitions": schemas or {}} if version == "2.0" else {"openapi": version}
    components = {"schemas": schemas or {}, **top.pop("components", {})}
    return {**kind, "components": components, "paths": {path: {method: operation}}, **top}


def only_tool(source, base_url=UNUSED, **options):
    (tool,) = from_openapi(source, base_url=base_url, **options)
    return tool


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def parameter(name, location, schema=STRING, **rest):
    return {"name": name, "in": location, "schema": schema, **rest}


def body(schema, media_type="application/json", **media):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema, **media}}}}


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


async def send(api, source, /, **arguments):
    """The request that the document's one tool makes of arguments that its contract takes."""
    tool = only_tool(source, api.url)
    tool.input.check(arguments)
    await tool(**arguments)
    return api.last
