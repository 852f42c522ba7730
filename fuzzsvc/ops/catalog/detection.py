"""Ops on boxes, as detectors use them."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import opened
from fuzzsvc.ops.forms import Code, Values, form
from fuzzsvc.ops.intervals import around_zero, hull, magnitude
from fuzzsvc.ops.known import known_values
from fuzzsvc.ops.shapes import FLAG, require_filled, require_one_type, require_rank, require_shape

MAX_SAMPLES = 64  # Along each side of a bin.
MAX_SIDE = 2**16  # Of a box. Each pixel of it is sampled.


def infer_aligned(node: Node) -> Shape:
    x, boxes, counts, attrs = node["X"], node["ROIs"], node["RoisNum"], node.attrs
    require_one_type(node, "X", "ROIs")
    require_filled(x, "X")
    require_rank(boxes, 2, "ROIs")
    require_same(boxes.shape[1], 4, "shape", "the columns of ROIs and the corners of a box")
    require(counts.dtype == "int32", "data-type", "RoisNum must be int32")
    require_shape(counts.shape, x.shape[:1], "same-shape", "RoisNum")
    per_image = known_values(counts, "RoisNum", "index-range")
    require(per_image.min() >= 0, "index-range", "a count in RoisNum is negative")
    require_same(int(per_image.sum()), boxes.shape[0], "index-range", "the boxes and their counts")
    positive = min(attrs["pooled_height"], attrs["pooled_width"], attrs["spatial_scale"]) > 0
    require(positive, "attribute", "the pooled size and spatial_scale must be positive")
    require(attrs["sampling_ratio"] <= MAX_SAMPLES, "size-limit", "sampling_ratio is over 64")
    return boxes.shape[0], x.shape[1], attrs["pooled_height"], attrs["pooled_width"]


def grow_aligned(builder: Builder, op_type: str, x: Value) -> Value:
    require(x.size, "empty-tensor", "the image is empty")
    counts = [builder.integer(1, 2) for _ in range(x.shape[0])]
    corners = []
    for _ in range(sum(counts)):
        left, top = (builder.integer(0, size - 1) for size in x.shape[:1:-1])
        right, bottom = builder.integer(left + 1, x.shape[3]), builder.integer(top + 1, x.shape[2])
        corners.append([left, top, right, bottom])
    return builder.add(
        op_type,
        builder.attributes(op_type),
        X=x,
        ROIs=builder.input(dtype=x.dtype, data=corners),
        RoisNum=builder.sizes(counts),
    )


def sampling(start: float, length: float, bins: int, size: int, ratio: int) -> Any:
    """For each bin along one axis, the share that each pixel has in its mean."""
    if not abs(length) < MAX_SIDE:
        return np.full((bins, size), np.nan)
    count = ratio if ratio > 0 else max(math.ceil(length / bins), 0)
    places = start + (np.arange(bins * count) + 0.5) * length / bins / max(count, 1)
    shares = np.maximum(1 - abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0)
    shares[(places < -1) | (places > size)] = 0
    return shares.reshape(bins, count, size).sum(1) / max(count, 1)


def align(operands: Operands, node: Node) -> Any:
    x, attrs = operands["X"][0], node.attrs
    result = np.zeros(infer_aligned(node))
    images = np.repeat(np.arange(len(x)), operands["RoisNum"][0])
    for row, box in enumerate(operands["ROIs"][0] * attrs["spatial_scale"] - attrs["aligned"] / 2):
        lengths = box[2:] - box[:2] if attrs["aligned"] else np.maximum(box[2:] - box[:2], 1)
        across, down = (
            sampling(
                box[axis],
                lengths[axis],
                result.shape[3 - axis],
                x.shape[3 - axis],
                attrs["sampling_ratio"],
            )
            for axis in (0, 1)
        )
        result[row] = down @ x[images[row]] @ across.T
    return result


declare(
    "roi_align",
    inputs="X ROIs RoisNum",
    outputs="Out",
    infer=infer_aligned,
    attributes={
        **dict.fromkeys(("pooled_height", "pooled_width"), Attribute(1, (2, 3))),
        "spatial_scale": Attribute(1.0, (0.5,)),
        "sampling_ratio": Attribute(-1, (2,)),
        "aligned": FLAG,
    },
    ranks=(4, 4),
    grow=grow_aligned,
    reference=align,
    interval=lambda node, bounds: hull([bounds["X"], (0, 0)]),
)
form(
    "roi_align",
    "paddle.vision.ops.roi_align(X, ROIs, RoisNum, size, spatial_scale=spatial_scale, "
    "sampling_ratio=sampling_ratio, aligned=aligned|True)",
    "roi_align(X, ROIs, RoisNum) pooled_height pooled_width spatial_scale sampling_ratio aligned",
    derive=lambda node: {"size": Code((node.attrs["pooled_height"], node.attrs["pooled_width"]))},
)


def infer_suppressed(node: Node) -> Shape:
    """A row holds a class, a score and a box. These are the most that there can be."""
    boxes, scores, attrs = node["BBoxes"], node["Scores"], node.attrs
    require_one_type(node, "BBoxes", "Scores")
    require_rank(scores, 3, "Scores")
    images, classes, count = scores.shape
    require_shape(boxes.shape, (images, count, 4), "same-shape", "BBoxes")
    most = classes * count
    return images * (most if attrs["keep_top_k"] < 0 else min(most, attrs["keep_top_k"])), 6


def grow_suppressed(builder: Builder, op_type: str, x: Value) -> Value:
    """The value gives the scores. What follows must take any number of rows, none included."""
    require(builder.is_drawn(x), "well-defined", "the scores may have ties")
    boxes = builder.input((x.shape[0], x.shape[2], 4), x.dtype, (0, 8))
    rows = builder.add(op_type, builder.attributes(op_type), BBoxes=boxes, Scores=x)
    made = [rows]
    for _ in range(builder.integer(0, 2)):
        if builder.chance():
            made.append(builder.add("scale", {"scale": 2}, X=made[-1]))
        else:
            made.append(builder.add("concat", {"axis": 1}, X=[made[-1], rows]))
    builder.fetch(made[-1])
    return builder.add("reduce_sum", {"dim": [0]}, X=made[-1])


def overlap(first: Array, second: Array, normalized: bool) -> Any:
    """Intersection over union. Unless they are normalised, corners count as whole pixels."""

    def area(low: Array, high: Array) -> Any:
        return (high - low + (not normalized)).prod()

    if (second[:2] > first[2:]).any() or (second[2:] < first[:2]).any():
        return 0
    common = area(np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:]))
    both = sum(area(box[:2], box[2:]) for box in (first, second) if (box[2:] >= box[:2]).all())
    return common / (both - common)


def survivors(boxes: Array, scores: Array, attrs: Values) -> list[int]:
    """Of one class in one image, best first."""
    order = [
        each
        for each in np.argsort(-scores, kind="stable")
        if scores[each] > attrs["score_threshold"]
    ]
    kept: list[int] = []
    most = attrs["nms_threshold"]
    for index in order if attrs["nms_top_k"] < 0 else order[: attrs["nms_top_k"]]:
        if all(overlap(boxes[index], boxes[other], attrs["normalized"]) <= most for other in kept):
            kept.append(index)
            most *= attrs["nms_eta"] if attrs["nms_eta"] < 1 and most > 0.5 else 1
    return kept


def suppress(operands: Operands, node: Node) -> Array:
    found = []
    for boxes, classes in zip(operands["BBoxes"][0], operands["Scores"][0], strict=True):
        rows = [
            [label, scores[index], *boxes[index]]
            for label, scores in enumerate(classes)
            if label != node.attrs["background_label"]
            for index in survivors(boxes, scores, node.attrs)
        ]
        if node.attrs["keep_top_k"] >= 0:
            rows = sorted(rows, key=lambda row: -row[1])[: node.attrs["keep_top_k"]]
        found += sorted(rows, key=lambda row: row[0])
    return np.reshape(found, (-1, 6))


declare(
    "multiclass_nms3",
    inputs="BBoxes Scores",
    outputs="Out Index? NmsRoisNum?",
    infer=infer_suppressed,
    attributes={
        "score_threshold": Attribute(0.0, (0.05, 0.5, 200.0), required=True),
        **dict.fromkeys(("nms_top_k", "keep_top_k"), Attribute(-1, (10, 3, -1), required=True)),
        "nms_threshold": Attribute(0.3, (0.5, 0.7)),
        "normalized": Attribute(True, (False,)),
        "nms_eta": Attribute(1.0, (0.75,)),
        "background_label": Attribute(0, (-1,)),
    },
    ranks=(3, 3),
    grow=grow_suppressed,
    reference=suppress,
    interval=lambda node, bounds: around_zero(
        max(magnitude(hull(bounds.values())), node["Scores"].shape[1])
    ),
    exact=True,
    discontinuous=True,
    selects_rows=True,
)
# Paddle has no public call for it. This is the one that PaddleDetection makes.
form(
    "multiclass_nms3",
    "paddle._C_ops.multiclass_nms3(BBoxes, Scores, None, score_threshold, nms_top_k, keep_top_k, "
    "nms_threshold, normalized, nms_eta, background_label)[0]",
    "multiclass_nms3(BBoxes, Scores, -) score_threshold nms_top_k keep_top_k nms_threshold "
    "normalized nms_eta background_label",
    by_products=lambda node, shape: [Signature((-1, 1), "int32"), Signature((-1,), "int32")],
    saved_shape=lambda node, shape: opened(shape, [0]),
)
