"""Reads the programs that `check` is given."""

import codecs
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from fuzzsvc.cli.errors import BadInput
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.limits import MAX_JSON_BYTES
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import decode
from fuzzsvc.ops.validity import admit

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_FILE_BYTES = 8 * MAX_JSON_BYTES
MAX_PROBLEMS_SHOWN = 20


def read_programs(paths: Iterable[Path]) -> list[tuple[str, ProgramConfig]]:
    """Each with its label. One bad program stops them all, and every bad one is named."""
    programs, problems = [], []
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        for label, content in _documents(file):
            try:
                document = decode(content)
            except InvalidProgram as error:
                problems.append(f"{label}: {error}")
                continue
            listed = enumerate(document) if isinstance(document, list) else ()
            members = {f"{label}[{position}]": each for position, each in listed}
            for name, member in (members or {label: document}).items():
                try:
                    programs.append((name, admit(member)))
                except InvalidProgram as error:
                    problems.append(f"{name}: {error}")
                if len(problems) > MAX_PROBLEMS_SHOWN:
                    break
    if len(problems) > MAX_PROBLEMS_SHOWN:
        problems[MAX_PROBLEMS_SHOWN:] = ["and more"]
    if problems:
        raise BadInput("\n".join(problems))
    return programs


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise BadInput(f"{path}: this folder holds no .json or .jsonl file")
    return found


def _documents(file: Path) -> Iterator[tuple[str, bytes]]:
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise BadInput(f"{file}: the file is over {MAX_FILE_BYTES} bytes (rule size-limit)")
    try:
        text = codecs.decode(content, json.detect_encoding(content))
    except UnicodeError as error:
        raise BadInput(f"{file}: this is not UTF-8 text: {error} (rule json-syntax)") from None
    lines = {n: line for n, line in enumerate(text.encode().splitlines(), 1) if line.strip()}
    if len(lines) > 1 and _is_whole(next(iter(lines.values()))):
        yield from ((f"{file}:{number}", line) for number, line in lines.items())
    else:
        yield str(file), content


def _is_whole(line: bytes) -> bool:
    """A first line that is a document by itself marks JSON Lines."""
    try:
        return isinstance(decode(line), dict)
    except InvalidProgram:
        return False
