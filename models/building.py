"""Building a model from its configuration."""

import math
from collections.abc import Mapping
from typing import Any

from ..nn import init
from ..support.dtypes import Shape
from .base import Model
from .images import ImageClassifier
from .signals import ConvNet, SignalClassifier
from .transformer import MiniTransformer
from .window import WindowTransformer

_TYPES: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (ConvNet, SignalClassifier, ImageClassifier, MiniTransformer, WindowTransformer)
}


def from_config(config: Mapping[str, Any]) -> Any:
    """A new model like the one whose `config()` this is."""
    return _type_of(config)._build(**{name: setting for name, setting in config.items() if name != "type"})


def _type_of(config: Mapping[str, Any]) -> type[Model]:
    if config.get("type") not in _TYPES:
        raise ValueError(
            f"the model's type is {config.get('type')!r}, and not one of {', '.join(_TYPES)}: "
            "build it yourself, and fill it with nn.load(path, model)"
        )
    return _TYPES[config["type"]]


def build_for(config: dict[str, Any], shapes: Mapping[str, Shape]) -> Any:
    """A model to fill with a file's tensors. A configuration cannot ask for more memory than they take."""
    wanted, held = _type_of(config)._size(_as_floats(config)), sum(map(math.prod, shapes.values()))
    if wanted > held or config.get("layers", 0) > len(shapes):
        raise ValueError(
            f"its configuration describes a model of {wanted:,} numbers, which does not fit "
            f"its {len(shapes)} tensors of {held:,}: use another copy"
        )
    if config.get("dtype", "float32") not in ("float16", "float32", "float64"):
        raise ValueError(
            f"its configuration has the dtype {config['dtype']!r}, not a float: use another copy"
        )
    with init.skipped():
        return from_config(config)


def _as_floats(setting: Any) -> Any:
    """For counting: no negative size can cancel a huge one, and no text or list is repeated by a product."""
    if isinstance(setting, dict):
        return {name: _as_floats(part) for name, part in setting.items()}
    if isinstance(setting, list):
        return [_as_floats(part) for part in setting]
    if isinstance(setting, int | float) and not 0 <= setting < 2**53:
        raise ValueError(f"its configuration holds the impossible setting {setting}: use another copy")
    return float(setting) if isinstance(setting, int) else setting
