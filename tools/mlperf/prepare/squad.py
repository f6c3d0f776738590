"""SQuAD's questions as BERT's samples. A passage too long for one sample is covered by several that overlap."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from .files import Array, UserError, read_json
from .wordpiece import WordPiece


@dataclass(frozen=True)
class Question:
    text: str
    passage: str  # This and the answers are in lower case, on one line, as they are compared.
    answers: list[str]


@dataclass(frozen=True)
class Sample:
    question: int
    ids: list[int]
    passage_start: int
    places: Array  # For each of the passage's tokens here: its first byte, its end, and whether an answer may start.


def plain(text: str) -> str:
    return " ".join(text.lower().split())


def read_questions(file: Path) -> list[Question]:
    def extract(squad: Any) -> list[Question]:
        return [
            Question(
                each["question"], plain(paragraph["context"]), [plain(answer["text"]) for answer in each["answers"]]
            )
            for article in squad["data"]
            for paragraph in article["paragraphs"]
            for each in paragraph["qas"]
        ]

    questions = read_json(file, "in SQuAD's format", extract)
    if not questions or not all(any(each.answers) and each.passage for each in questions):
        raise UserError(
            f"{file} must have questions, each with a passage and an answer, as SQuAD 1.1's dev-v1.1.json has"
        )
    return questions


def stretches_of(count: int, room: int, stride: int) -> list[range]:
    return [range(start, min(start + room, count)) for start in range(0, max(count - room, 0) + stride, stride)]


def centrality(stretch: range, token: int) -> float:
    return min(token - stretch.start, stretch.stop - 1 - token) + len(stretch) / 100


def samples_of(questions: list[Question], tokeniser: WordPiece, length: int) -> Iterator[Sample]:
    """At MLPerf's length of 384, a question keeps 64 tokens, and a passage's samples start 128 apart."""
    first, separator = tokeniser.ids["[CLS]"], tokeniser.ids["[SEP]"]

    @functools.lru_cache(maxsize=1)
    def read_passage(passage: str) -> tuple[list[int], Array]:
        tokens, offsets = tokeniser.tokens(passage), [0, *accumulate(len(letter.encode()) for letter in passage)]
        places = [(offsets[token.begin], offsets[token.end]) for token in tokens]
        return [token.id for token in tokens], np.reshape(places, (-1, 2))

    for number, question in enumerate(questions):
        opening = [first, *(token.id for token in tokeniser.tokens(question.text)[: length // 6]), separator]
        ids, places = read_passage(question.passage)
        stretches = stretches_of(len(ids), length - len(opening) - 1, length // 3)
        for stretch in stretches:
            may_start = [max(stretches, key=functools.partial(centrality, token=at)) is stretch for at in stretch]
            here = slice(stretch.start, stretch.stop)
            yield Sample(number, [*opening, *ids[here], separator], len(opening), np.c_[places[here], may_start])
