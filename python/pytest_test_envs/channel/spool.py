"""A file that takes a stream of output and is copied to the log as it grows.

Beside `NAME.spool`, `NAME.copied` holds how much of it is in the log. So the supervisor can copy the rest when this
process has crashed (src/run/spools.rs). A pipe would lose that, and would block native code that holds the GIL.
"""

from __future__ import annotations

import contextlib
import mmap
import os
from _thread import RLock
from io import FileIO
from typing import Callable

_CHUNK = 1 << 16
_KEPT = 32 << 20
"""`take` gives this much of the start and of the end."""
_MAX_FILE = 256 << 20
_REMEMBERED = 32


class Spool:
    def __init__(self, path: str, log: int, whole_lines: bool, on_cut: Callable[[], None]) -> None:
        """With `whole_lines`, processes that share the log do not garble each other's lines."""
        self.writer = FileIO(f"{path}.spool", "a+")
        self._reader = FileIO(f"{path}.spool")
        self._log = FileIO(os.dup(log), "w")
        with open(f"{path}.copied", "w+b", buffering=0) as file:
            file.write(bytes(8))
            self._copied = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
        self._last_copied = b""
        self._whole_lines = whole_lines
        self._on_cut = on_cut
        self._start = self._end = b""
        self._lock = RLock()
        self._is_forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)

    def write(self, data: bytes) -> int:
        """What Python prints is in the log at once."""
        with self._lock:
            size = self.writer.write(data)
            self.copy()
        return size

    def copy(self, is_final: bool = False) -> None:
        """Brings the log up to date. It does not chase a writer that goes on."""
        with self._lock:
            size = 0 if self._is_forked else self._reader.seek(0, os.SEEK_END)
            if size and size != self._copied[0]:
                self._forget_if_rewritten()
            while self._copied[0] < size:
                if self._reader.seek(0, os.SEEK_END) > _MAX_FILE:
                    return self._shorten()
                chunk = self._read(self._copied[0], _CHUNK)
                if self._whole_lines and not is_final and (b"\n" in chunk or len(chunk) < _CHUNK):
                    chunk = chunk[: chunk.rfind(b"\n") + 1]
                if not chunk:
                    return None
                self._copied[0] += len(chunk)
                self._last_copied = chunk[-_REMEMBERED:]
                self._print(chunk)
        return None

    def take(self) -> bytes:
        """Empties the file, and returns what was written since the last call."""
        if not self._reader.seek(0, os.SEEK_END) and not self._start:
            return b""
        with self._lock:
            self._forget_if_rewritten()
            self.copy(is_final=True)
            if self._start or self._reader.seek(0, os.SEEK_END) > 2 * _KEPT:
                self._shorten()
                self._on_cut()
                taken, self._start, self._end = self._start + b"\n[...]\n" + self._end, b"", b""
                return taken
            return self._empty(0)

    def _shorten(self) -> None:
        """A flood must not fill the disk. Nothing slows its writer, so the log may have to skip a part."""
        self._start = self._start or self._read(0, _KEPT)
        offset = max(0, self._reader.seek(0, os.SEEK_END) - _KEPT)
        self._end = (self._end + self._empty(offset))[-_KEPT:]

    def _empty(self, offset: int) -> bytes:
        """As under pytest's own capture, what another process writes between the last read and the cut is lost."""
        self._reader.seek(offset)
        chunks: list[bytes] = []
        while len(chunks) < _MAX_FILE // _CHUNK and (chunk := self._reader.read(_CHUNK)):
            chunks.append(chunk)
        self.writer.truncate(0)
        self.writer.seek(0)
        skipped, self._copied[0] = offset - self._copied[0], 0
        if skipped > 0:
            self._print(b"\n[%d bytes left out: they came faster than the log could take them]\n" % skipped)
        content = b"".join(chunks)
        self._print(content[max(0, -skipped) :])
        return content

    def _forget_if_rewritten(self) -> None:
        """A shell's `> /dev/stderr` empties the file."""
        copied, last = self._copied[0], self._last_copied
        if copied and self._read(max(0, copied - len(last)), len(last)) != last:
            self._copied[0] = 0

    def _read(self, offset: int, size: int) -> bytes:
        self._reader.seek(offset)
        return self._reader.read(size)

    def _print(self, data: bytes) -> None:
        rest = memoryview(data)
        with contextlib.suppress(OSError):  # The supervisor is gone, and teardown must still run.
            while rest:
                rest = rest[self._log.write(rest) :]

    def _leave_to_parent(self) -> None:
        self._lock, self._is_forked = RLock(), True
        with contextlib.suppress(OSError):
            inherited, self._reader = self._reader, FileIO(self._reader.name)
            inherited.close()
