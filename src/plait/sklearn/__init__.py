"""plait's classic models as scikit-learn estimators. They need the extra `sklearn`."""

from plait.sklearn._mlp import MLPClassifier, MLPRegressor
from plait.sklearn._perceptron import Perceptron
from plait.sklearn._text import TextClassifier, TextRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "Perceptron", "TextClassifier", "TextRegressor"]
