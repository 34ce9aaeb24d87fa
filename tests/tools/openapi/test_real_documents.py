"""Published documents, against validators that share no code with the importer."""

import json
import os
import random
import re
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote

import jsonschema
import pytest
import yaml12
from jsonschema_path import SchemaPath
from openapi_core import Config, OpenAPI
from openapi_core.datatypes import RequestParameters
from werkzeug import Request
from werkzeug.datastructures import Headers, ImmutableMultiDict

from surefoot.tools import from_openapi
from tests.support.shared import shared_path
from tests.tools.openapi.generating import Generator

FOLDER = shared_path("data", "openapi")
INDEX = {entry["file"].partition("/")[0]: entry for entry in json.loads((FOLDER / "index.json").read_bytes())}
ROUNDS = int(os.environ.get("OPENAPI_ROUNDS", "3"))

OWNERS = [
    *("Account", "BankTransaction", "BankTransfer", "Contact", "CreditNote", "Invoice", "ManualJournal"),
    *("PurchaseOrder", "Quote", "Receipt", "RepeatingInvoice"),
]
EXCUSED = {
    # openapi-core reads an octet stream as bytes, and then refuses bytes for a string with `format: byte`.
    **{
        f"{verb}{owner}AttachmentByFileName": "is not of type"
        for owner in OWNERS
        for verb in ("create", "update")
    },
    # It cannot read a multipart field whose `type` is a list.
    "create_guild_sticker": "It crashed: TypeError",
    # The document puts `enum: []` beside the real choices, which to the letter allows nothing.
    "get_guild_join_requests": "is not one of []",
    "action_guild_join_request": "is not one of []",
}


def read(path):
    text = path.read_text("utf-8")
    return json.loads(text if path.suffix == ".json" else json.dumps(yaml12.parse_yaml(text)))


def secrets_for(document):
    schemes = document.get("securityDefinitions") or document["components"]["securitySchemes"]
    return {
        name: ("ann", "secret") if s.get("scheme") == "basic" else "secret" for name, s in schemes.items()
    }


def valid_arguments(tool, seed):
    chance = random.Random(f"{tool.name} {seed}")
    for attempt in range(200):
        arguments = Generator(tool.input_schema, chance, 0.8 * 0.97**attempt).value(tool.input_schema)
        if not any(tool.input.errors(arguments)):
            return arguments
    raise AssertionError(f"Nothing fits {tool.name}.")


def locate(document, name):
    return next(
        (template, item, operation)
        for template, item in document["paths"].items()
        for operation in item.values()
        if isinstance(operation, dict) and operation.get("operationId") == name
    )


def openapi_core_judge(document, name, url):
    """It is shown the operation's own path alone, since some of Xero's differ only in a parameter's name."""
    template, item, _ = locate(document, name)
    local = document | {"servers": [{"url": url}], "paths": {template: item | {"servers": [{"url": url}]}}}
    validator = OpenAPI(SchemaPath.from_dict(local), config=Config(spec_validator_cls=None)).request_validator

    def judge(seen, arguments):
        path, _, query = seen.target.partition("?")
        request = SimpleNamespace(
            host_url=url,
            path=unquote(path),
            method=seen.method.lower(),
            body=seen.body or None,
            content_type=seen.headers.get("Content-Type", ""),
            parameters=RequestParameters(
                ImmutableMultiDict(parse_qsl(query, keep_blank_values=True)),
                Headers(list(seen.headers.items())),
            ),
        )
        try:
            return [f"{error} {error.__cause__!r}" for error in validator.iter_errors(request)]
        except Exception as error:
            return [f"It crashed: {error!r}"]

    return judge


def swagger_judge(document, name, url):
    """openapi-core cannot read Swagger 2, so this reads the request back and checks it with jsonschema."""
    template, item, operation = locate(document, name)

    def judge(seen, arguments):
        path, _, query = seen.target.partition("?")
        request = Request.from_values(
            method="POST", content_type=seen.headers.get("Content-Type"), data=seen.body
        )
        found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path)
        places = {
            "path": found.groupdict(),
            "query": dict(pair.split("=") for pair in query.split("&") if pair),
            "header": seen.headers,
        }
        problems = []
        for parameter in (*item.get("parameters", ()), *operation.get("parameters", ())):
            parameter = (
                document["parameters"][parameter["$ref"].split("/")[-1]] if "$ref" in parameter else parameter
            )
            name, location = parameter["name"], parameter["in"]
            schema = parameter.get("schema") or {k: v for k, v in parameter.items() if k != "required"}
            if location == "body":
                value = request.get_json() if request.is_json else seen.body.decode("latin-1") or None
                meant = arguments.get("body") if request.is_json else value
            elif location == "formData":
                value = request.form.get(name) or (name in request.files and "a file") or None
                meant = value if name in arguments.get("body", {}) else None
                schema = {} if schema["type"] == "file" else schema
            else:
                value, meant = cast(places[location].get(name), schema), arguments.get(name)
            if value != meant or (value is None and parameter.get("required")):
                problems.append(f"{name} came as {value!r}, for {meant!r}")
            elif value is not None:
                validator = Draft4WithNull({**schema, "definitions": document["definitions"]})
                problems += [error.message for error in validator.iter_errors(value)]
        return problems

    return judge


def cast(text, schema):
    if text is None:
        return None
    if schema["type"] == "array":
        return [cast(item, schema["items"]) for item in text.split(",")]
    return unquote(text) if schema["type"] == "string" else json.loads(text)


def type_or_null(validator, types, instance, schema):
    if not (instance is None and schema.get("x-nullable")):
        yield from jsonschema.Draft4Validator.VALIDATORS["type"](validator, types, instance, schema)


Draft4WithNull = jsonschema.validators.extend(jsonschema.Draft4Validator, {"type": type_or_null})


@pytest.mark.filterwarnings("error::surefoot.tools.openapi.OpenApiWarning", "ignore:Unsupported scheme type")
@pytest.mark.parametrize("name", INDEX)
async def test_every_operation_imports_and_its_requests_are_accepted(name, api):
    path = FOLDER / INDEX[name]["file"]
    document = read(path)
    tools = from_openapi(path, base_url=api.url, security=secrets_for(document))
    assert len({tool.name for tool in tools}) == INDEX[name]["operations"]
    disputed = {}
    for tool in tools:
        judge = (swagger_judge if "swagger" in document else openapi_core_judge)(document, tool.name, api.url)
        for seed in range(ROUNDS):
            arguments = valid_arguments(tool, seed)
            await tool(**arguments)
            excuse = EXCUSED.get(tool.name)
            if problems := [p for p in judge(api.last, arguments) if not (excuse and excuse in p)]:
                disputed[tool.name] = problems
    assert disputed == {}


async def test_the_validator_takes_no_body_for_an_attachment_not_even_base64(api):
    name, path = "createInvoiceAttachmentByFileName", FOLDER / INDEX["xero"]["file"]
    (tool,) = from_openapi(path, base_url=api.url, include=name, security={"OAuth2": "secret"})
    await tool(**valid_arguments(tool, 0) | {"body": "AP8QgA=="})
    with pytest.warns(UserWarning, match="Unsupported scheme"):
        (problem,) = openapi_core_judge(read(path), name, api.url)(api.last, {})
    assert EXCUSED[name] in problem
