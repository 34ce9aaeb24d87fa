"""surefoot.yaml in, the objects of the Python API out."""

from surefoot.config.app import App, load
from surefoot.config.shape import SCHEMA_FILE

__all__ = ["SCHEMA_FILE", "App", "load"]
