"""Finds targets: ours, and the files in the operator's folders."""

import importlib.util
import re
import sys
import threading
import zlib
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from fuzzsvc.autoscan.files import AutoScanError, AutoScanFile, auto_scan_files, is_auto_scan_file
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.forms import FORMS
from fuzzsvc.resources import resource_folder
from fuzzsvc.search.coverage.reasons import UNREACHABLE_KERNELS, UNREACHABLE_PASSES
from fuzzsvc.search.generate.neighbours import among_neighbours
from fuzzsvc.search.generate.target import MODULE_PREFIX, Target, TargetError, describe, target

__all__ = ["AnyTarget", "Catalog", "Target", "TargetError", "load_targets", "target"]

AnyTarget = Target | AutoScanFile

# Beside Paddle's test files lie their helpers. Paddle must stay out of this process.
TEST_CODE = re.compile(
    rb"^\s*(import|from) +(paddle|unittest|auto_scan_test|onnxbase|pass_test)\b", re.MULTILINE
)

_loading = threading.RLock()  # Loading changes sys.modules, and the server has many threads.


@dataclass
class Catalog:
    targets: dict[str, AnyTarget] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # By file: why it gave no target.

    def check_names(self, names: Iterable[str]) -> None:
        """Raise TargetError unless each names a target. Nothing is taken for a path."""
        for name in names:
            if name in self.targets:
                continue
            near = get_close_matches(name.lower(), self.targets)
            broken = [why for path, why in self.errors.items() if Path(path).stem == name]
            hint = f"did you mean {' or '.join(near)}?" if near else "`fuzzsvc targets` lists them"
            hint = f"its file is broken: {broken[0]}" if broken else hint
            raise TargetError(f"there is no target {name!r}; {hint}")

    def aimed_at_op(self, op_type: str) -> list[AnyTarget]:
        """Those that name it, and one that is made for it. Raises TargetError if there is none."""
        found = [each for each in self.targets.values() if op_type in each.ops]
        # Quantisation ops mean something only in a calibrated program.
        if op_type in DECLARATIONS and not DECLARATIONS[op_type].quantizes:
            found.append(_target_for(op_type))
        if found:
            return found
        known = {*DECLARATIONS, *(name for each in self.targets.values() for name in each.ops)}
        # Findings go by Paddle 3's names.
        near = sorted({form.declaration.type for form in FORMS.get(op_type, ())})
        raise _unaimed("op", op_type, near or get_close_matches(op_type.lower(), known))

    def aimed_at_pass(self, name: str) -> list[AnyTarget]:
        if found := [each for each in self.targets.values() if name in each.passes]:
            return found
        known = {name for each in self.targets.values() for name in each.passes}
        raise _unaimed("pass", name, get_close_matches(name.lower(), known))

    def select(
        self, names_or_paths: Sequence[str], ops: Sequence[str] = (), passes: Sequence[str] = ()
    ) -> list[AnyTarget]:
        """The named targets, those in these files and folders, and those aimed at these ops and
        passes. If nothing is given, all.
        """
        chosen: dict[str, AnyTarget] = {}
        for entry in names_or_paths:
            if entry not in self.targets and _is_path(entry):
                for position, each in enumerate(_targets_at(Path(entry))):
                    chosen[f"{Path(entry).resolve()} {position}"] = each
            else:
                self.check_names([entry])
                chosen[entry] = self.targets[entry]
        for aimed in (*map(self.aimed_at_op, ops), *map(self.aimed_at_pass, passes)):
            chosen |= {each.name: each for each in aimed}
        return list((chosen or self.targets).values())


def _target_for(op_type: str) -> Target:
    description = f"{op_type}, alone or with an op before and after it."
    return target(name=f"op:{op_type}", description=description, ops=op_type)(
        lambda builder: among_neighbours(builder, op_type)
    )


def _unaimed(kind: str, name: str, near: Sequence[str]) -> TargetError:
    hint = f"did you mean {' or '.join(near)}?" if near else "`fuzzsvc coverage` lists the names"
    by_pipeline = (UNREACHABLE_KERNELS if kind == "op" else UNREACHABLE_PASSES).values()
    why = next((each[name] for each in by_pipeline if name in each), hint)
    return TargetError(f"no target aims at the {kind} {name!r}; {why}")


