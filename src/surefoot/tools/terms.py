"""A tool under a step's terms. It is only another policy, so the pipeline's rules hold as for any tool."""

from __future__ import annotations

import copy
import dataclasses

from msgspec.structs import replace

from surefoot.core.policy import Terms
from surefoot.tools.policy import Fallback
from surefoot.tools.tool import Tool


def under(tool: Tool, terms: Terms, fallback: Tool | None) -> Tool:
    tool = copy.copy(tool)
    if terms.timeout and terms.timeout < tool.timeout:
        # We stop waiting sooner, but the write can land just as late.
        tool.timeout, tool.settle = terms.timeout, tool.settle + tool.timeout - terms.timeout
    if terms.retries is not None:
        tool.retry = replace(tool.retry, attempts=terms.retries + 1)
    if fallback:
        stand_in = under(fallback, Terms(terms.timeout), None)
        own = tool.fallback
        tool.fallback = dataclasses.replace(own, tool=stand_in) if own else Fallback(tool=stand_in)
    return tool
