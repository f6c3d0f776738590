"""The nodes that turn a RetinaNet's logits and box offsets into detections, on the engine's device."""

import math

import numpy as np

from .files import Array, UserError
from .models import Editor, describe, extents

LEVELS = range(3, 8)  # Each has a grid of the image's side over 2**level.
CANDIDATES = 1000  # From each level.
LEAST_SCORE, MOST_OVERLAP, SLOTS = 0.05, 0.5, 300
MOST_GROWTH = math.log(1000 / 16)


def anchors_of(level: int, side: int) -> Array:
    """The centre and the size, across and then down, of the nine anchors at each point of a level's grid."""
    scales = [int(2 ** (level + 2 + third / 3)) for third in range(3)]
    sizes = [(scale / math.sqrt(ratio), scale * math.sqrt(ratio)) for ratio in (0.5, 1, 2) for scale in scales]
    grid = math.ceil(side / 2**level)
    steps = np.arange(grid) * (side // grid)
    centres = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 1, 2)
    return np.concatenate(np.broadcast_arrays(centres, 2 * np.round(np.divide(sizes, 2))), -1).reshape(-1, 4)


def find_heads(edit: Editor, anchors: int) -> tuple[str, str, int]:
    """The logits, the offsets, and the number of classes."""
    outputs = list(edit.graph.output)
    shapes = [extents(each) for each in outputs]
    if len(outputs) == 2 and all(len(shape) == 3 and shape[1] in (0, anchors) for shape in shapes):
        for logits, offsets in ((0, 1), (1, 0)):
            if shapes[offsets][2] == 4 and shapes[logits][2] > 0:
                return outputs[logits].name, outputs[offsets].name, shapes[logits][2]
    raise UserError(
        f"the model must give logits of Nx{anchors}xCLASSES and box offsets of Nx{anchors}x4, but it gives "
        f"{describe(outputs)}. Export it as far as its head, with a fixed number of classes, and without its own NMS"
    )


def top(edit: Editor, values: str, count: int) -> list[str]:
    return edit.nodes("TopK", [values, edit.constant([count])], ["", ""], axis=1)


def part(edit: Editor, value: str, axis: int, start: int, end: int) -> str:
    return edit.node("Slice", value, edit.constant([start]), edit.constant([end]), edit.constant([axis]))


def column(edit: Editor, value: str) -> str:
    return edit.node("Unsqueeze", value, edit.constant([2]))


def rows(edit: Editor, table: str, indices: str) -> str:
    return edit.node("GatherND", table, column(edit, indices), batch_dims=1)


def choose_candidates(edit: Editor, logits: str, classes: int, counts: list[int]) -> list[str]:
    """The logit, anchor and class of the best of each level.

    They lie among as many anchors with the best logits, so only one number for each anchor has to be ranked.
    """
    if edit.opset >= 18:
        best = edit.node("ReduceMax", logits, edit.constant([2]), keepdims=0)
    else:
        best = edit.node("ReduceMax", logits, axes=[2], keepdims=0)
    chosen, first = [], 0
    for count in counts:
        _, anchors = top(edit, part(edit, best, 1, first, first + count), min(CANDIDATES, count))
        anchors = edit.node("Add", anchors, edit.constant(first))
        values, places = top(edit, edit.node("Flatten", rows(edit, logits, anchors)), min(CANDIDATES, count * classes))
        anchors = edit.node("GatherElements", anchors, edit.node("Div", places, edit.constant(classes)), axis=1)
        chosen.append((values, anchors, edit.node("Mod", places, edit.constant(classes))))
        first += count
    return [edit.node("Concat", *levels, axis=1) for levels in zip(*chosen, strict=True)]


def decode(edit: Editor, offsets: str, anchors: str) -> str:
    """Corners, clipped to the image, in the anchors' unit."""
    size = part(edit, anchors, 2, 2, 4)
    centre = edit.node("Add", edit.node("Mul", part(edit, offsets, 2, 0, 2), size), part(edit, anchors, 2, 0, 2))
    growth = edit.node("Exp", edit.node("Min", part(edit, offsets, 2, 2, 4), edit.constant(MOST_GROWTH, np.float32)))
    half = edit.node("Mul", edit.node("Mul", growth, size), edit.constant(0.5, np.float32))
    corners = edit.node("Concat", edit.node("Sub", centre, half), edit.node("Add", centre, half), axis=2)
    return edit.node("Clip", corners, edit.constant(0, np.float32), edit.constant(1, np.float32))


def add_detections(edit: Editor, side: int) -> None:
    """Its output is Nx300x6: top, left, bottom and right as fractions of the image, the score and the class."""
    if edit.opset < 13:
        raise UserError(f"the model's opset is {edit.opset}. Export it with 13 or later")
    levels = [anchors_of(level, side) / side for level in LEVELS]
    table = np.concatenate(levels)
    logits, offsets, classes = find_heads(edit, len(table))
    values, anchors, labels = choose_candidates(edit, logits, classes, list(map(len, levels)))
    chosen = edit.node("Gather", edit.constant(table, np.float32), anchors)
    boxes = decode(edit, edit.cast(rows(edit, offsets, anchors), np.float32), chosen)
    is_its_class = edit.node("Equal", column(edit, labels), edit.constant(np.arange(classes)))
    score = column(edit, edit.node("Sigmoid", edit.cast(values, np.float32)))
    _, boxes, scores, labels = edit.nodes(
        "EfficientNMS_TRT",
        [boxes, edit.node("Where", is_its_class, score, edit.constant(0, np.float32))],
        [""] * 4,
        domain="trt",
        score_threshold=LEAST_SCORE,
        iou_threshold=MOST_OVERLAP,
        max_output_boxes=SLOTS,
    )
    boxes = edit.node("Gather", boxes, edit.constant([1, 0, 3, 2]), axis=2)
    slots = edit.node("Concat", boxes, column(edit, scores), column(edit, edit.cast(labels, np.float32)), axis=2)
    edit.replace_outputs(slots, "detections", np.float32, [SLOTS, 6])
