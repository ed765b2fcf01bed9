"""A model, with its tokenizer or labels, from a checkpoint alone."""

from typing import Any

from .. import nn
from ..nn.checkpoints import model_shapes, restore
from ..nn.checkpoints_file import PathLike, reading
from ..nn.checks import warn
from .base import Model
from .building import build_for
from .pretrained import BytePairTokenizer
from .tokenizer import Tokenizer, VocabularyTokenizer

_OPTIMIZERS = {
    kind.__name__: kind for kind in (nn.optim.SGD, nn.optim.RMSprop, nn.optim.Adam, nn.optim.AdamW)
}


def load(path: PathLike) -> Any:
    """The model that `nn.save` wrote, with its `tokenizer` or `labels`, and any saved `optimizer`."""
    with reading(path) as file:
        description = file.description or {}
        if "model" not in description:
            raise ValueError(
                "it holds weights, but does not say what model they belong to: build the model, and fill it "
                "with nn.load(path, model). For a GPT-2 folder, use models.from_pretrained"
            )
        model = build_for(description["model"], model_shapes(file))
        optimizer = _optimizer(description.get("optimizer"), model)
        restore(file, model, optimizer)
        built, saved = model._module_types(), description.get("modules", {})
        if other := [name for name, kind in saved.items() if built.get(name) != kind]:
            warn(
                f"{path} was saved with other modules in {', '.join(other)}, and models.load builds the "
                "usual ones. To get yours, build the model as before and fill it with nn.load(path, model)"
            )
        if optimizer is not None:
            model.optimizer = optimizer
        if "tokenizer" in description:
            model.tokenizer = _tokenizer(**description["tokenizer"])
            model._require_fit(model.tokenizer)
        return model.train(bool(description["training"]))


def _optimizer(saved: dict[str, Any] | None, model: Model) -> nn.optim.Optimizer | None:
    """One with the saved groups, for `restore` to fill. A class of the user's own needs `nn.load`."""
    if saved is None or saved["type"] not in _OPTIMIZERS:
        return None
    parameters = dict(model.named_parameters())
    groups = [{"params": [parameters[name] for name in group["params"]]} for group in saved["groups"]]
    return _OPTIMIZERS[saved["type"]](groups)


def _tokenizer(kind: str, **settings: Any) -> Tokenizer:
    return (
        BytePairTokenizer(**settings)
        if kind == BytePairTokenizer.kind
        else VocabularyTokenizer(kind, **settings)
    )
