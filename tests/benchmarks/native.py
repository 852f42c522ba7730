"""The share of each target's programs that have a Paddle 3 form, and what writing them costs.

python -m tests.benchmarks.native
"""

from itertools import islice
from time import process_time

from fuzzsvc.formats.pir_json import has_native_form, to_model
from fuzzsvc.ir.case import Case
from fuzzsvc.search.screen.batch import MAX_OPS, apart, can_share, merge
from fuzzsvc.search.targets import load_targets

DRAWS, BATCH = 150, 32


def milliseconds_each(function, programs):
    start = process_time()
    for program in programs:
        function(program)
    return 1000 * (process_time() - start) / len(programs)


if __name__ == "__main__":
    drawn = {
        name: [each.program for each in islice(target.cases(0), DRAWS) if isinstance(each, Case)]
        for name, target in load_targets().targets.items()
    }
    programs = [program for each in drawn.values() for program in each]
    print(f"has_native_form: {milliseconds_each(has_native_form, programs):.3f} ms")
    native = list(filter(has_native_form, programs))
    print(f"to_model: {milliseconds_each(to_model, native):.3f} ms")
    members = [apart(each, number) for number, each in enumerate(filter(can_share, native))]
    starts = range(0, len(members) - BATCH, BATCH)
    batches = [merge(members[start : start + BATCH]) for start in starts]
    batches = [batch for batch in batches if len(batch.ops) <= MAX_OPS]
    print(f"to_model, in new batches: {milliseconds_each(to_model, batches) / BATCH:.3f} ms")
    for name, each in drawn.items():
        print(f"{sum(map(has_native_form, each)) / len(each):5.0%} {name}")
    print(f"{len(native) / len(programs):5.0%} of all")
