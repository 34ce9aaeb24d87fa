"""Every other provider, through `pydantic_ai.direct`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from surefoot.core.errors import ConfigError
from surefoot.models.base import ModelError, ModelReply, ModelRequest
from surefoot.models.client import Client, require
from surefoot.models.resolve import NAMING, split_name

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel


@dataclass(frozen=True, eq=False, repr=False)
class Bridge(Client):
    model: str | PydanticModel
    """A Pydantic AI model, or its `provider:name`."""
    _: KW_ONLY
    stream: bool | None = None
    """By default only while someone is watching, because not every such model can stream."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Further Pydantic AI `ModelSettings`, such as `thinking`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require("settings", isinstance(self.settings, Mapping), "a dict of Pydantic AI model settings")
        if isinstance(self.model, str):
            _check_provider(split_name(self.model)[0])
        else:
            require("model", hasattr(self.model, "model_name"), "a Pydantic AI model, or PROVIDER:NAME")

    @property
    def name(self) -> str:
        return self.model if isinstance(self.model, str) else f"{self.model.system}:{self.model.model_name}"

    async def complete(self, request: ModelRequest) -> ModelReply:
        from surefoot.models import bridge_call

        address, secrets = "", []
        try:
            async with bridge_call.opened(self.model) as model:
                address, secrets = bridge_call.host_of(model), bridge_call.keys_of(model)
                settings = self._settings(model)
                stream = (
                    (request.watched and request.on_token is not None) if self.stream is None else self.stream
                )
                origin = f"pydantic-ai/{self.name}@{address}"
                reply = await bridge_call.ask(model, request, settings, origin, key=self, stream=stream)
        except ModelError as error:
            # Each SDK finds its own key, so anything that may be one is kept out of the message.
            secrets += [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
            raise self._report(error, address, secrets) from None
        return self._settle(reply, settings.get("max_tokens"))

    def _settings(self, model: PydanticModel) -> dict[str, Any]:
        chosen = {
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "extra_body": dict(self.extra_body) or None,
            "extra_headers": dict(self.headers) or None,
        }
        given = {key: value for key, value in chosen.items() if value is not None}
        settings = {"timeout": self.idle_timeout, **(model.settings or {}), **given, **self.settings}
        settings["max_retries"] = 0  # retries are the kernel's, and journalled
        for ours in {"timeout", "max_retries"} & set(model.unsupported_settings):
            del settings[ours]
        return settings


def _check_provider(provider: str) -> None:
    try:
        from pydantic_ai.providers import infer_provider_class
    except ImportError:
        raise ConfigError(
            f"The provider {provider!r} is not built in, and the `providers` extra is not installed.",
            hint=f'Run `pip install ".[providers]"` in the Surefoot checkout, or correct the name. {NAMING}',
        ) from None
    try:
        infer_provider_class(provider)
    except ValueError:
        hint = f"{NAMING} For any compatible server, use `openai:` with OPENAI_BASE_URL."
        raise ConfigError(f"There is no provider {provider!r}.", hint=hint) from None
    except ImportError as error:
        raise ConfigError(f"The provider {provider!r} needs a missing package.", hint=str(error)) from None
