"""Write a service stub for an OpenAPI document."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import msgspec

from surefoot.authoring.contract import ServiceContract
from surefoot.authoring.handlers import handlers_source
from surefoot.core import codec
from surefoot.core.errors import ConfigError
from surefoot.tools.openapi.spec import Source, Spec, load

_LIBRARIES = ("aiohttp", "jsonschema-rs")

_DOCKERFILE = """FROM python:{python}-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY *.py ./
COPY service service
USER 65534
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000{health}')"]
CMD ["python", "-m", "service", "--host", "0.0.0.0", "--port", "8000"]
"""

_APP = """# The service's operations as tools. Start it first: python -m service
tools:
  "{name}": {{openapi: openapi.json, base_url: "http://127.0.0.1:8000"}}
"""


class Stub(msgspec.Struct, frozen=True):
    folder: str
    files: list[str]
    operations: int
    with_example: int
    health: str
    left_out: list[str]
    """Each operation that the service does not have, with its place and the reason."""
    kept: list[str]
    """The new names of the files that were replaced."""


def generate(document: Source | Spec, folder: str | os.PathLike[str], *, force: bool = False) -> Stub:
    """With `force`, a file that is in the way is renamed to `NAME.bak`, so that no handler is ever lost."""
    spec = document if isinstance(document, Spec) else load(document)
    contract = ServiceContract(spec)
    if not contract.served:
        hint = contract.left_out[0] if contract.left_out else "Add one under `paths`."
        raise ConfigError(f"{spec.name} has no operation that can be served.", hint=hint)
    files = _files(spec, contract)
    try:
        kept = _write(Path(folder), files, force)
    except OSError as error:
        cause = f"{error.filename or folder} cannot be written: {error.strerror}."
        raise ConfigError(cause, hint="Give a folder that you may write in.") from None
    with_example = sum("example" in entry for _, entry in contract.served)
    return Stub(
        os.fspath(folder),
        list(files),
        len(contract.served),
        with_example,
        contract.health,
        contract.left_out,
        kept,
    )


def _files(spec: Spec, contract: ServiceContract) -> dict[str, bytes]:
    name = "_".join(re.findall("[a-z0-9]+", spec.title.lower()))[:24].strip("_") or "service"
    texts = {
        "handlers.py": handlers_source(contract.served),
        "requirements.txt": _requirements(),
        "Dockerfile": _DOCKERFILE.format(python="{}.{}".format(*sys.version_info), health=contract.health),
        "surefoot.yaml": _APP.format(name=name),
    }
    server = sorted(resources.files("surefoot.authoring").joinpath("service").iterdir(), key=str)
    return {
        **{name: text.encode() for name, text in texts.items()},
        "openapi.json": _json(spec.value),
        "service/contract.json": _json(contract.value()),
        **{f"service/{file.name}": file.read_bytes() for file in server if file.name.endswith(".py")},
    }


def _json(value: Any) -> bytes:
    return msgspec.json.format(codec.encode(value), indent=1) + b"\n"


def _requirements() -> str:
    """The versions that are installed here, and so are known to work together."""
    lines, waiting = {}, [(name, "") for name in _LIBRARIES]
    for name, marker in waiting:
        with contextlib.suppress(metadata.PackageNotFoundError):  # it is for another Python or system
            found = metadata.distribution(name)
            if found.name in lines:
                continue
            lines[found.name] = f"{found.name}=={found.version}{marker and ' ;' + marker}\n"
            for line in found.requires or ():
                wanted, _, condition = line.partition(";")
                if "extra" not in condition:
                    waiting.append((re.split(r"[^\w.-]", wanted)[0], condition))
    return "".join(sorted(lines.values(), key=str.lower))


def _write(folder: Path, files: dict[str, bytes], force: bool) -> list[str]:
    present = [name for name in files if os.path.lexists(folder / name)]
    if present and not force:
        more = f" and {len(present) - 1} more of its files" if len(present) > 1 else ""
        hint = "Give another folder, or --force, which keeps each file that it replaces as NAME.bak."
        raise ConfigError(f"{folder} already has {present[0]}{more}.", hint=hint)
    (folder / "service").mkdir(parents=True, exist_ok=True)
    kept = []
    for name, data in files.items():
        if name in present:
            if (folder / name).is_file() and (folder / name).read_bytes() == data:
                continue
            backups = (f"{name}.bak{number or ''}" for number in itertools.count())
            kept.append(next(backup for backup in backups if not os.path.lexists(folder / backup)))
            (folder / name).rename(folder / kept[-1])
        with open(folder / name, "xb") as file:
            file.write(data)
    return kept
