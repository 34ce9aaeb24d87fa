"""What an agent remembers: within a prompt, about a user, and for good."""

from surefoot.memory.memories import Hit, Memories
from surefoot.memory.settings import Context, Memory, Selection

__all__ = ["Context", "Hit", "Memories", "Memory", "Selection"]
