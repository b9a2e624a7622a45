"""Readers for the files that tasks learn from. They know no tensors."""

from plait.formats._trees import Tree, read_trees
from plait.formats._vectors import WordVectors, read_vectors

__all__ = ["Tree", "WordVectors", "read_trees", "read_vectors"]
