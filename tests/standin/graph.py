"""A program as the stand-in's passes and kernels see it."""

from dataclasses import dataclass, field
from functools import cached_property

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner import sources
from fuzzsvc.transform.edits import main_results

ONEDNN_OPS = {
    name for name in DECLARATIONS if sources.kernel_source(sources.kernel_name(name, True), True)
}


@dataclass(eq=False)
class Kernel:
    """What runs as one: an op, or those that passes have fused."""

    name: str  # A legacy op type.
    main: "Op"  # The others are folded into its operands, or are its post-ops.
    ops: list["Op"]
    onednn: bool = False
    bf16: bool = False
    passes: list[str] = field(default_factory=list)


class Op:
    """Its `node` and `result` are those of the present run."""

    def __init__(self, graph, index, config):
        self.graph, self.index, self.config, self.type = graph, index, config, config.type
        self.kernel = Kernel(config.type, self, [self])
        self.readers = []  # Once for each use of its result.
        self.rewritten_by = None  # The pass whose pattern ends here,
        self.head = None  # and the op that this one follows in that pattern.
        self.node = self.result = None

    def __getitem__(self, attribute):
        return self.node.attrs.get(attribute)

    def __contains__(self, slot):
        return slot in self.config.inputs

    @cached_property
    def output(self):
        return main_results(self.config)[0]

    @property
    def first_slot(self):
        return next(iter(DECLARATIONS[self.type].input_slots))

    @property
    def x(self):
        return self.node[self.first_slot]

    @property
    def producer(self):
        """The kernel that wrote its first operand, if one did."""
        writer = self.graph.writers.get(self.x.name)
        return writer and writer.kernel

    @property
    def fetched(self):
        return self.output in self.graph.program.outputs

    def sets(self, attribute):
        return self[attribute] != DECLARATIONS[self.type].defaults.get(attribute)

    def trait(self, *label):
        traits = DECLARATIONS[self.type].traits(self.node)
        return traits.get(label if len(label) > 1 else label[0])

    def is_weight(self, *slots):
        return all(self.config.inputs[slot][0] in self.graph.program.weights for slot in slots)


class Graph:
    def __init__(self, program, config):
        self.program, self.config = program, config
        self.ops = [Op(self, index, each) for index, each in enumerate(program.ops)]
        self.writers = {}
        for op in self.ops:
            for name in op.config.reads():
                if name in self.writers:
                    self.writers[name].readers.append(op)
            self.writers.update(dict.fromkeys(main_results(op.config), op))
        self.run = 0
        self.runs = []  # Each so far, as the plain kernels compute it.
        self.values = {}

    def enter(self, run):
        self.runs.append(run)
        self.run, self.values = len(self.runs) - 1, dict(run.values)
        for op, node in zip(self.ops, run.nodes, strict=True):
            op.node, op.result = node, run.signatures[op.output]

    def kernels(self):
        """In the order in which they run: each where its last op stood."""
        return [op.kernel for op in self.ops if op is op.kernel.ops[-1]]
