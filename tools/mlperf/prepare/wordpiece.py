"""BERT's uncased tokeniser, which also says where in the text each token lies."""

import string
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .files import UserError, read_text

LONGEST_WORD = 100


class Token(NamedTuple):
    id: int
    begin: int  # In characters.
    end: int


def stands_alone(letter: str) -> bool:
    is_ideograph = unicodedata.name(letter, "").startswith(("CJK UNIFIED IDEOGRAPH", "CJK COMPATIBILITY IDEOGRAPH"))
    return is_ideograph or letter in string.punctuation or unicodedata.category(letter).startswith("P")


def words_of(text: str) -> Iterator[list[tuple[str, int]]]:
    """Each word's letters, in lower case and without accents, with their places."""
    word: list[tuple[str, int]] = []
    for place, original in enumerate(text + " "):
        for letter in unicodedata.normalize("NFD", original.lower()):
            if letter.isspace() or stands_alone(letter):
                yield word
                yield [] if letter.isspace() else [(letter, place)]
                word = []
            elif unicodedata.category(letter) not in ("Mn", "Cc", "Cf") and letter != "\ufffd":
                word.append((letter, place))


class WordPiece:
    def __init__(self, vocabulary: Path) -> None:
        self.ids = {line.strip(): index for index, line in enumerate(read_text(vocabulary).split("\n"))}
        if missing := [name for name in ("[CLS]", "[SEP]", "[UNK]") if name not in self.ids]:
            raise UserError(f"{vocabulary} lacks {missing[0]}. Give BERT's vocab.txt, which has a token on each line")

    def tokens(self, text: str) -> list[Token]:
        return [token for word in words_of(text) if word for token in self._pieces(word)]

    def _pieces(self, word: list[tuple[str, int]]) -> list[Token]:
        """The longest that is known, again and again."""
        letters, pieces, start = "".join(letter for letter, _ in word), [], 0
        while start < len(word):
            prefix = "##" if start else ""
            end = next((end for end in range(len(word), start, -1) if prefix + letters[start:end] in self.ids), None)
            if end is None or len(word) > LONGEST_WORD:
                return [Token(self.ids["[UNK]"], word[0][1], word[-1][1] + 1)]
            pieces.append(Token(self.ids[prefix + letters[start:end]], word[start][1], word[end - 1][1] + 1))
            start = end
        return pieces
