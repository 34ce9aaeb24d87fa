"""An API's operations as tools, from its OpenAPI document."""

from surefoot.tools.openapi.importer import OpenApiWarning, RefusedOperation, from_openapi

__all__ = ["OpenApiWarning", "RefusedOperation", "from_openapi"]
