"""Ready-made models."""

from .base import Model
from .loading import from_config
from .signals import ConvNet, SignalClassifier
from .transformer import MiniTransformer

__all__ = ["ConvNet", "MiniTransformer", "Model", "SignalClassifier", "from_config"]
