"""What a program finds in its environment: the machine's basics, its own settings, and who is calling."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from urllib.parse import unquote

from surefoot.core import codec
from surefoot.core.errors import ConfigError
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import SENSITIVE, Credential, Secret, as_credential

_INHERITED = re.compile(
    r"HOME|USER|LOGNAME|LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|JAVA_HOME|LD_LIBRARY_PATH"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


class Environment:
    def __init__(self, env: Mapping[str, Secret] | None) -> None:
        self.plain: dict[str, str] = {}
        self.credentials: dict[str, Credential] = {}
        self.hidden: list[str] = []
        if not isinstance(env, Mapping | None):
            raise ConfigError("env is not a mapping.", hint='Give one such as {"MODE": "production"}.')
        for name, value in (env or {}).items():
            if not (isinstance(name, str) and re.fullmatch(r"[^=\0]+", name)):
                raise ConfigError("env has a name that no variable can have.", hint="Use letters and `_`.")
            self._add(name, value)

    def _add(self, name: str, value: Secret) -> None:
        if isinstance(value, int | float | os.PathLike):
            value = codec.as_text(codec.plain(value))
        if not isinstance(value, str) or SENSITIVE.search(name):
            self.credentials[name] = as_credential(value)
            return
        self.plain[name] = value
        self.hidden += [form for found in _URL_PASSWORD.findall(value) for form in (found, unquote(found))]

    @property
    def path(self) -> str:
        """Our interpreter's folder comes first, as if its virtual environment were activated."""
        ours = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        return self.plain.get("PATH", ours)

    def of(self, context: ToolContext, secrets: Mapping[str, str]) -> dict[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            "PATH": self.path,
            "PYTHONUTF8": "1",
            **self.plain,
            **secrets,
            "SUREFOOT_IDEMPOTENCY_KEY": context.idempotency_key,
            "SUREFOOT_USER": context.user or "",
            "SUREFOOT_TENANT": context.tenant,
            "SUREFOOT_RUN_ID": context.run_id,
            "SUREFOOT_ATTEMPT": str(context.attempt),
            "SUREFOOT_DEADLINE": f"{context.deadline:.3f}" if context.deadline else "",
        }
