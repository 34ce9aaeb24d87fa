"""The server of a generated service. It checks requests and responses against `contract.json`.

`surefoot tool gen` writes this folder. It needs only what is in requirements.txt. Your code goes in
handlers.py.
"""

from .calls import Call, Reply, handles

__all__ = ["Call", "Reply", "handles"]
