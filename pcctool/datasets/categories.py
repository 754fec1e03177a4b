"""The names that the papers give to the categories of ShapeNet and MVP."""

import re
from pathlib import PurePath

# The WordNet synsets of PCN and Completion3D, then those of PCN's novel test set. Others are shown as their number.
SYNSETS = {
    "02691156": "airplane",
    "02933112": "cabinet",
    "02958343": "car",
    "03001627": "chair",
    "03636649": "lamp",
    "04256520": "sofa",
    "04379243": "table",
    "04530566": "watercraft",
    "02818832": "bed",
    "02828884": "bench",
    "02871439": "bookshelf",
    "02924116": "bus",
    "03467517": "guitar",
    "03790512": "motorbike",
    "03948459": "pistol",
    "04225987": "skateboard",
}
MVP_LABELS = tuple(SYNSETS.values())  # MVP numbers the same categories in this order

_SYNSET = re.compile(r"0[2-4]\d{6}(?=[-/])")


def synset_of(name: PurePath) -> str | None:
    """Return the synset of a shape named as in PCN (SYNSET/ID) or in ShapeNet-55 (SYNSET-ID)."""
    return found[0] if (found := _SYNSET.match(name.as_posix())) else None


def category_of(name: PurePath) -> str:
    """Return the category of a shape from its path in a data set: that of its synset, or else its first folder."""
    if synset := synset_of(name):
        return SYNSETS.get(synset, synset)
    return name.parts[0] if len(name.parts) > 1 else ""
