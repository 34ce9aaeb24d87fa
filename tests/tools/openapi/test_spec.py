import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from surefoot.core.errors import ConfigError
from surefoot.tools import from_openapi
from surefoot.tools.openapi import OpenApiWarning, RefusedOperation
from surefoot.tools.openapi.spec import load
from tests.tools.openapi.documents import UNUSED, body, document

YAML = """\
openapi: 3.0
paths:
  /订单/{id}:
    get:
      x-cost: 2
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        200: {description: 好}
components:
  parameters:
    id: {name: id, in: path}
"""


@pytest.fixture
def site():
    """In a thread of its own, since fetching blocks the caller's."""
    site = SimpleNamespace(pages={}, asked=[], ended=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            page = site.pages.get(self.path)
            if page == "hang":
                site.ended.wait()
                return
            self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
            self.send_header("Location", page if isinstance(page, str) else "")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        site.ended.set()
        server.shutdown()


def test_a_file_gives_its_operations_with_their_places(tmp_path):
    path = tmp_path / "api.yaml"
    path.write_text(YAML, "utf-8-sig", newline="\r\n")
    spec = load(path)
    (operation,) = spec.operations
    assert (operation.name, operation.extensions) == ("get_订单_by_id", {"x-cost": 2})
    assert [(response.status, response.description) for response in operation.responses] == [("200", "好")]
    assert [spec.place(part.at) for part in (operation, *operation.parameters)] == [
        f"{path}:4:5",
        f"{path}:12:5",
    ]


def test_a_key_given_twice_is_reported_and_stops_nothing(tmp_path):
    path = tmp_path / "api.yaml"
    path.write_text(YAML.replace("x-cost: 2", "summary: a\n      summary: b"), "utf-8")
    with pytest.warns(OpenApiWarning, match="api.yaml:6:7: the key 'summary' is given twice"):
        assert from_openapi(path, base_url=UNUSED)[0].description == "b"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"paths": {}}, "no `openapi` or `swagger` key"),
        ({"swagger": "1.2"}, "Its version is 1.2"),
        ({"openapi": "3.1.0"}, "has no operations"),
        ("no-such-file.yaml", "cannot be read"),
        (YAML, "not a path, a URL or a dict"),
    ],
)
def test_what_is_no_document_is_refused(source, words):
    with pytest.raises(ConfigError, match=words):
        from_openapi(source, base_url=UNUSED)


async def test_a_url_loads_inside_a_running_loop_and_a_relative_server_is_beside_it(site):
    source = document({}, method="get", servers=[{"url": "v1"}])
    site.pages = {"/api/doc?key=1": "/moved", "/moved": source, "/api/v1/x": [1]}
    (tool,) = from_openapi(f"{site.url}/api/doc?key=1")
    assert await tool() == "[1]"


@pytest.mark.parametrize(
    ("page", "limits", "words"),
    [
        (None, {}, "HTTP 404"),
        ("hang", {"timeout": 0.1}, "more than 0.1 s|no connection"),
        (["a"] * 100, {"max_bytes": 100}, "limit of 100 bytes"),
        ("/doc?key=hunter2", {}, "HTTP 302"),
    ],
)
def test_a_fetch_that_fails_says_why_without_the_query(site, page, limits, words):
    site.pages["/doc?key=hunter2"] = page
    with pytest.raises(ConfigError, match=words) as caught:
        load(f"{site.url}/doc?key=hunter2", **limits)
    assert "hunter2" not in str(caught.value)


def test_a_reference_to_another_file_is_never_fetched(site):
    site.pages = {"/doc": document(body({"$ref": "pet.json"})), "/pet.json": {}}
    with pytest.warns(RefusedOperation, match="not fetched"):
        assert from_openapi(f"{site.url}/doc") == []
    assert site.asked == ["/doc"]
