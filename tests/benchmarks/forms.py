"""Holds many programs of each op to real exports, and prints each kind of difference once.

python -m tests.benchmarks.forms [ATTEMPTS [OP-OR-TARGET...]]

With PADDLE_PYTHON set to the interpreter of another Paddle 3 release, it exports and loads there.
"""

import os
import sys
from collections import Counter

from fuzzsvc.formats.pir_json import format_version
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner.processes import Template
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.targets import load_targets
from tests.formats.comparing import Paddle, assert_faithful, native_cases, native_draws, plain_calls

if __name__ == "__main__":
    attempts = int(sys.argv[1]) if sys.argv[1:] else 100
    template = Template(os.environ.get("PADDLE_PYTHON"))
    paddle, counts = Paddle(template), Counter()
    version = format_version(paddle("release"))
    with Sandbox() as sandbox:
        for name in sys.argv[2:] or [name for name, each in DECLARATIONS.items() if each.forms]:
            seen = set()
            draws = (
                native_draws(name, 1, attempts)
                if name in DECLARATIONS
                else native_cases(load_targets().targets[name], 1, attempts)
            )
            for program in draws:
                calls = plain_calls(program, sandbox)
                try:
                    if calls:
                        assert_faithful(program, calls, paddle, sandbox, version)
                    counts["faithful" if calls else "refused or miscomputed by plain Paddle"] += 1
                except Exception as error:
                    counts["different"] += 1
                    if (kind := str(error)[:16]) not in seen:
                        seen.add(kind)
                        source = to_source(program)
                        print(f"== {name}: {str(error).strip()[-420:]}", flush=True)
                        print(source.layer.partition("def forward")[2], source.specs, sep="\n")
    template.close()
    print(dict(counts))
