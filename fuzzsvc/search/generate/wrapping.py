"""Puts some of a program's ops into a loop or a branch.

A oneDNN kernel may leave its result in a layout of its own. Paddle converts it for the ops that
need that, and must also follow it into a block, round a loop and out again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from random import Random

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.blocks import written
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.names import renamed_ops, unused_name
from fuzzsvc.ir.program import If, ProgramConfig, Scope, While
from fuzzsvc.ir.tensor import TensorConfig, is_float
from fuzzsvc.ops.declaration import Signature, require
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.hazards import count_hazards
from fuzzsvc.ops.validity import validate
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import valid

ATTEMPTS = 3
TRIPS = (1, 2, 2, 2, 3, 4)


def wrapped(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """With one more block, around ops that are in the same blocks. Only native models hold any."""
    if not has_native_form(program):
        return None
    draws = Draws(random)
    for _ in range(ATTEMPTS):
        span = _span(program, draws)
        changed = (_in_loop if draws.chance(0.65) else _in_branch)(program, span, draws)
        if has_native_form(changed) and not _adds_hazards(program, changed):
            return changed
    return None


def looped(program: ProgramConfig, start: str, end: str, draws: Draws) -> ProgramConfig:
    """All of it in a loop that feeds one result back. Raises InvalidProgram."""
    loop = While(max(draws.pick(TRIPS), 2), {start: end})
    changed = _enclosed(program, range(len(program.ops)), Scope(loop))
    require(has_native_form(changed), "paddle-3", "no public call makes it")
    require(not _adds_hazards(program, changed), "well-defined", "a value may leave a domain")
    return changed


def _span(program: ProgramConfig, draws: Draws) -> range:
    """Ops before it send their results in, and those after it read what comes out."""
    count = len(program.ops)
    start = 0 if draws.chance(0.4) else draws.integer(0, count - 1)
    stop = count if draws.chance(0.4) else draws.integer(start + 1, count)
    scopes = program.ops[start].within
    return range(
        start, next((n for n in range(start, stop) if program.ops[n].within != scopes), stop)
    )


def _in_loop(program: ProgramConfig, span: range, draws: Draws) -> ProgramConfig:
    ops, signatures = program.ops[span.start : span.stop], validate(program)[0]
    own = written(ops)
    starts = dict.fromkeys(name for op in ops for name in op.reads() if name not in own)
    carried: dict[str, str] = {}
    for start in starts:
        ends = [name for name in _alike(start, own, signatures) if name not in carried.values()]
        if ends and draws.chance(0.2 if carried or start in program.weights else 0.95):
            carried[start] = ends[-1] if draws.chance(0.8) else draws.pick(ends)
    loop = While(draws.pick(TRIPS), carried)
    plain = _enclosed(program, span, Scope(loop))
    if carried or not starts:
        return plain
    # Most patterns change some size, such as the channels. Their weights can often give it back.
    start = next(iter(starts))
    ends = [name for name in own if _is_near(signatures.get(name), signatures[start])]
    closed = (
        _enclosed(program, span, Scope(replace(loop, carried={start: end}))) for end in ends[-1:]
    )
    return next(valid(program, closed), plain)


def _is_near(end: Signature | None, start: Signature) -> bool:
    """Floats that differ in one size."""
    if not end or (end.rank, end.dtype) != (start.rank, start.dtype) or not is_float(end.dtype):
        return False
    return sum(ours != theirs for ours, theirs in zip(end.shape, start.shape, strict=True)) == 1


def _in_branch(program: ProgramConfig, span: range, draws: Draws) -> ProgramConfig:
    """The ops mostly run. The other branch repeats them, or passes on a tensor from before."""
    condition = unused_name(program, "condition")
    truth = TensorConfig((1,) * draws.chance(0.2), "bool", range=(0, 1), seed=draws.integer(0, 99))
    is_else = bool(truth.values(condition).all()) == draws.chance(0.15)
    ops, signatures = program.ops[span.start : span.stop], validate(program)[0]
    later = {*program.outputs, *(name for op in program.ops[span.stop :] for name in op.needs())}
    twins = {name: f"{condition}{n}" for n, name in enumerate(written(ops))}
    twins = twins if draws.chance(0.2) else {}
    before = [*program.inputs, *written(program.ops[: span.start])]
    alternatives = {}
    for name in filter(later.__contains__, written(ops)):
        if choices := [twins[name]] if twins else _alike(name, before, signatures):
            alternatives[name] = draws.pick(choices)
    choice = If(condition, alternatives)
    changed = _enclosed(program, span, Scope(choice, is_else))
    others = [
        replace(twin, within=(*op.within, Scope(choice, not is_else)))
        for op, twin in zip(ops, renamed_ops(ops, twins), strict=True)
        if twins
    ]
    changed = replace(
        changed,
        ops=(*changed.ops[: span.stop], *others, *changed.ops[span.stop :]),
        inputs={**program.inputs, condition: truth},
    )
    return edits.with_alternatives(changed, program)


def _alike(model: str, names: Iterable[str], signatures: Mapping[str, Signature]) -> list[str]:
    if model not in signatures or not is_float(signatures[model].dtype):
        return []
    return [
        name
        for name in names
        if name in signatures and signatures[name][:2] == signatures[model][:2]
    ]


def _enclosed(program: ProgramConfig, span: range, scope: Scope) -> ProgramConfig:
    ops = (
        replace(op, within=(*op.within, scope)) if index in span else op
        for index, op in enumerate(program.ops)
    )
    return replace(program, ops=tuple(ops))


def _adds_hazards(program: ProgramConfig, changed: ProgramConfig) -> bool:
    """What goes round may leave an op's domain, as in a logarithm of a logarithm."""
    try:
        return count_hazards(changed) > count_hazards(program)
    except InvalidProgram:
        return True
