"""Opens a zip or an `.npz`, in time and memory that its stated sizes bound."""

import zipfile
import zlib
from typing import IO, Any

from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.limits import MAX_FILES

# What reading a damaged or encrypted one can raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
ENTRY_BYTES = 512  # Of a file in the archive's directory, with a long name.


def open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    """Raises InvalidModel, and those of `DAMAGE`."""
    limited = _SmallReads(stream)
    archive = zipfile.ZipFile(limited)
    limited.read = stream.read  # type: ignore[method-assign, assignment]
    # `zipfile` unpacks bzip2 and LZMA whole, whatever size they state.
    methods = {each.compress_type for each in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InvalidModel("only a zip's usual compression, deflate, is read, so pack it again")
    return archive


class _SmallReads:
    """`zipfile` reads the directory in one go, and parses all of it before anyone can count."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        if size > MAX_FILES * ENTRY_BYTES:
            raise InvalidModel(f"it holds over {MAX_FILES:,} files")
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
