"""The one reader of YAML and JSON files."""

from surefoot.documents.document import MAX_BYTES, Document, parse_document, read_document

__all__ = ["MAX_BYTES", "Document", "parse_document", "read_document"]
