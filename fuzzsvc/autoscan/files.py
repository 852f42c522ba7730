"""Test files as targets. A file is code, so it only ever loads in a child process."""

import re
from collections.abc import Generator
from functools import cached_property
from pathlib import Path

from fuzzsvc.autoscan.messages import AutoScanError, Batch, NothingToRun, Request
from fuzzsvc.autoscan.outline import Outline, outline
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.runner.processes import Child, ChildDied, shared_template

__all__ = ["AutoScanError", "AutoScanFile", "NothingToRun", "auto_scan_files", "is_auto_scan_file"]

# For loading a file or drawing one example. Paddle's slowest example takes under a second.
TIME_LIMIT_SECONDS = 20.0
OUTPUT_SHOWN = 300  # Characters of a dead process's last words.

# Matched as text, so that a file with a syntax error is reported instead of passed over.
_IMPORTS_HARNESS = re.compile(r"^[ \t]*(from|import)[ \t]+[\w.]*auto_scan_test\b", re.MULTILINE)
# Another harness of Paddle's is also called pass_test. Its tests have no `sample_program`.
_IMPORTS_PASS_TEST = re.compile(r"^[ \t]*(from|import)[ \t]+pass_test\b", re.MULTILINE)
_DEFINES_CLASS = re.compile(r"^[ \t]*class\b", re.MULTILINE)


class AutoScanFile:
    def __init__(self, path: Path, name: str | None = None) -> None:
        self.path = path.resolve()
        self.name = name or path.stem

    @cached_property
    def _outline(self) -> Outline:
        return outline(self.path)

    @property
    def description(self) -> str:
        return self._outline.description

    @property
    def ops(self) -> tuple[str, ...]:
        return self._outline.ops

    @property
    def passes(self) -> tuple[str, ...]:
        return self._outline.passes

    def cases(self, seed: int, signed_data: bool = False) -> Generator[Case | Pruned]:
        """Draw until closed, or until the file has no new program. One seed, one sequence."""
        request = Request(self.path, seed, signed_data)
        with shared_template().fork("fuzzsvc.autoscan.child.session:next_batch") as child:
            while True:
                batch = self._ask(child, request)
                yield from batch.draws
                if batch.error:
                    raise type(batch.error)(f"{self.path.name}: {batch.error}")
                if batch.last:
                    return

    def _ask(self, child: Child, request: Request) -> Batch:
        try:
            batch: Batch = child.call(request, TIME_LIMIT_SECONDS)
        except ChildDied as death:
            if death.signal:
                cause = f"its process ended with {death.signal}"
            else:
                cause = f"it hung: no example came within {TIME_LIMIT_SECONDS:g} seconds"
            if last_words := " ".join(death.output.split())[-OUTPUT_SHOWN:]:
                cause += f"; its last output was: {last_words}"
            raise AutoScanError(f"{self.path.name}: {cause}") from None
        return batch


def is_auto_scan_file(path: Path) -> bool:
    """Whether it imports a harness and defines a class. Nothing in it runs."""
    if path.suffix.lower() != ".py" or not path.is_file():
        return False
    try:
        source = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return False
    is_pass_test = _IMPORTS_PASS_TEST.search(source) and "sample_program" in source
    return bool((is_pass_test or _IMPORTS_HARNESS.search(source)) and _DEFINES_CLASS.search(source))


def auto_scan_files(path: Path) -> list[AutoScanFile]:
    """The file that the user named, or the test files in a folder and below it."""
    if not path.exists():
        raise AutoScanError(f"{path}: no such file or folder")
    folder, candidates = (path, path.rglob("*")) if path.is_dir() else (path.parent, iter([path]))
    files = [
        # Two subfolders may each hold a file of the same name.
        AutoScanFile(each, str(each.relative_to(folder).with_suffix("")))
        for each in sorted(candidates)
        if is_auto_scan_file(each)
    ]
    if not files:
        what = (
            "holds no auto-scan or pass test" if path.is_dir() else "is no auto-scan or pass test"
        )
        raise AutoScanError(
            f"{path} {what} (a readable .py file that defines a class, and imports "
            "auto_scan_test, or pass_test for its sample_program)"
        )
    return files
