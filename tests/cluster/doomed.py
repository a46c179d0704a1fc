"""`python -m tests.cluster.doomed SIGNAL LABEL ARGUMENTS`: ddecon, signalled by itself within a pass.

It prints the label of each pass that it starts, and the IDs of its descendants before the signal.
"""

import os
import signal
import sys

import psutil
import pytest

from ddecon.cli import main
from tests.cluster.support import on_passes


def strike(label, done):
    if label == doomed:
        print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
        # As a terminal and a batch system do, to the whole process group, which the test made for us.
        (os.kill if number == signal.SIGKILL else os.killpg)(os.getpid(), number)


if __name__ == "__main__":
    number, doomed = signal.Signals[sys.argv.pop(1)], sys.argv.pop(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    on_passes(pytest.MonkeyPatch(), start=lambda label: print(label, flush=True), step=strike)
    main()
