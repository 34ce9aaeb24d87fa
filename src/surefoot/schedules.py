"""Runs that start by the calendar."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Unpack
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from surefoot.core import codec
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.request import RunOptions, check_name, check_options

if TYPE_CHECKING:
    from surefoot.agent import Agent


class Schedule:
    """Starts the agent at each time that `cron` names in `timezone`. A sixth field, in front, is the second.

    If firings were missed while no runtime was open, the latest is made up for, unless `catch_up` is off.
    """

    def __init__(
        self,
        name: str,
        cron: str,
        agent: Agent | str,
        input: Any = "",
        *,
        timezone: str = "UTC",
        catch_up: bool = True,
        **options: Unpack[RunOptions],
    ) -> None:
        from cronsim import CronSim, CronSimError

        self.name, self.cron, self.agent = check_name("A schedule's name", name), cron, agent
        self.input, self.catch_up, self.options = codec.plain(input), catch_up, options
        self.tenant = options.get("tenant", DEFAULT_TENANT)
        check_options(options)
        if "run_id" in options:
            raise ConfigError(f"Schedule {name!r} has a run_id.", hint="Each firing gets its own.")
        try:
            self.zone = ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            hint = suggestion(timezone, sorted(available_timezones()), "zones")
            raise ConfigError(f"Schedule {name!r} has no time zone {timezone!r}.", hint=hint) from None
        try:
            next(CronSim(cron, datetime.now(self.zone)))
        except (CronSimError, StopIteration) as error:
            hint = 'Give minute, hour, day, month and weekday, as in "30 9 * * MON-FRI".'
            raise ConfigError(f"Schedule {name!r} cannot use {cron!r}: {error}.", hint=hint) from None
        self.id = f"{name} {cron} {timezone}"
        """A changed calendar starts afresh, and owes nothing for the past."""

    def after(self, moment: float) -> float:
        from cronsim import CronSim

        times = (at.timestamp() for at in CronSim(self.cron, datetime.fromtimestamp(moment, self.zone)))
        return next(at for at in times if at > moment)  # in an hour that repeats, the first may be past

    def latest(self, since: float, now: float) -> float | None:
        """The last firing in that span. The search only goes forwards, so all agree on clock changes."""
        if self.after(since) > now:
            return None
        span = 1.0
        while (at := self.after(max(now - span, since))) > now:
            span *= 2
        while (following := self.after(at)) <= now:
            at = following
        return at

    def run_id(self, at: float) -> str:
        """The same in every worker, which is why a firing starts once."""
        return f"{self.name}@{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
