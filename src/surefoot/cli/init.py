"""`surefoot init`."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.output import Json, say, say_json
from surefoot.config import SCHEMA_FILE
from surefoot.core.errors import ConfigError

_STARTER = Path(__file__).with_name("starter")
_FILES = {name: _STARTER / name for name in ("surefoot.yaml", "tools/track.py")} | {
    SCHEMA_FILE.name: SCHEMA_FILE
}


def init(folder: Annotated[Path, typer.Argument()] = Path(), as_json: Json = False) -> None:
    """Start an app: a surefoot.yaml, a tool, and the schema for your editor."""
    for name in _FILES:
        if (folder / name).exists():
            raise ConfigError(f"{folder / name} exists, so nothing was written.", hint="Name a new folder.")
    try:
        for name, source in _FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
    except OSError as error:
        raise ConfigError(
            f"{error.filename} cannot be written: {error.strerror}.", hint="Name another folder."
        ) from None
    if as_json:
        return say_json({"files": [folder / name for name in _FILES]})
    say(f"Wrote {', '.join(_FILES)}. Next:")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}")
    say("""  surefoot tool test track_parcel --args '{"number": "A1"}'""")
    say("  surefoot check          # with OPENAI_API_KEY set")
    return say('  surefoot run support "Where is parcel A1?"')
