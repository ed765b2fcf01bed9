"""Generation in the transformers library, on PyTorch."""

import torch
import transformers

from .forward_only import Pretrained
from .workloads import Entry


def enter(workload: Pretrained, weights: object) -> Entry:
    model = transformers.AutoModelForCausalLM.from_pretrained(workload.name, dtype=torch.float32).eval()
    model.generation_config.eos_token_id = None
    return Entry(
        lambda prompt, _: model.generate(prompt[None], max_new_tokens=workload.tokens, do_sample=False),
        torch.tensor,
        read=lambda ids: ids[0, workload.prompt :].tolist(),
    )
