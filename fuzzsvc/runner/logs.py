"""Reads what ran from the logs of a stock Paddle wheel and its oneDNN."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

PASS_EVENT = re.compile(
    r"--- Running (?:IR|PIR) pass \[(\w+)\]"
    r"|--- +(?:detected \[?|fused |added |quantized |squashed )[1-9]"
)
PRIMITIVE = re.compile(r"_verbose,(?:v1,)?(?:primitive,)?exec,cpu,(.*),([\d.e+-]+)\n")
LEGACY_KERNEL = re.compile(r"op type:(\w+), expected_kernel_key:[^\n]*library_type\[(\w+)")
PIR_KERNEL = re.compile(r' = "(onednn_kernel|\w*\(onednn)?[^\n]*?kernel_name:"(\w+)"')
# The end of a loop's body counts the trip, and tests whether to go on.
COUNTING = re.compile(
    r'(?m)^.*kernel_name:"scale".*<i64>\n(?:.*kernel_name:"full".*\n)?.*"less_than".*\n(?=.*"cf.yield")'
)
PLUMBING = re.compile(
    r"\w*layout|(de|re)?quantize|load_combine|\w*feed|fetch|data|memcpy\w*|full\w*"
)
RAISED = re.compile(r"(?:\w+\.)?(\w+) raises an [\w :]+")
PIR_OP = re.compile(
    r'^ *\((.*?)\) = "([\w.]+)[^"]*" \((.*?)\) \{(.*)\} : .* -> (.*)$', re.MULTILINE
)
PIR_SHAPE = re.compile(r"tensor<((?:-?\d+x)*)")
ROUTINE = re.compile(
    r"I\d{4} |\x1b\[|--- |\w+_verbose,|===-| +IRPrinting| +\(%| +\(\) =|WARNING: Logging|$"
    r"| *[{}]( else \{)?$| +\^%arg"
)
# The child prints these as it turns to creating predictors, and to using them,
LOADING, RUNNING = "--- loading", "--- loaded"
OTHER_BEGINS, OTHER_ENDS = "--- another program", "--- back"  # and these around another's step.
LAST_PIR_PASS = "inplace_pass"


class Kernel(NamedTuple):
    name: str  # A legacy op type, or on PIR a kernel's own name.
    onednn: bool

    @property
    def moves_data(self) -> bool:
        """Paddle adds such kernels to a program, around those that compute."""
        return bool(PLUMBING.fullmatch(self.name))


def without_others(log: str) -> str:
    """Less the steps of other programs, but for one in which the log ends."""
    own, *rest = log.split(OTHER_BEGINS)
    parts = (part.partition(OTHER_ENDS) for part in rest)
    return own + "".join(after if ended else OTHER_BEGINS + step for step, ended, after in parts)


def listed_passes(log: str) -> list[str]:
    return list(
        dict.fromkeys(_working_name(match) for match in PASS_EVENT.finditer(log) if match[1])
    )


def fired_passes(log: str) -> list[str]:
    """The passes that say they matched something. A few never say."""
    fired: dict[str, None] = {}
    running = ""
    for match in PASS_EVENT.finditer(log):
        if match[1]:
            running = _working_name(match)
        elif running:
            fired[running] = None
    return list(fired)


def unfinished_pass(log: str) -> list[str]:
    """The last pass to start. If loading failed, that may be where."""
    return [_working_name(match) for match in PASS_EVENT.finditer(log) if match[1]][-1:]


def _working_name(match: re.Match[str]) -> str:
    """Some PIR passes log an older name than the one that `delete_pass` takes."""
    return match[1].replace("mkldnn", "onednn") if "PIR" in match[0] else match[1]


def primitives(log: str) -> list[str]:
    return [line for line, _ in PRIMITIVE.findall(log)]


def primitive_seconds(log: str) -> dict[str, float]:
    """For each, its quickest execution."""
    slowest_first = sorted(PRIMITIVE.findall(log), key=lambda each: -float(each[1]))
    return {line: float(milliseconds) / 1000 for line, milliseconds in slowest_first}


def kernels(log: str) -> list[Kernel]:
    """In order: those that the legacy executor chose, or that the lowered PIR program holds."""
    _, is_pir, lowered = log.rpartition(f"after {LAST_PIR_PASS} pass")
    if is_pir:
        computed = COUNTING.sub("", lowered) if "cf.yield" in lowered else lowered
        found = PIR_KERNEL.findall(computed)
        return [Kernel(name, bool(dialect)) for dialect, name in found]
    return [Kernel(name, library.endswith("DNN")) for name, library in LEGACY_KERNEL.findall(log)]


def unusual_lines(log: str) -> str:
    """Warnings, backtraces and whatever kernels print."""
    return "\n".join(line for line in log.splitlines() if not ROUTINE.match(line))


def pir_graph(log: str, moment: str) -> dict[str, Any] | None:
    """The graph that PIR printed `before` or `after` a pass, the last time that it did."""
    _, found, rest = log.rpartition(f" {moment} ")
    if not found:
        return None
    ops, shapes, names = [], {}, dict[str, str]()
    for results, op_type, operands, attrs, types in PIR_OP.findall(rest.partition("\n}")[0]):
        outputs = re.findall(r"%\d+", results)
        if named := re.search(r'\b(?:parameter_name|name):"(.*?)"', attrs):
            names.update(dict.fromkeys(outputs, named[1]))
        for output, sizes in zip(outputs, PIR_SHAPE.findall(types), strict=False):
            shapes[names.get(output, output)] = [int(size) for size in sizes.split("x")[:-1]]
        # Once lowered, every op is a `phi_kernel`, and only an attribute says of what.
        if lowered := re.search(r'\bop_name:"([\w.]+)"', attrs):
            op_type = lowered[1]
        if op_type.partition(".")[2] not in ("feed", "data", "fetch", "parameter"):
            inputs = [names.get(name, name) for name in re.findall(r"%\w+", operands)]
            kind = op_type.removeprefix("pd_op.")
            ops.append({"type": kind, "inputs": inputs, "outputs": outputs, "attrs": attrs})
    return {"ops": ops, "shapes": shapes}
