import sys
import textwrap

import pytest

from surefoot import config

SHOP = '''
from surefoot import tool
from surefoot.testing import ScriptedModel, call

@tool(effect="read", timeout=7)
def order(number: str) -> str:
    """Look up an order."""
    return f"order {number}"

def pay(number: str, ctx) -> str:
    return "paid"

def ask(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call(last.text, number="7")

model = ScriptedModel(ask)
'''


@pytest.fixture
def write(tmp_path):
    def write(text, name="surefoot.yaml"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    return write


@pytest.fixture
def load(write, monkeypatch):
    """Loads a file from another folder than the current one, with `shop.py` beside it."""
    write(SHOP, "shop.py")
    monkeypatch.setattr(sys, "path", list(sys.path))
    apps = []
    yield lambda text: apps.append(config.load(write(text))) or apps[-1]
    sys.modules.pop("shop", None)
    for app in apps:
        app.close()
