"""The stored map from names to files, and the rules that give a pass or a kernel one name."""

import functools
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

MAP_FILE = Path(__file__).with_name("source_map.json")
# Entry points to one kernel that differ in their arguments, such as `add_raw` for an `axis`.
VARIANT = re.compile(r"^legacy_|_raw$|_with_xshape$|_infer$|_with_num$")


@dataclass(frozen=True)
class SourceMap:
    """Paths are relative to the root of Paddle's repository."""

    paddle_version: str
    renamed_ops: dict[str, str]  # Kernels by legacy op type, where the two names differ.
    legacy_passes: dict[str, str]
    pir_passes: dict[str, str]
    onednn_kernels: dict[str, str]
    cpu_kernels: dict[str, str]

    def kernel_name(self, name: str, legacy: bool = False) -> str:
        if legacy or name not in self.renamed_ops.values():
            name = self.renamed_ops.get(name, name)
        return without_variant(name)

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")


@functools.cache
def load() -> SourceMap:
    return SourceMap(**json.loads(MAP_FILE.read_text(encoding="utf-8")))


def without_variant(kernel: str) -> str:
    return VARIANT.sub("", kernel)


def current_spelling(name: str) -> str:
    return name.replace("mkldnn", "onednn")
