"""Importing the user's Python, by a module's name or a file's path."""

from __future__ import annotations

import functools
import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from surefoot.core.errors import ConfigError, SurefootError, suggestion
from surefoot.runtime import importing


def resolve(reference: str, folder: Path) -> Any:
    """The object that `module:name` or `file.py:name` names."""
    where, _, name = reference.rpartition(":")
    if not (where and name):
        raise ConfigError(f"{reference!r} names no object.", hint="Write module:name, or file.py:name.")
    module = import_module(where, folder)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        hint = suggestion(name, (known for known in vars(module) if known[0] != "_"), "names in it")
        raise ConfigError(f"{where} has no {name!r}.", hint=hint) from None


def import_module(name: str, folder: Path) -> ModuleType:
    path = folder / name
    is_file = path.suffix.lower() == ".py"
    if is_file and not path.is_file():
        raise ConfigError(f"There is no file {name}.", hint="Check the path.")
    _search(folder)
    token = importing.set(name)
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(name)
    except SurefootError:
        raise
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if _is_users(frame.filename)]
        where = "".join(traceback.format_list(own) + traceback.format_exception_only(error)).rstrip()
        raise ConfigError(
            f"{name} cannot be imported:\n{where}",
            hint="Correct the module, or its name. Name one inside a package as package.module.",
        ) from None
    finally:
        importing.reset(token)


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()  # a reload may name a file that is new


def _import_file(path: Path) -> ModuleType:
    _search(path.parent)
    # Under its own name where that is free, so that the modules beside it get the same copy.
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"_surefoot_{name}"
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_users(filename: str) -> bool:
    return filename != __file__ and "importlib" not in filename
