"""The inputs of a model's runs: read from `.npz` files, or drawn."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fuzzsvc.ir.tensor import DEFAULT_RANGE, Array, Shape, TensorConfig, is_float
from fuzzsvc.models import archives
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.graphs.graph import Feeds, Graph, TensorType
from fuzzsvc.models.limits import MAX_INPUT_BYTES, require_size

Shapes = Mapping[str, Shape]  # Of one run.

SHAPE = re.compile(r"(.+)=\s*[\[(]?\s*(\d{1,10}(?:\s*[xX\u00d7,]\s*\d{1,10})*)?,?\s*[\])]?\s*")
# For dynamic dimensions: the batch, the last but one, and the others. Multiples of 32 suit most
# networks that halve an image, and oneDNN pools only into bins that divide it. Some faults need a
# size to grow between runs, and some to shrink.
GUESSES = (
    *((1, 96, 96), (2, 192, 128), (1, 32, 64)),
    *((1, 224, 224), (1, 256, 256), (1, 16, 16), (1, 640, 640), (1, 4, 4), (1, 1, 1)),
)
IMAGE_CHANNELS = 3
LOOKUPS = {"embedding", "lookup_table", "lookup_table_v2"}
RESHAPES = {"reshape", "reshape2", "squeeze", "squeeze2", "unsqueeze", "unsqueeze2", "flatten"}


def read_run(content: bytes, inputs: Mapping[str, TensorType]) -> Feeds:
    """Arrays that no input is named after are left out, unless there is just one of each."""
    try:
        with archives.open_archive(io.BytesIO(content)) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            if len(members) == len(inputs) == 1:
                members = dict(zip(inputs, members.values(), strict=True))
            if missing := [name for name in inputs if name not in members]:
                raise InvalidModel(
                    f"it has no array for the input {listed(missing)}, only {listed(list(members))}"
                )
            require_size("its arrays", sum(members[n].file_size for n in inputs), MAX_INPUT_BYTES)
            arrays = {
                name: np.lib.format.read_array(archive.open(members[name]), allow_pickle=False)
                for name in inputs
            }
    except InvalidModel:
        raise
    except (*archives.DAMAGE, ValueError, MemoryError) as error:
        raise InvalidModel(f"it is no whole `numpy.savez` file of numbers: {error}") from None
    return {name: _converted(name, arrays[name], inputs[name]) for name in inputs}


def read_shapes(options: Sequence[str], inputs: Mapping[str, TensorType]) -> list[Shapes]:
    """An input's second shape is for a second run. One with fewer shapes keeps its last."""
    given = defaultdict(list)
    for option in options:
        if not (match := SHAPE.fullmatch(option)):
            raise InvalidModel(f"the shape {option!r:.80} is not written as NAME=1x3x64x64")
        name, shape = match[1].strip(), tuple(map(int, re.findall(r"\d+", match[2] or "")))
        if name not in inputs:
            raise InvalidModel(f"it has no input {name!r:.60}, only {listed(list(inputs))}")
        _require_fit(name, shape, inputs[name])
        given[name].append(shape)
    count = max(map(len, given.values()), default=0)
    return [
        {name: shapes[min(run, len(shapes) - 1)] for name, shapes in given.items()}
        for run in range(count)
    ]


def guessed_shapes(inputs: Mapping[str, TensorType], given: Shapes) -> Iterator[Shapes]:
    """The likeliest first, each once. They take their batch size from the given shapes."""
    batches = [shape[0] for name, shape in given.items() if inputs[name].shape[:1] == (-1,)]
    seen = []
    for batch, *sizes in GUESSES:
        guess = {
            name: given.get(name, _filled(each, [*batches, batch][0], *sizes))
            for name, each in inputs.items()
        }
        if guess not in seen:
            seen.append(guess)
            yield guess


def bytes_of(shapes: Shapes, inputs: Mapping[str, TensorType]) -> int:
    return sum(math.prod(shapes[name]) * np.dtype(inputs[name].dtype).itemsize for name in inputs)


def draw(graph: Graph, shapes: Shapes, seed: int) -> Feeds:
    def tensor(name: str, dtype: str) -> TensorConfig:
        span = DEFAULT_RANGE if is_float(dtype) else (0, _largest_integer(graph, name))
        return TensorConfig(shapes[name], dtype, range=span, seed=seed)

    return {name: tensor(name, each.dtype).values(name) for name, each in graph.inputs.items()}


def spelled(shape: Sequence[int]) -> str:
    return "x".join("?" if size < 0 else str(size) for size in shape)


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:most])
    return shown + " and more" * (len(names) > most) or "none"


def _filled(tensor: TensorType, batch: int, height: int, width: int) -> Shape:
    rank = len(tensor.shape)
    sizes = [height if axis == rank - 2 else width for axis in range(rank)]
    if rank >= 4 and tensor.shape[-1] not in (1, IMAGE_CHANNELS):
        sizes[1] = IMAGE_CHANNELS
    pairs = zip(tensor.shape, [batch, *sizes[1:]], strict=False)
    return tuple(guess if size < 0 else size for size, guess in pairs)


def _largest_integer(graph: Graph, name: str) -> int:
    """The last row of the tables that it indexes. Else 1, which suits masks, lengths and labels."""
    if graph.inputs[name].dtype == "uint8":  # An image.
        return 255
    rows, names = [], {name}
    for op in graph.ops:
        if names.isdisjoint(op.reads):
            continue
        if op.type in LOOKUPS:
            rows += [graph.weights[each].shape[0] for each in op.reads if each in graph.weights]
        elif op.type in RESHAPES or op.type == "cast":
            names.update(op.writes)
    return min(rows, default=2) - 1


def _converted(name: str, values: Array, wanted: TensorType) -> Array:
    """NumPy's own default types are wider than most models'."""
    _require_fit(name, values.shape, wanted)
    if values.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = values.astype(wanted.dtype, order="C", copy=False)
        if is_float(wanted.dtype) or np.array_equal(converted, values):
            return converted
    raise InvalidModel(f"the input {name!r:.60} takes {wanted.dtype}, not these {values.dtype}")


def _require_fit(name: str, shape: Shape, wanted: TensorType) -> None:
    pairs = zip(wanted.shape, shape, strict=False)
    if len(shape) != len(wanted.shape) or any(0 <= fixed != size for fixed, size in pairs):
        shapes = f"[{spelled(wanted.shape)}], not [{spelled(shape)}]"
        raise InvalidModel(f"the input {name!r:.60} has the shape {shapes}")
