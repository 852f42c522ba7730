"""Computes a part of a program twice, as exported models often do. A compiler may make them one."""

from dataclasses import replace
from random import Random

from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.names import renamed_ops, renamed_slots, unused_name
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.draws import Draws
from fuzzsvc.search.generate.history import is_generable
from fuzzsvc.transform.edits import main_results, producers_of

MOST_REPEATED = 3


def with_repetition(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """A short chain of ops is there twice. Each copy of its result is fetched, read, or both."""
    if has_blocks(program):
        return None
    draws, producers = Draws(random), producers_of(program)
    last = draws.integer(0, len(program.ops) - 1)
    chain = [last]
    while producers[chain[0]] and len(chain) < MOST_REPEATED and draws.chance(0.4):
        chain.insert(0, draws.pick(producers[chain[0]]))
    repeated, prefix = [program.ops[index] for index in chain], unused_name(program, "again")
    # A result that is also an operand, such as a running mean, keeps its name.
    written = (name for op in repeated for name in op.writes() if name not in op.reads())
    names = {name: f"{prefix}{number}" for number, name in enumerate(written)}
    twins = {name: names[name] for name in main_results(repeated[-1]) if name in names}
    later = [
        replace(op, inputs=renamed_slots(op.inputs, twins)) if draws.chance(0.3) else op
        for op in program.ops[last + 1 :]
    ]
    read = {name for op in later for name in op.reads()}
    fetched = [name for name in (*twins, *twins.values()) if name not in read or draws.chance(0.3)]
    changed = replace(
        program,
        ops=(*program.ops[: last + 1], *renamed_ops(repeated, names), *later),
        outputs=tuple(dict.fromkeys((*program.outputs, *fetched))),
    )
    return changed if is_generable(changed) else None
