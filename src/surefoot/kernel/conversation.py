"""The messages that a model is sent: a session's earlier runs, then this one. Built once, and extended."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, overload

from surefoot.core import codec, writes
from surefoot.core.errors import Failure
from surefoot.core.events import RESUMABLE, Need, Origin, RunEnded, SessionJoined, WindowMoved, Written
from surefoot.core.messages import Message
from surefoot.core.rules import Known
from surefoot.core.state import RunState
from surefoot.core.telling import NOTICE
from surefoot.kernel.journal import restore
from surefoot.kernel.rules import known_in
from surefoot.memory import layout
from surefoot.memory.window import Archive, size_of
from surefoot.store.base import Item, Store

_CACHED_SESSIONS = 256
_CACHED_FILE_BYTES = 256 * 1024


class Prompt(Sequence[Message]):
    """The conversation as it was when this was made. Making one copies nothing."""

    __slots__ = ("_length", "_messages", "_system")

    def __init__(self, system: tuple[Message, ...], messages: list[Message]) -> None:
        self._system = system
        self._messages = messages
        self._length = len(system) + len(messages)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        return itertools.islice(itertools.chain(self._system, self._messages), self._length)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        if isinstance(index, slice):
            return [self[position] for position in range(self._length)[index]]
        position = range(self._length)[index] - len(self._system)
        return self._system[position] if position < 0 else self._messages[position]

    def __repr__(self) -> str:
        return repr(list(self))


class Conversation:
    def __init__(self, owner: tuple[str, str] | None = None) -> None:
        self.owner = owner
        """The tenant and session."""
        self.messages: list[Message] = []
        self.position = 0
        """The last run of the session that is wholly in `messages`."""
        self.memo: dict[Any, Any] = {}
        self.files: dict[str, bytes] = {}
        self.unloaded: list[str] = []
        """Attachments whose content is not yet in `files`."""
        self.results: set[str] = set()
        """The large results of earlier runs, which a model may read on in."""
        self.untrusted = False
        self.has_doubts = False
        self.noted: set[str] = set()
        self.opener: str | None = None
        self.written: dict[str, Written] | None = None
        self.known: list[Known] = []
        """The results of earlier runs, for rules to read."""
        self.needs: dict[str, Need] = {}
        self.window: WindowMoved | None = None
        """As the earlier runs left it."""
        self.archive: Archive | None = None
        self.terms = ""
        """Those of the present agent's windows."""
        self.selected: tuple[str, ...] = ()
        self.last_request = ""
        self.estimate = 0.0
        """Of the prompt that is being sent, under a token budget."""
        self.scale = 1.0
        """The tokens that the server reported for the last prompt, over our estimate."""
        self.answered: dict[str, RunEnded] = {}
        """The endings for messages that an earlier run took up, by the runs that brought them."""
        self._system: tuple[Message, ...] = ()
        self._system_text = ""
        self._shape: tuple[Any, ...] = ()
        """What the layout of the prompt follows from, besides the messages."""
        self._shown = self.messages
        self._laid = self._sized = 0
        self._size = 0.0
        self._taken = 0

    def prompt(self, instructions: str, state: RunState, *, marked: bool = False) -> Prompt:
        self._take(state.messages)
        now = self.window_of(state)
        shaped = bool(marked or now or (state.recalled and any(map(layout.aside, state.recalled))))
        shape = (instructions, state.recalled[:], shaped and (state.run_id, now, marked))
        if shape != self._shape:
            system = layout.system_text(instructions, state.recalled)
            if shaped or self._shown is not self.messages or system != self._system_text:
                self.memo, self._size, self._sized = {}, 0.0, 0
            self._shape, self._system_text = shape, system
            self._system = (Message("system", system),) if system else ()
            self._shown, self._laid = self.messages, len(self.messages)
            if shaped:
                self._shown = layout.shown(
                    self.messages, self.start, now, state.recalled, marked or bool(now)
                )
        elif shaped:
            self._shown += self.messages[self._laid :]
            self._laid = len(self.messages)
        return Prompt(self._system, self._shown)

    def everything(self, state: RunState) -> list[Message]:
        self._take(state.messages)
        return self.messages

    @property
    def start(self) -> int:
        """Where the present run's messages begin."""
        return len(self.messages) - self._taken

    def window_of(self, state: RunState) -> WindowMoved | None:
        now = state.window or self.window
        return now if now and now.terms == self.terms else None

    def size(self) -> float:
        """Of the last prompt's messages, by estimate."""
        self._size += sum(map(size_of, self._shown[self._sized :]))
        self._sized = len(self._shown)
        return self._size

    def add_run(self, state: RunState) -> None:
        """Add the rest of a run that has ended."""
        self._take(state.transcript)
        self._taken = 0
        self.position += 1
        self.results.update(state.blobs)
        self.noted.update(state.noted)
        self.window, self.scale = state.answered_in or self.window, state.scale or self.scale
        self.selected, self.last_request = state.selected or self.selected, state.request
        self.known += reversed(list(known_in(state)))
        if state.undid:
            self.known = [known for known in self.known if known.id not in state.undid]
        self.needs = state.needs if state.joined else self.needs
        self.untrusted = self.untrusted or state.untrusted
        self.has_doubts = self.has_doubts or state.left_doubts
        self.written = writes.merged(self.written, state.written)
        self.answered |= {
            run: _shared_ending(state) for run, turns in state.steered.items() if turns < state.turns
        }

    def go_back(self, earlier: Conversation) -> None:
        """What was said since is left behind. What was done since is not forgotten."""
        self.messages, self.memo, self._taken = earlier.messages, {}, 0
        self.window, self.archive, self._shape, self._shown = None, None, (), []
        self.noted, self.known = earlier.noted, earlier.known
        self.unloaded += earlier.unloaded
        self.results |= earlier.results
        self.written = writes.merged(self.written, earlier.written)
        self.has_doubts = True

    def _take(self, messages: list[Message]) -> None:
        for message in messages[self._taken :]:
            self.messages.append(message)
            if message.attachments:
                self.unloaded += [file.blob for file in message.attachments if file.blob]
        self._taken = len(messages)


