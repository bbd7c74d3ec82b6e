"""The progress line that a terminal shows during long work."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support import EBBTIDE, MLP, ebbtide

ERASE = "\x1b[K"
ROWS = b"id,lower,upper,size\n" + b"".join(b"%d,0,1,8\n" % i for i in range(20_000))


class Terminal:
    def __init__(self, fd):
        self.fd, self.received = fd, b""

    def read(self, until=None):
        """All that has been written once it matches, or else once the command has ended."""
        with suppress(OSError):
            while not (until and re.search(until, self.received)):
                assert select.select([self.fd], [], [], 60)[0], self.received
                self.received += os.read(self.fd, 4096)
        return self.received.decode()

    def screen(self):
        lines = []
        for written in self.read().split("\r\n"):
            line = ""
            for part in written.split("\r"):
                text = part.replace(ERASE, "")
                line = text + ("" if part.startswith(ERASE) else line[len(text) :])
            lines.append(line)
        return "\n".join(lines)


@contextmanager
def on_terminal(*words, columns=80, kind="xterm"):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {**os.environ, "TERM": kind}
    with subprocess.Popen([EBBTIDE, *words], stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        try:
            yield Terminal(ours)
        finally:
            child.kill()
            os.close(ours)


def fifo(name="in.csv"):
    os.mkfifo(name)
    return name


@contextmanager
def slow_input(name="in.csv"):
    """Sends the rows, and keeps the reader waiting until it is closed."""
    with open(name, "wb", buffering=0) as pipe:
        pipe.write(ROWS)
        yield pipe


def test_long_reading_shows_a_line_and_leaves_none():
    with on_terminal("info", fifo()) as terminal, slow_input() as pipe:
        first = terminal.read(until=rb"s\)\r").split("\r")[0]
        assert re.fullmatch(
            r"reading in\.csv, [\d.]+ KiB \([1-9]\d* s\)", first.removeprefix(ERASE)
        )
        pipe.close()
        screen = terminal.screen()
    os.unlink("in.csv")
    Path("in.csv").write_bytes(ROWS)
    assert screen == ebbtide("info", "in.csv").stdout


@pytest.mark.parametrize(
    ("row", "message"),
    [(b"x,1,0,z\n", "ebbtide: in.csv, line 20002"), (b"Total,0,0,160000\n", "ebbtide: note: ")],
)
def test_a_message_takes_the_place_of_the_line(row, message):
    with on_terminal("import", fifo(), "-o", "out.db") as terminal, slow_input() as pipe:
        terminal.read(until=b"reading")
        pipe.write(row)
        pipe.close()
        assert ERASE + message in terminal.read()
        assert terminal.screen().startswith(message) and "reading" not in terminal.screen()


def test_the_line_fits_and_a_name_stays_text():
    name = "\x1b[2J\n" + "é" * 60
    with on_terminal("info", fifo(name), columns=40) as terminal, slow_input(name):
        first = terminal.read(until=rb"s\)\r").split("\r")[0].removeprefix(ERASE)
    assert first.startswith("reading ?[2J?é") and first.isprintable() and len(first) < 40


def test_planning_shows_progress():
    with on_terminal("report", fifo()) as terminal, slow_input() as pipe:
        terminal.read(until=b"reading")
        pipe.close()
        assert re.search("finding steps.*placing blocks: search.*validating", terminal.read())
        assert " s)" not in terminal.screen()


def test_no_progress_in_a_file_on_a_dumb_terminal_or_beside_a_program():
    with (
        on_terminal("info", fifo("a"), kind="dumb") as dumb,
        on_terminal("record", "--", "sh", "-c", f"sleep 1.2; {MLP}") as recording,
        subprocess.Popen([EBBTIDE, "import", fifo("b"), "-odb"], stderr=subprocess.PIPE) as plain,
        slow_input("a") as a,
        slow_input("b") as b,
    ):
        time.sleep(1.5)
        a.close()
        b.close()
        assert plain.communicate()[1] == b"" and plain.returncode == 0
        for written in (dumb.read(), recording.read()):
            assert written and ERASE not in written
