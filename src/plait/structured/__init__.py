"""Distributions over the tag sequences, segmentations and trees of one sentence."""

from plait.structured._chain import LinearChain
from plait.structured._cky import CKY
from plait.structured._distribution import Distribution
from plait.structured._eisner import Eisner
from plait.structured._matrix_tree import MatrixTree
from plait.structured._semi_markov import SemiMarkov

__all__ = ["CKY", "Distribution", "Eisner", "LinearChain", "MatrixTree", "SemiMarkov"]
