"""The temporary folder in which a template's children work."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from fuzzsvc.runner.errors import Exhausted

PREFIX = "fuzzsvc-sandbox-"
LEAST_FREE_BYTES = 2**20


class ScratchFolder:
    """It is locked while its owner lives, so that the next one can clear up after a kill."""

    def __init__(self) -> None:
        try:
            parent = Path(tempfile.gettempdir())
            parent.mkdir(parents=True, exist_ok=True)  # Python remembers one that has gone.
            for folder in parent.glob(f"{PREFIX}*"):
                with suppress(OSError):  # It is in use, or another user's.
                    os.close(_lock(folder))
                    shutil.rmtree(folder)
            self.path = Path(tempfile.mkdtemp(prefix=PREFIX))
        except OSError as error:
            raise Exhausted("disk", f"no temporary folder can be made: {error}") from None
        self._lock: int | None = None
        with suppress(OSError):  # Another process is clearing it up, so it is not `intact`.
            self._lock = _lock(self.path)

    @property
    def intact(self) -> bool:
        try:
            return self._lock is not None and os.path.samestat(
                os.fstat(self._lock), self.path.stat()
            )
        except OSError:
            return False

    def require_space(self) -> None:
        """Paddle does not notice a write that fails, so the disk itself is asked."""
        if self.intact and shutil.disk_usage(self.path).free < LEAST_FREE_BYTES:
            raise Exhausted("disk", f"the temporary folder {self.path.parent} is full")

    def remove(self) -> None:
        if self._lock is not None:
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(self._lock)
            self._lock = None


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
