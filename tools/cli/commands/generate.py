"""`tinygrad-nu generate`"""

from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from ...messages import listed, note
from ...prompting import MAX_LENGTH, compiling_pays, load_language_model, prompt_ids, tokenizer_of


def command(
    model: Annotated[str, Argument(help="A checkpoint, or a GPT-2 by its hub name or its folder.")],
    prompt: Annotated[str, Option(help="The text to continue.")] = "",
    length: Annotated[int, Option(min=0, max=MAX_LENGTH, help="The most tokens to add.")] = 200,
    temperature: Annotated[float, Option(min=0, help="Lower is safer; 0 takes the likeliest token.")] = 0.8,
    top_k: Annotated[int | None, Option(min=1, help="Draw from only this many of the likeliest.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from the likeliest that add up to this.")] = None,
    repetition_penalty: Annotated[float, Option(help="Above 1 discourages tokens seen before.")] = 1.0,
    beams: Annotated[int, Option(min=1, max=100, help="Above 1, search for the likeliest text.")] = 1,
    stop: Annotated[str | None, Option(metavar="TOKEN", help="End before this token.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same text.")] = None,
) -> None:
    """Print the prompt and a language model's continuation of it."""
    network = load_language_model(model)
    tokenizer, ids = tokenizer_of(network), prompt_ids(network, prompt)
    if tokenizer.unk_id in ids:
        unknown = listed(word for word in prompt.split() if tokenizer.unk_id in tokenizer.encode(word))
        note(f"The model reads all or part of these as <UNK>, since its vocabulary lacks it: {unknown}.")
    settings: dict[str, Any] = {"top_k": top_k, "top_p": top_p, "repetition_penalty": repetition_penalty}
    settings["rng"] = np.random.default_rng(seed)
    if stop is not None:
        if len(stop_ids := tokenizer.encode(stop)) != 1:
            raise ValueError(f"--stop must be one token, but {stop!r} is {len(stop_ids)} for this model.")
        if stop_ids[0] == tokenizer.unk_id:
            raise ValueError(f"--stop {stop!r} is not in the model's vocabulary. Choose a token that is.")
        settings["stop"] = stop_ids[0]
    elif compiling_pays(network, len(ids), length):  # with --stop, the length says little
        network.backend = "auto"
    if beams > 1:
        new = iter(network.generate(ids, length, temperature, beams=beams, **settings))
    else:
        new = network.stream(ids, length, temperature, **settings)
    print(prompt, end="", flush=True)
    for piece in tokenizer.decode_stream(new, after=ids):
        print(piece, end="", flush=True)
    print()
