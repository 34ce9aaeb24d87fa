"""Noticing that files have changed, or that SIGHUP has come."""

from __future__ import annotations

import contextlib
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

Stamp = tuple[int, ...] | None

_POLL_SECONDS = 0.15


def stamp(path: Path) -> Stamp:
    """Asking by path also sees an editor's rename and a swapped link, as in a mounted ConfigMap."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


@contextlib.contextmanager
def watching(known: dict[Path, Stamp], reload: Callable[[bool], None]) -> Iterator[None]:
    """Call `reload` on a thread, with whether a signal asked for it. `known` is how the files were read."""
    orders: queue.SimpleQueue[bool] = queue.SimpleQueue()  # the one queue that a signal handler may use

    def serve() -> None:
        last = None
        while True:
            try:
                if not orders.get(timeout=_POLL_SECONDS):
                    return
            except queue.Empty:
                now = {path: stamp(path) for path in list(known)}
                # Half a file may be valid too, so it must first stay the same for a moment.
                if now != known and now == last:
                    known.update(now)
                    reload(False)
                last = now
            else:
                reload(True)

    hears = hasattr(signal, "SIGHUP") and threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGHUP, lambda *_: orders.put(True)) if hears else None
    threading.Thread(target=serve, name="surefoot-watch", daemon=True).start()
    try:
        yield
    finally:
        orders.put(False)
        if previous is not None:
            signal.signal(signal.SIGHUP, previous)
