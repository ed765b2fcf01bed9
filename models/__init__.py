"""Ready-made models for signals, images and text, with their tokenizers, generation and loading."""

from .base import Model
from .building import from_config
from .generation import generate, stream
from .images import ImageClassifier
from .language import LanguageModel
from .loading import load
from .pretrained import from_pretrained
from .signals import ConvNet, SignalClassifier
from .tokenizer import Tokenizer
from .transformer import MiniTransformer
from .window import WindowTransformer, text_to_windows

__all__ = [
    "Model", "ConvNet", "SignalClassifier", "ImageClassifier",
    "LanguageModel", "MiniTransformer", "WindowTransformer",
    "Tokenizer", "text_to_windows", "generate", "stream",
    "from_config", "from_pretrained", "load",
]  # fmt: skip
