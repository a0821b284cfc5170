"""Runs a full-screen program in a pseudo-terminal, and times what it draws."""
import fcntl
import os
import re
import select
import statistics
import struct
import subprocess
import termios
import time
from pathlib import Path

ESCAPE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


class Screen:
    def __init__(self, command: str) -> None:
        self.terminal, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 140, 0, 0))
        self.since = time.perf_counter()
        self.drawn = b""
        self.child = subprocess.Popen(["setsid", "--ctty", *command.split()], stdin=theirs, stdout=theirs, stderr=theirs,
                                      env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"})
        os.close(theirs)

    def until(self, pattern: str) -> float:
        """Seconds from the start, or the last key, until this has been drawn."""
        while not re.search(pattern.encode(), ESCAPE.sub(b" ", self.drawn)):
            if time.perf_counter() > self.since + 120:
                raise TimeoutError(f"no {pattern} in {self.drawn[-2000:]!r}")
            self.read(1)
        return time.perf_counter() - self.since

    def read(self, seconds: float) -> None:
        if select.select([self.terminal], [], [], seconds)[0]:
            self.drawn += os.read(self.terminal, 1 << 16)

    def idle(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.read(left)

    def press(self, key: str) -> "Screen":
        self.drawn, self.since = b"", time.perf_counter()
        os.write(self.terminal, key.encode())
        return self

    def key_milliseconds(self, drawn: str) -> float:
        """The 99th percentile of 200 switches between the help and the view under it, which shows `drawn`."""
        seconds = []
        for _ in range(100):
            for shown in ("(?i)quit", drawn):
                seconds.append(self.press("?").until(shown))
                self.idle(0.03)
        return statistics.quantiles(seconds, n=100)[98] * 1000

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.child.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def close(self) -> None:
        self.child.terminate()
        os.close(self.terminal)
        self.child.wait()
