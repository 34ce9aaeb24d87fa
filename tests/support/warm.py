"""Importing this loads what Surefoot otherwise loads on first use. It starts no thread, so a fork is safe."""

import importlib

from surefoot import machine, tool


@tool
def warm(text: str) -> dict:
    """Do nothing."""


importlib.import_module("surefoot.testing")
_STATE = {"name": "a", "tool": "warm", "arguments": {"text": ""}}
machine({"states": [_STATE | {"condition": "true", "on_true": "end", "on_false": "end"}]}, tools=[warm])
