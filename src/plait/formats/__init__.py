"""Readers for the files that tasks learn from. They know no tensors."""

from plait.formats._columns import read_columns
from plait.formats._conllu import Sentence, Token, Word, read_conllu
from plait.formats._ink import Ink, draw_ink
from plait.formats._lines import read_lines
from plait.formats._pens import read_ink
from plait.formats._trees import Tree, read_trees
from plait.formats._vectors import WordVectors, read_vectors

__all__ = [
    "Ink",
    "Sentence",
    "Token",
    "Tree",
    "Word",
    "WordVectors",
    "draw_ink",
    "read_columns",
    "read_conllu",
    "read_ink",
    "read_lines",
    "read_trees",
    "read_vectors",
]
