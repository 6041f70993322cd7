"""Reading a Zstandard file that may be truncated."""

import errno
import io
from collections.abc import Buffer, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO


class ZstdStream(io.RawIOBase):
    """The decompressed bytes of `file` from `offset`. Truncation ends the stream, and corrupt data raises OSError."""

    def __init__(self, file: IO[bytes], offset: int) -> None:
        self.is_truncated = False
        file.seek(0)
        self._file = zstd.ZstdFile(file)
        with self._translate_errors():
            self._file.seek(offset)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        with self._translate_errors():
            return self._file.readinto1(buffer)  # `readinto` would discard the bytes that precede an EOFError
        return 0

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.is_truncated = True
        except zstd.ZstdError as error:
            raise OSError(errno.EILSEQ, str(error)) from error