def load_targets(folders: Iterable[Path] = (), models: Iterable[Target] = ()) -> Catalog:
    """Ours, those in these folders, and models. A broken file is noted and stops nothing else."""
    ours = _built_in()
    catalog = Catalog(dict(ours.targets), dict(ours.errors))
    for folder in dict.fromkeys(Path(folder).resolve() for folder in folders):
        if folder.is_dir():
            _load_files(catalog, folder, _python_files(folder), _patterns(ours))
        else:
            catalog.errors[str(folder)] = "it is not a folder"
    for model in models:
        catalog.targets.setdefault(model.name, model)
    catalog.targets = dict(sorted(catalog.targets.items()))
    return catalog


@cache
def _built_in() -> Catalog:
    catalog = Catalog()
    patterns: list[Target] = []
    folder = resource_folder("programs")
    _load_files(catalog, folder, _python_files(folder), patterns, may_hold_tests=False)
    patterns += _patterns(catalog)
    return catalog


def _patterns(catalog: Catalog) -> list[Target]:
    """Only ours are steps of `graph`, so that a seed means the same on every machine."""
    return [
        each
        for _, each in sorted(catalog.targets.items())
        if isinstance(each, Target) and each.passes and each.is_step
    ]


def _is_path(entry: str) -> bool:
    return entry.endswith(".py") or "/" in entry or entry in (".", "..") or Path(entry).is_dir()


def _targets_at(path: Path) -> Sequence[AnyTarget]:
    try:
        # A file of targets runs in this process, so one that does not look like it is left alone.
        ours = path.is_file() and path.suffix == ".py" and _uses_us(path)
        if not ours or is_auto_scan_file(path):
            return auto_scan_files(path)
    except (AutoScanError, OSError) as error:
        raise TargetError(str(error)) from None
    catalog = Catalog()
    _load_files(catalog, path.resolve().parent, [path.resolve()], _patterns(_built_in()))
    for why in catalog.errors.values():
        raise TargetError(f"{path}: {why}")
    return list(catalog.targets.values())


def _uses_us(path: Path) -> bool:
    return b"fuzzsvc.search" in path.read_bytes()


def _python_files(folder: Path) -> list[Path]:
    """A name that starts with an underscore marks a helper, which targets import."""
    return sorted(
        path
        for path in folder.rglob("*.py")
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    )


def _load_files(
    catalog: Catalog,
    folder: Path,
    paths: Iterable[Path],
    patterns: Sequence[Target],
    may_hold_tests: bool = True,
) -> None:
    with _loading, redirect_stdout(sys.stderr):
        package = _fresh_package(folder)
        for path in paths:
            found: list[AnyTarget]
            try:
                if may_hold_tests and is_auto_scan_file(path):
                    found = [AutoScanFile(path)]
                elif TEST_CODE.search(path.read_bytes()) and not _uses_us(path):
                    continue
                else:
                    found = [*_targets_in(_import(package, folder, path), patterns)]
            except (Exception, SystemExit) as error:
                catalog.errors[str(path)] = describe(error)
                continue
            if not found and may_hold_tests:
                catalog.errors[str(path)] = "it defines no target; start a helper's name with _"
            for each in found:
                if catalog.targets.setdefault(each.name, each) is not each:
                    catalog.errors[str(path)] = f"another target is named {each.name!r}"


def _targets_in(module: ModuleType, patterns: Sequence[Target]) -> Iterable[Target]:
    for name, member in vars(module).items():
        if isinstance(member, Target):
            member.name = member.name or name
            member.patterns = patterns
            yield member


def _fresh_package(folder: Path) -> str:
    """Make the folder a package, so that its files can import each other, and edits are seen."""
    package = f"{MODULE_PREFIX}{zlib.crc32(bytes(folder)):x}"
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
    spec = ModuleSpec(package, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[package] = importlib.util.module_from_spec(spec)
    importlib.invalidate_caches()
    return package


def _import(package: str, folder: Path, path: Path) -> ModuleType:
    name = ".".join([package, *path.relative_to(folder).with_suffix("").parts])
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
