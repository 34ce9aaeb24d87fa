"""Choosing a route for a request, without a language model. numpy is imported on first use."""

from surefoot.routing.router import Ranked, Route, Router

__all__ = ["Ranked", "Route", "Router"]
