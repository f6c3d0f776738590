"""BERT, on SQuAD 1.1."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .files import UserError, save
from .models import Editor, describe, extents, fits
from .network import Network, generator_for
from .squad import Sample, read_questions, samples_of
from .wordpiece import WordPiece

if TYPE_CHECKING:
    import onnx

INPUTS = ("ids_int32", "segments_int32", "mask_int32")
# 54% of SQuAD's tokens are padding at a length of 384. The spread of the stand-ins' lengths is an estimate.
MEAN_FILL, LENGTH_SPREAD = 0.46, 0.35
SHORTEST = 8
WORDS = range(1000, 30000)


def stand_in(name: str, most: int) -> Sample:
    random = generator_for(name)
    length = int(np.clip(round(most * MEAN_FILL * random.lognormal(-(LENGTH_SPREAD**2) / 2, LENGTH_SPREAD)), 4, most))
    return Sample(0, random.integers(WORDS.start, WORDS.stop, length).tolist(), length // 12 + 1, np.empty((0, 3)))


def role_of(name: str) -> int:
    """Its place in INPUTS."""
    return 2 if "mask" in name.lower() else 1 if "segment" in name.lower() or "type" in name.lower() else 0


class Bert(Network):
    SOURCE = ("squad", "vocab")
    SIZE, BATCHES, CALIBRATION_COUNT = 384, (1, 8, 64, 256), 100
    TENSOR_PATHS = ("input_ids.npy", "segment_ids.npy", "input_mask.npy")

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        if self.size < SHORTEST:
            raise UserError(f"--size is {self.size}, but a question and its passage need at least {SHORTEST} tokens")
        self.has_fixed_length = False
        if self.is_real:
            self.questions = read_questions(options.squad)
            self.samples = list(samples_of(self.questions, WordPiece(options.vocab), self.size))
            self.labels = {f"sample_{index:05}": each.question for index, each in enumerate(self.samples)}
        else:
            self.samples = [stand_in(name, self.size) for name in self.labels]

    def files_written(self) -> list[Path]:
        return [self.folder / name for name in (*self.TENSOR_PATHS, "truth/tokens.npy", "truth/questions.txt")]

    def shapes(self, batch: int) -> Sequence[str]:
        lengths = [self.size] * 3 if self.has_fixed_length else [1, round(self.size * MEAN_FILL), self.size]
        return [f"{batch}x{length}" for length in lengths]

    def write(self) -> None:
        tables = ids, segments, mask = np.zeros((3, len(self.samples), self.size), np.int32)
        places = np.zeros((len(self.samples), self.size, 3), np.int32)
        for row, sample in enumerate(self.samples):
            start, end = sample.passage_start, len(sample.ids)
            ids[row, :end], segments[row, start:end], mask[row, :end] = sample.ids, 1, 1
            places[row, start : start + len(sample.places)] = sample.places
        chosen = np.isin(list(self.labels), self.evenly_spaced())
        for table, file, name in zip(tables, self.TENSOR_PATHS, INPUTS, strict=True):
            save(self.folder / file, table)
            self.write_calibration(table[chosen], name)
        if self.is_real:
            save(self.folder / "truth/tokens.npy", places)
            lines = ("\t".join([str(i), each.passage, *each.answers]) + "\n" for i, each in enumerate(self.questions))
            (self.folder / "truth/questions.txt").write_text("".join(lines), encoding="utf-8")

    def adapt(self, model: onnx.ModelProto) -> None:
        """It then gives a start and an end logit for each token."""
        edit, outputs = Editor(model), model.graph.output
        inputs = sorted(edit.inputs, key=lambda each: role_of(each.name))
        if [role_of(each.name) for each in inputs] != [0, 1, 2] or not all(fits(each, [self.size]) for each in inputs):
            raise UserError(
                f"the model must take token ids, segment or token type ids, and a mask, each Nx{self.size} or of any "
                f"length, but it takes {describe(inputs)}"
            )
        self.has_fixed_length = any(extents(each)[1] for each in inputs)
        for old, name in reversed(list(zip(inputs, INPUTS, strict=True))):
            new = edit.replace_input(old, name, np.int32, [self.size if self.has_fixed_length else "length"])
            edit.node("Cast", new, output=old.name, to=old.type.tensor_type.elem_type)

        ranks = [len(extents(each)) for each in outputs]
        if ranks == [2, 2]:
            columns = (edit.node("Reshape", each.name, edit.constant([0, 0, 1])) for each in outputs)
            logits = edit.node("Concat", *columns, axis=2)
        elif ranks == [3] and extents(outputs[0])[2] in (0, 2):
            logits = outputs[0].name
        else:
            raise UserError(f"the model must give start logits and then end logits, but it gives {describe(outputs)}")
        edit.replace_outputs(logits, "answer_logits", np.float32, [None, 2])
