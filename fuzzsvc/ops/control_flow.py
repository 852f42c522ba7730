"""The validity filters of blocks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from fuzzsvc.ir import limits
from fuzzsvc.ir.blocks import Region, regions, trips, wanted_after, written
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import If, ProgramConfig, While
from fuzzsvc.ir.unrolling import unrolled, with_origins
from fuzzsvc.ops.declaration import DECLARATIONS, NUMBERS, Signature, require
from fuzzsvc.ops.inference import infer_op
from fuzzsvc.ops.shapes import require_shape

RULE = "block"


def check_work(program: ProgramConfig) -> None:
    """Before anything is inferred or unrolled."""
    for op in (op for op in program.ops if op.within):
        nesting = f"blocks may be nested {limits.MAX_NESTING} deep"
        require(len(op.within) <= limits.MAX_NESTING, "size-limit", nesting)
        loops = (block for block, _ in op.within if isinstance(block, While))
        bounded = all(1 <= each.trips <= limits.MAX_TRIPS for each in loops)
        require(bounded, "size-limit", f"a loop may make 1 to {limits.MAX_TRIPS} trips")
    _check_count(sum(map(trips, program.ops)))


def check_blocks(program: ProgramConfig, runs: Sequence[Mapping[str, Signature]]) -> None:
    """`runs` describe the program without its blocks."""
    _check_wiring(program)
    _check_count(len(unrolled(program).ops))
    for signatures in runs:
        _check_signatures(program, signatures)
        _check_later_values(program, signatures)


def _check_count(ops: int) -> None:
    reason = f"once unrolled it has {ops} ops, and may have {limits.MAX_OPS}"
    require(ops <= limits.MAX_OPS, "size-limit", reason)


def _check_wiring(program: ProgramConfig) -> None:
    """What each block names, reads and lets out."""
    seen = set()
    for region in regions(program.ops):
        with _about(region, program):
            require(region.block not in seen, RULE, "other ops stand between its own")
            seen.add(region.block)
            before = program.ops[: program.ops.index(region.ops[0])]
            outer = {*program.inputs, *program.weights, *written(before)}
            for op in region.ops:
                held = op.type in DECLARATIONS and not DECLARATIONS[op.type].quantizes
                require(held, RULE, f"it cannot hold {op.type}")
            if isinstance(region.block, While):
                _check_loop(region, region.block, outer)
            else:
                _check_choice(region, region.block, outer, program)


def _check_loop(region: Region, loop: While, outer: set[str]) -> None:
    own, used = written(region.ops), {name for op in region.ops for name in op.needs()}
    for start, name in loop.carried.items():
        reason = f"it carries {start!r}, which is no tensor that it reads from outside"
        require(start in outer and start in used, RULE, reason)
        require(name in own, RULE, f"it carries {name!r}, which none of its ops writes")
    distinct = len(set(loop.carried.values())) == len(loop.carried)
    require(distinct, RULE, "it carries one result in the place of two tensors")


def _check_choice(region: Region, choice: If, outer: set[str], program: ProgramConfig) -> None:
    reason = f"its condition {choice.condition!r} is no tensor from before it"
    require(choice.condition in outer, RULE, reason)
    for name in sorted(wanted_after(region, program.ops, program.outputs)):
        reason = f"{name!r} is needed after it, and has no alternative"
        require(name in choice.alternatives, RULE, reason)
    require(choice.alternatives, RULE, "it has no result")
    for name in choice.alternatives:
        reason = f"{name!r} has an alternative, but none of its ops writes it"
        require(name in written(region.ops), RULE, reason)
    for is_else in (False, True):
        own, others = written(region.branch(is_else)), written(region.branch(not is_else))
        inside = (op.needs(region.depth + 1) for op in region.branch(is_else))
        for name in (each for names in inside for each in names):
            require(name not in others, RULE, f"one branch reads {name!r}, which the other writes")
        for name in own.keys() & choice.alternatives.keys():
            other = choice.alternatives[name]
            reason = f"the alternative {other!r} is from neither the other branch nor before it"
            require(other in outer or other in others, RULE, reason)


def _check_signatures(program: ProgramConfig, signatures: Mapping[str, Signature]) -> None:
    """Of one run. A tensor has one shape and type, whatever the trip or the branch."""
    for region in regions(program.ops):
        with _about(region, program):
            block = region.block
            pairs = block.carried if isinstance(block, While) else block.alternatives
            named = [*pairs, *pairs.values(), *([block.condition] if isinstance(block, If) else [])]
            for name in named:
                require(name in signatures, "by-product", f"{name!r} is a by-product")
                require(not signatures[name].lod, "lod", f"{name!r} has LoD offsets")
            for first, second in pairs.items():
                _check_alike(signatures[second], signatures[first], second, first)
            if isinstance(block, If):
                shape, dtype = signatures[block.condition][:2]
                is_truth = dtype == "bool" and shape in ((), (1,))
                require(is_truth, RULE, "its condition must be one bool, of rank 0 or 1")
                for name in pairs:
                    reason = f"its result {name!r} must be {' or '.join(NUMBERS)}"
                    require(signatures[name].dtype in NUMBERS, "data-type", reason)


def _check_later_values(program: ProgramConfig, first: Mapping[str, Signature]) -> None:
    """Another trip or branch may give other indices or sizes, to its own ops or to later ones."""
    flat, origins = with_origins(program)
    signatures, unchanged, changed = dict(first), set(program.ops), set[str]()
    for op in flat.ops:
        if op in unchanged and changed.isdisjoint(op.reads()):
            continue
        try:
            known = op.type in DECLARATIONS and signatures.keys() >= set(op.reads())
            results = infer_op(op, signatures) if known else {}
            for copy, result in results.items():
                if (name := origins.get(copy, copy)) in first:
                    _check_alike(result, first[name], name, name)
        except InvalidProgram as error:
            raise error.about(f"{op.type}, after another trip or branch") from None
        signatures |= results
        changed.update(results)


def _check_alike(tensor: Signature, model: Signature, name: str, model_name: str) -> None:
    reason = f"{name!r} is {tensor.dtype}, and {model_name!r} is {model.dtype}"
    require(tensor.dtype == model.dtype, "data-type", reason)
    require_shape(tensor.shape, model.shape, RULE, repr(name))


@contextmanager
def _about(region: Region, program: ProgramConfig) -> Iterator[None]:
    try:
        yield
    except InvalidProgram as error:
        first = program.ops.index(region.ops[0])
        kind = "while" if isinstance(region.block, While) else "if"
        raise error.about(f"the {kind} block at op {first}") from None
