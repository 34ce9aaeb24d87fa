"""The parent of one call's program. Run as a script: warden.py LINE MEMORY DEADLINE PROGRAM ARGUMENTS…

It is a process, so that it still ends the program when ours is killed or frozen. LINE is a socket to ours.
When that closes, the deadline passes or the program exits, it kills and reaps all that the program started.
It reports on LINE: `starting`, and then `unstarted WHY`, `exited CODE`, `late` or `stopped`.

Each import here is paid for on every call.
"""

import ctypes
import os
import resource
import select
import signal
import sys
import time

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _become(command: list[str], memory: int, line: int) -> None:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold its secrets
        # Not RLIMIT_AS: Node, Go and the JVM reserve far more addresses than they ever use.
        if memory and sys.platform == "linux":
            ours = resource.getrlimit(resource.RLIMIT_DATA)[0]
            cap = memory if ours == resource.RLIM_INFINITY else min(memory, ours)
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        os.execv(command[0], command)
    except Exception as error:
        os.write(line, f"unstarted {getattr(error, 'strerror', error)}\n".encode())
    finally:
        os._exit(127)


def _watch(program: int, line: int, signals: int, deadline: float) -> str:
    events = select.poll()
    events.register(line, select.POLLIN)
    events.register(signals, select.POLLIN)
    while True:
        ready = dict(events.poll(max(0, min(deadline - time.time(), 1)) * 1000))
        caught = set(os.read(signals, 4096)) if signals in ready else set()
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                return f"exited {os.waitstatus_to_exitcode(ended[1])}"
        if time.time() >= deadline:
            return "late"
        if line in ready or caught - {signal.SIGCHLD}:
            return "stopped"


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    """On Linux, orphans become ours, even those that left the program's group."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
            return [int(child) for child in listing.read().split()]
    except OSError:
        return []


def _run(line: int, memory: int, deadline: float, command: list[str]) -> str:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if time.time() >= deadline:
        return "unstarted its deadline had passed"
    os.write(line, b"starting\n")
    try:
        program = os.fork()
    except OSError as error:
        return f"unstarted {error.strerror}"
    if not program:
        _become(command, memory, line)
    try:
        return _watch(program, line, signals, deadline)
    finally:
        _kill(-program)
        while killed := [child for child in _children() if _kill(child)]:
            for child in killed:
                os.waitpid(child, 0)


if __name__ == "__main__":
    _line = int(sys.argv[1])
    os.set_inheritable(_line, False)
    os.write(_line, f"{_run(_line, int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])}\n".encode())
    os._exit(0)
