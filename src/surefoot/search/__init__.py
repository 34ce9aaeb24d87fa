"""One ranker, by text and by vectors, for memories, tools and routes. numpy is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.search.embedders import Embedder, default_embedder, embed_query
from surefoot.search.entry import Entry
from surefoot.search.reranking import RERANK_CANDIDATES, reranked
from surefoot.search.text import terms

if TYPE_CHECKING:
    from surefoot.search.precedents import Precedents
    from surefoot.search.recall import RecallIndex

_LAZY = {"Precedents": "precedents", "RecallIndex": "recall"}

__all__ = [
    "RERANK_CANDIDATES",
    "Embedder",
    "Entry",
    "Precedents",
    "RecallIndex",
    "default_embedder",
    "embed_query",
    "reranked",
    "terms",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
