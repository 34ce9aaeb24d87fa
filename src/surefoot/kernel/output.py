"""Typed answers. The model gives one by calling a tool, so the answer never competes with its other calls."""

from __future__ import annotations

import re
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import ANSWER_TOOL
from surefoot.models.base import ToolSpec
from surefoot.tools.contract import Contract, boxed
from surefoot.tools.signature import contract_for, object_contract

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class OutputType:
    def __init__(self, output_type: Any, retries: int) -> None:
        self.retries = retries
        is_schema = isinstance(output_type, dict)
        self.contract = contract_for(output_type)
        self._boxed = self.contract.schema.get("type") != "object"
        self._arguments = self.contract
        if self._boxed:
            self._arguments = (
                Contract(boxed(output_type, "value"))
                if is_schema
                else object_contract({"value": output_type})
            )
        description = "Give the final answer. Call it alone, once you have all the results that you need."
        self.spec = ToolSpec(ANSWER_TOOL, description, self._arguments.schema)

    def checked(self, value: Any) -> Any:
        value, _ = self.contract.repair(value)
        self.contract.convert(value)
        return value

    def from_arguments(self, arguments: Any) -> Any:
        arguments, _ = self._arguments.repair(arguments)
        return self.checked(arguments["value"] if self._boxed else arguments)

    def from_text(self, text: str) -> Any:
        """Some models write the answer as JSON and call nothing."""
        fenced = _FENCED.fullmatch(text.strip())
        try:
            value = codec.parse(fenced[1] if fenced else text, exact=True)
        except InvalidValue:
            if self.contract.schema.get("type") != "string":
                raise InvalidValue("it is plain text") from None
            value = text.strip()
        if self._boxed and isinstance(value, dict) and list(value) == ["value"]:
            return self.from_arguments(value)
        return self.checked(value)
