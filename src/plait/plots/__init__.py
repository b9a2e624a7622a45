"""Pictures of networks, and of what they learnt. They need the extra `plots`.

Each function but `report` returns a `Figure`. None changes a network's weights or gradients.
"""

from plait._errors import needs

with needs("matplotlib", "plots", "drawing a picture"):
    from plait.plots._figure import Figure

from plait.plots._alignment import alignment, attention
from plait.plots._boundaries import decision_boundary, perceptron
from plait.plots._confusion import confusion
from plait.plots._filters import excitation, feature_maps, filters
from plait.plots._flow import gradient_flow
from plait.plots._graph import graph
from plait.plots._learning import descent, learning_curves
from plait.plots._report import report
from plait.plots._trees import dependencies, tree
from plait.plots._weave import weave
from plait.plots._words import ngrams, word_map

__all__ = [
    "Figure", "alignment", "attention", "confusion", "decision_boundary", "dependencies", "descent", "excitation",
    "feature_maps", "filters", "gradient_flow", "graph", "learning_curves", "ngrams", "perceptron", "report", "tree",
    "weave", "word_map",
]  # fmt: skip
