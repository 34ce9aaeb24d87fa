"""Ends a server's process group, even after our own process was killed. It is run as a script.

Its stdin brings the group's id, and then a second line or the end, which both mean that the server's stdin
has closed. A server may be in the middle of a write, so it gets time to leave by itself.
"""

import contextlib
import os
import signal
import sys
import time

GRACE = 2.0

if __name__ == "__main__":
    with contextlib.suppress(ValueError, OSError):  # it never started, or all its processes are gone
        group = int(sys.stdin.readline())
        sys.stdin.readline()
        for number in (signal.SIGTERM, signal.SIGKILL):
            until = time.monotonic() + GRACE
            while time.monotonic() < until:
                os.killpg(group, 0)
                time.sleep(0.01)
            os.killpg(group, number)
