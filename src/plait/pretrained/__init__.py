"""Pretrained encoders and language models, as ordinary modules. They need the extra `hub`."""

from plait.pretrained._decoder import Decoder
from plait.pretrained._encoder import Encoder
from plait.pretrained._loading import load

__all__ = ["Decoder", "Encoder", "load"]
