"""Renews the map from passes and kernels to Paddle's C++ files, for the installed wheel.

The wheel says which passes and kernels exist. A checkout says where each is registered. Without
one, the stored paths are kept, and the paths inside the wheel's libraries tell of moves and of
new files.
"""

import argparse
import mmap
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import paddle

from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.runner.sources.source_map import (
    MAP_FILE,
    SourceMap,
    current_spelling,
    load,
    without_variant,
)

core: Any = paddle.base.core  # Its stubs lack the private functions.

LEGACY_PASS = re.compile(r"^REGISTER_PASS\(\s*(\w+)", re.MULTILINE)
PIR_PASS = re.compile(r"^REGISTER_IR_PASS\(\s*(\w+)", re.MULTILINE)
# Many files wrap the macro in one of their own, whose second argument is not the backend.
KERNEL = re.compile(r"^(?:PD_)?REGISTER_(?!BASE)\w*KERNEL\w*\(\s*(\w+),\s*(\w+)", re.MULTILINE)
OTHER_BACKENDS = {"GPU", "XPU", "KPS", "Custom"}
# Not `gpu`: some passes there run on a CPU too.
OTHER_FOLDERS = {"xpu", "ipu", "custom", "sparse", "selected_rows", "strings", "stride"}
NOT_DENSE_FORWARD = re.compile(r"_grad|_(coo|csr|sr)(_|$)|^(coo|csr|strings)_")
# Checks and log statements leave their file's path, under the folder that the build was made in.
COMPILED_PATH = re.compile(rb"/(paddle/(?:fluid|phi)/[\w/]+\.cc)\0")
FOLDERS = {
    "legacy_passes": "paddle/fluid/framework/ir",
    "pir_passes": "paddle/fluid/pir/transforms",
    "onednn_kernels": "paddle/phi/kernels",
    "cpu_kernels": "paddle/phi/kernels",
}


def renamed_ops() -> dict[str, str]:
    ops = sorted(op for op in core.get_all_op_names() if "_grad" not in op)
    kernels = {op: without_variant(core._get_phi_kernel_name(op)) for op in ops}
    return {op: kernel for op, kernel in kernels.items() if op != kernel}


def names_in_wheel() -> dict[str, set[str]]:
    with Sandbox() as sandbox:
        passes = sandbox.inventory.passes
    registered = core._get_all_register_op_kernels()

    def kernels(key: str) -> set[str]:
        return {
            without_variant(core._get_phi_kernel_name(op))
            for op, keys in registered.items()
            if not NOT_DENSE_FORWARD.search(op) and any(re.search(key, each) for each in keys)
        }

    return {
        "legacy_passes": set(map(current_spelling, passes["legacy"] + passes["legacy-cpu"])),
        "pir_passes": set(map(current_spelling, passes["pir"])),
        "onednn_kernels": kernels("MKLDNN|ONEDNN"),
        "cpu_kernels": kernels(r"(?i)cpu.*PLAIN"),
    }


def paths_in_wheel() -> set[str]:
    package = Path(paddle.__file__).parent
    paths: set[str] = set()
    for library in (package / "base/libpaddle.so", *package.glob("libs/libphi*.so")):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            paths.update(path.decode() for path in COMPILED_PATH.findall(data))
    return {path for path in paths if is_for_cpu(path)}


def is_for_cpu(path: str) -> bool:
    return OTHER_FOLDERS.isdisjoint(path.split("/"))


def belongs(path: str, table: str) -> bool:
    if table.endswith("kernels") and ("/onednn/" in path) != (table == "onednn_kernels"):
        return False
    return path.startswith(FOLDERS[table])


def sources(checkout: Path, *folders: str) -> Iterator[tuple[str, str]]:
    for folder in folders:
        for file in sorted((checkout / folder).rglob("*.cc")):
            if is_for_cpu(path := file.relative_to(checkout).as_posix()):
                yield path, file.read_text(encoding="utf-8")


def registered_passes(checkout: Path, table: str, macro: re.Pattern[str]) -> dict[str, str]:
    return {
        current_spelling(name): path
        for path, text in sources(checkout, FOLDERS[table])
        for name in macro.findall(text)
    }


def registered_kernels(checkout: Path, names: SourceMap, onednn: bool) -> dict[str, str]:
    """Of a kernel's files, the backend's own does the work. The others mostly forward to it."""
    ranked = sorted(
        ("/legacy/" in path, not re.search("/(cpu|onednn)/", path), path, names.kernel_name(name))
        for path, text in sources(checkout, "paddle/phi/kernels", "paddle/fluid/operators")
        for name, backend in KERNEL.findall(text)
        if backend not in OTHER_BACKENDS and (backend == "OneDNN" or "/onednn/" in path) == onednn
    )
    return {name: path for *_, path, name in reversed(ranked)}


def read_checkout(checkout: Path, names: SourceMap) -> SourceMap:
    return replace(
        names,
        legacy_passes=registered_passes(checkout, "legacy_passes", LEGACY_PASS),
        pir_passes=registered_passes(checkout, "pir_passes", PIR_PASS),
        onednn_kernels=registered_kernels(checkout, names, onednn=True),
        cpu_kernels=registered_kernels(checkout, names, onednn=False),
    )


def locate(name: str, known: str | None, compiled: Collection[str]) -> str | None:
    """The known path, unless the wheel shows the file in another folder or spelling."""
    if known in compiled:
        return known
    stems = [current_spelling(PurePosixPath(known).stem)] if known else [name, f"{name}_kernel"]
    found = [path for path in compiled if PurePosixPath(path).stem in stems]
    return found[0] if len(found) == 1 else known


def derive(checkout: Path | None) -> SourceMap:
    known = replace(load(), paddle_version=paddle.__version__, renamed_ops=renamed_ops())
    if checkout:
        known = read_checkout(checkout, known)
    compiled = paths_in_wheel()
    for table, names in names_in_wheel().items():
        paths: dict[str, str] = getattr(known, table)
        if table.endswith("passes"):  # Without AVX-512, the wheel lists no pass for bf16.
            names |= {name for name, path in paths.items() if "/onednn/" in path}
        candidates = {path for path in compiled if belongs(path, table)}
        located = {name: locate(name, paths.get(name), candidates) for name in sorted(names)}
        found = {name: path for name, path in located.items() if path}
        confirmed = sum(path in compiled for path in found.values())
        print(f"{table}: {len(found)}, of which the wheel holds the path of {confirmed}")
        if missing := sorted(names - set(found)):
            print(f"  no file for {', '.join(missing)}")
        paths.clear()
        paths.update(found)
    return known


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, help="best at the wheel's commit")
    parser.add_argument("--output", type=Path, default=MAP_FILE, help="default: the stored map")
    arguments = parser.parse_args()
    checkout = arguments.checkout
    if checkout and not all((checkout / folder).is_dir() for folder in FOLDERS.values()):
        parser.error(f"{checkout} is not the root of a checkout of Paddle 3")
    derive(checkout).save(arguments.output)
