"""A value as XML, by the `xml` objects of its schema."""

from __future__ import annotations

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from surefoot.core.errors import Rejected
from surefoot.tools.http.messages import scalar
from surefoot.tools.openapi.references import Unusable, is_set, mapping, reference_of, text
from surefoot.tools.openapi.schemas import Schemas
from surefoot.tools.openapi.styles import each

_NAME = re.compile(r"([^\W\d][\w.-]*:)?[^\W\d][\w.-]*")
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class XmlWriter:
    def __init__(self, schema: Any, schemas: Schemas) -> None:
        self._schema, self._schemas = schema, schemas
        self._root = self._own_name(schema)
        if not self._root:
            raise Unusable(
                "Its XML body has no name for the root element.", hint="Give its schema `xml.name`."
            )

    def write(self, value: Any) -> str:
        holder = Element("holder")
        self._add(holder, self._root, value, self._schema, wrapped=True)
        return tostring(holder[0], encoding="unicode").replace("\r", "&#13;") if len(holder) else ""

    def _xml(self, schema: Any) -> dict[str, Any]:
        return next((mapping(part["xml"]) for part in self._schemas.parts(schema) if "xml" in part), {})

    def _own_name(self, schema: Any) -> str:
        """Its own `xml.name`, else the name of the component that it refers to."""
        return text(self._xml(schema).get("name")) or (reference_of(schema) or "").rpartition("/")[2]

    def _add(self, parent: Element, name: str, value: Any, schema: Any, wrapped: bool = False) -> None:
        if value is None:
            return
        xml = self._xml(schema)
        if isinstance(value, list):
            items = next((shape["items"] for shape in self._schemas.shapes(schema) if "items" in shape), None)
            if wrapped or is_set(xml.get("wrapped")):
                parent = _element(parent, name, xml)
                name = (wrapped and self._own_name(items)) or text(xml.get("name")) or name
            for item in each(value):
                self._add(parent, name, item, items)
        elif is_set(xml.get("attribute")) and not wrapped:
            parent.set(_name(name, xml), _text(value))
            if xml.get("prefix"):
                parent.attrib.update(_namespace(xml))
        elif isinstance(value, dict):
            element, properties = _element(parent, name, xml), self._schemas.properties(schema)
            for key in properties | value:  # in the schema's order, which an XML schema may insist on
                self._add(element, key, value.get(key), properties.get(key))
        elif is_set(xml.get("x-text")):
            parent.text = _text(value)
        else:
            _element(parent, name, xml).text = _text(value)


def _element(parent: Element, name: str, xml: dict[str, Any]) -> Element:
    return SubElement(parent, _name(name, xml), _namespace(xml))


def _namespace(xml: dict[str, Any]) -> dict[str, str]:
    uri = text(xml.get("namespace"))
    return {f"xmlns:{text(xml.get('prefix'))}".removesuffix(":"): uri} if uri else {}


def _name(name: str, xml: dict[str, Any]) -> str:
    name = f"{text(xml.get('prefix'))}:{text(xml.get('name')) or name}".removeprefix(":")
    if not _NAME.fullmatch(name):
        raise Rejected(f"{name!r} cannot be a name in XML.")
    return name


def _text(value: Any) -> str:
    if _UNWRITABLE.search(written := scalar(value)):
        raise Rejected("The body holds a control character, which XML cannot.")
    return written
