"""The passes that cannot match in a program, for want of the ops that they are named after.

Building their patterns takes most of a predictor's time: on PIR, over half of it goes on the one
pass for convolutions that feed a `concat`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from fuzzsvc.ir.life_cycle import programs_of
from fuzzsvc.ir.program import ProgramConfig

# For a word in the name of a pass, all that may be, or be turned into, the op that it means.
SUBJECTS = {
    "conv": "conv",
    "concat": "concat",
    "matmul|fc_": "mul|mm|mv|dot|einsum|fc|linear|lstm|gru|rnn",
    "lstm|gru": "lstm|gru|rnn",
    "seq": "seq|lstm|gru",
    "batch_norm|_bn_": "batch_norm",
    "softplus": "softplus",
    "transpose": "transpose|shuffle",
}


def idle_passes(program: ProgramConfig, passes: Iterable[str]) -> frozenset[str]:
    if program.has_verbatim_ops:  # Their blocks may hold any op.
        return frozenset()
    op_types = " ".join(op.type for each in programs_of(program) for op in each.ops)
    absent = [word for word, ops in SUBJECTS.items() if not re.search(ops, op_types)]
    return _named_after("|".join(absent), tuple(passes)) if absent else frozenset()


@lru_cache(maxsize=1024)
def _named_after(words: str, passes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for name in passes if re.search(words, name))
