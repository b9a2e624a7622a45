"""Readers for the files that tasks learn from. They know no tensors."""

from plait.formats._columns import read_columns
from plait.formats._conllu import Sentence, Token, Word, read_conllu
from plait.formats._trees import Tree, read_trees
from plait.formats._vectors import WordVectors, read_vectors

__all__ = [
    "Sentence",
    "Token",
    "Tree",
    "Word",
    "WordVectors",
    "read_columns",
    "read_conllu",
    "read_trees",
    "read_vectors",
]