def _shared_ending(state: RunState) -> RunEnded:
    """The model has seen the message, and may have acted on it. To give it again could repeat that."""
    if not (state.end and state.end.error):
        return RunEnded("completed", state.output, taken_up_by=state.run_id)
    message = f"Run {state.run_id} took up this message, and then stopped: {state.end.error.message}"
    return RunEnded("cancelled", error=Failure(state.end.error.code, message), taken_up_by=state.run_id)


class Sessions:
    """Keeps the conversations of recent sessions, so that a session's next run reads nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: OrderedDict[tuple[str, str], Conversation] = OrderedDict()

    def clear(self) -> None:
        self._recent.clear()

    async def before(self, tenant: str, session: str, position: int, opener: str | None) -> Conversation:
        conversation = self._recent.pop((tenant, session), None)
        if conversation is None or conversation.position >= position or conversation.opener != opener:
            conversation = Conversation((tenant, session))
            conversation.opener = opener
        await self._extend(conversation, tenant, session, position)
        return conversation

    async def go_back(self, conversation: Conversation, tenant: str, origin: Origin) -> None:
        """Give a branch the history that its origin had."""
        earlier = Conversation()
        if origin.context:
            await self._extend(earlier, tenant, *origin.context)
        conversation.go_back(earlier)

    async def _extend(self, conversation: Conversation, tenant: str, session: str, position: int) -> None:
        if conversation.position >= position - 1:
            return
        history = await self._store.history(tenant, session, conversation.position, position)
        states = [await restore(self._store, tenant, run_id, records) for run_id, records in history]
        last_branch = next((state for state in reversed(states) if state.start.origin), None)
        for state in states:
            if state is last_branch and state.start.origin:
                await self.go_back(conversation, tenant, state.start.origin)
            conversation.add_run(state)

    def keep(self, state: RunState, conversation: Conversation) -> None:
        """Only once all that the run has added is durable."""
        if not conversation.owner:
            return
        if sum(map(len, conversation.files.values())) > _CACHED_FILE_BYTES:
            conversation.unloaded += conversation.files
            conversation.files, conversation.memo = {}, {}
        if state.end and state.end.status not in RESUMABLE:
            conversation.add_run(state)
        self._recent[conversation.owner] = conversation
        if len(self._recent) > _CACHED_SESSIONS:
            self._recent.popitem(last=False)

    async def inheritance(self, conversation: Conversation) -> SessionJoined:
        if not (conversation.has_doubts and conversation.owner):
            return SessionJoined(
                conversation.untrusted, written=conversation.written, needs=conversation.needs
            )
        tenant, session = conversation.owner
        doubts = await self._store.session_doubts(tenant, session)
        doubted = tuple(sorted({item.tool for item in doubts if item.verdict is None}))
        # A call may have been doubted more than once, and its ending outranks any verdict on it.
        settled = [
            item for item in {(item.run_id, item.step): item for item in doubts}.values() if item.verdict
        ]
        endings = {
            (run_id, call.step): call.status
            for run_id in {item.run_id for item in settled}
            for call in await self._store.calls(tenant, run_id)
        }
        notes = {}
        for item in settled:
            happened = endings.get((item.run_id, item.step), item.verdict) in ("done", "invalid", "happened")
            if (key := f"{item.id}:{happened}") not in conversation.noted:
                notes[key] = _note(item, happened)
        return SessionJoined(conversation.untrusted, doubted, notes, conversation.written, conversation.needs)


def _note(item: Item, happened: bool) -> str:
    finding = "did take effect. Do not repeat it" if happened else "did not take effect"
    return f"{NOTICE} The earlier call {item.tool}({codec.as_text(item.arguments)}) {finding}."
