"""Building a model from its configuration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .base import Model
from .signals import ConvNet, SignalClassifier
from .transformer import MiniTransformer

_TYPES: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (ConvNet, SignalClassifier, MiniTransformer)
}


def from_config(config: Mapping[str, Any]) -> Any:
    """A new model like the one whose `config()` this is."""
    settings = dict(config)
    return _TYPES[settings.pop("type")]._build(**settings)
