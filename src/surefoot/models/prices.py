"""What a call cost, in US dollars."""

from __future__ import annotations

import functools
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from surefoot.core.errors import ConfigError
from surefoot.core.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


class Price(Struct, frozen=True):
    """Dollars per million tokens. Cache reads and writes cost as much as input unless they are given."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        rates = [self.input, self.output, self.cached or 0, self.cache_write or 0]
        if not all(isinstance(rate, int | float) and 0 <= rate < float("inf") for rate in rates):
            raise ConfigError(f"{self} is not a price.", hint="Give dollars per million tokens, 0 or more.")

    def charge(self, usage: Usage) -> Usage:
        """The usage with its cost filled in."""
        cost = (
            max(0, usage.input - usage.cache_read - usage.cache_write) * self.input
            + usage.cache_read * (self.input if self.cached is None else self.cached)
            + usage.cache_write * (self.input if self.cache_write is None else self.cache_write)
            + usage.output * self.output
        )
        return structs.replace(usage, cost=cost / 1e6)


def cost_of(model_name: str, usage: Usage) -> float | None:
    """The list price by the table that ships with genai-prices, or None for a model that it lacks."""
    import genai_prices

    price = _listed(model_name, int(time.time() // 60))  # some prices go by the hour of the day
    if price is None:
        return None
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    return float(price.calc_price(tokens)["total_price"])


@functools.lru_cache(64)
def _listed(model_name: str, minute: int) -> ModelPrice | None:
    import genai_prices

    provider, _, name = model_name.partition(":")
    # `openai:` names a wire format, so the model behind it may be anyone's.
    for seller in (provider, "openrouter" if "/" in name else None):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=seller).model_price
    return None


@functools.cache
def load_prices() -> None:
    """Start importing the table, so that its sixth of a second passes while the first reply is awaited."""
    threading.Thread(target=import_module, args=["genai_prices"], name="surefoot-prices").start()
