"""Fields of words, such as a surveyor's codes. Each point holds a number, and `meta.words` the word for each."""

from collections.abc import Iterable

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError

MAX_LETTERS = 2_000_000  # in a field's different words, so that they fit a file's header


class Vocabulary:
    """Numbers words in the order in which they first appear. 0 is the empty word."""

    def __init__(self, name: str) -> None:
        self._name, self._letters = name, 0
        self._numbers = {"": 0}
        self._pieces: list[np.ndarray] = []

    def add(self, words: Iterable[str]) -> None:
        """Take the words of some more points."""
        self._pieces.append(np.fromiter(map(self._number, words), np.uint32))

    def finish(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return the field and its words."""
        return np.concatenate(self._pieces).astype(np.min_scalar_type(len(self._numbers) - 1)), tuple(self._numbers)

    def _number(self, word: str) -> int:
        if word not in self._numbers:
            self._numbers[word] = len(self._numbers)
            self._letters += len(word)
            if self._letters > MAX_LETTERS:
                raise PcctoolError(
                    f"the different words in {self._name} have over {MAX_LETTERS:,} letters, more than a cloud holds; "
                    "leave that column out with _ in --columns"
                )
        return self._numbers[word]


def words_of(cloud: PointCloud) -> dict[str, tuple[str, ...]]:
    """Return the words of those fields that the cloud still has, and whose every value stands for one."""

    def fits(field: np.ndarray, words: tuple[str, ...]) -> bool:
        return field.ndim == 1 and field.dtype.kind in "iu" and bool(((field >= 0) & (field < len(words))).all())

    return {
        name: words
        for name, words in cloud.meta.words.items()
        if name in cloud.fields and fits(cloud.fields[name], words)
    }
