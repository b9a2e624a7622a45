"""Pretrained encoders of the BERT family, as ordinary modules. They need the extra `hub`."""

from plait.pretrained._encoder import Encoder
from plait.pretrained._loading import load

__all__ = ["Encoder", "load"]
