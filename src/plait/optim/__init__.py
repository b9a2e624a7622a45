"""Optimisers. Their arguments and arithmetic are PyTorch's, and `step()` also clears the gradients."""

from plait.optim import lr_scheduler
from plait.optim._optimizer import Optimizer
from plait.optim._parallel import DataParallel
from plait.optim._rules import SGD, Adagrad, Adam, AdamW

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "DataParallel", "Optimizer", "lr_scheduler"]
