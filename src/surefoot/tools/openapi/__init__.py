"""An API's operations as tools, from its OpenAPI document."""
