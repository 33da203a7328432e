"""A program on a real pseudo-terminal, which is its controlling one."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager, suppress

from tests.support.sandbox import wait_for


class Terminal:
    def __init__(self, process, master):
        self.process = process
        self._master = master
        self._received = b""
        self._seen = 0

    @property
    def raw(self):
        return self._received.decode(errors="replace").replace("\r\n", "\n")

    @property
    def text(self):
        """Without colours."""
        return re.sub(r"\x1b\[[0-9;]*m", "", self.raw)

    def expect(self, wanted):
        """Waits for text that comes after what was last expected."""

        def arrived():
            is_open = self._read()
            found = wanted in self.text[self._seen :]
            assert found or is_open, f"it ended without {wanted!r}:\n{self.text}"
            return found

        wait_for(arrived, repr(wanted))
        self._seen = self.text.index(wanted, self._seen) + len(wanted)
        return self

    def type(self, keys):
        os.write(self._master, keys.encode())
        return self

    def finish(self, status=0):
        wait_for(lambda: not self._read(), "the program to end")
        assert self.process.wait() == status, self.text
        return self

    def _read(self):
        """Returns whether there may be more."""
        readable = select.poll()  # Unlike `select`, it takes a descriptor of any number.
        readable.register(self._master, select.POLLIN)
        while readable.poll(0):
            try:
                chunk = os.read(self._master, 65536)
            except OSError:
                return False
            if not chunk:
                return False
            self._received += chunk
        return True


@contextmanager
def on_terminal(box, *command, env=None, rows=40, columns=100):
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    process = subprocess.Popen(
        command,
        cwd=box.root,
        env={**box.env, "TERM": "xterm", "PAGER": "cat", **(env or {})},
        stdin=slave,
        stdout=slave,
        stderr=slave,
        start_new_session=True,
        preexec_fn=_take_terminal,
    )
    os.close(slave)
    try:
        yield Terminal(process, master)
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        os.close(master)
        process.wait()


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A test run in the background inherits these as ignored.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
