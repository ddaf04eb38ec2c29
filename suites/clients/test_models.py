"""One training step of five models under torch.compile, against torch's own operations in float64."""

import copy
from collections.abc import Callable
from typing import Any

import pytest
import torch
import transformers
from torch._inductor import metrics

SMALL = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 1, "num_attention_heads": 4}
WORDS = 101


def tokens() -> dict[str, Any]:
    return {"input_ids": torch.randint(WORDS, (2, 13))}


def images() -> dict[str, Any]:
    return {"pixel_values": torch.randn(2, 3, 24, 24)}


MODELS: dict[str, tuple[dict[str, Any], Callable[[], dict[str, Any]]]] = {
    "llama": (SMALL | {"vocab_size": WORDS, "num_key_value_heads": 2, "use_cache": False}, tokens),
    "gpt2": ({"n_embd": 48, "n_layer": 1, "n_head": 4, "vocab_size": WORDS, "use_cache": False}, tokens),
    "bert": (SMALL | {"vocab_size": WORDS}, tokens),
    "vit": (SMALL | {"image_size": 24, "patch_size": 8}, images),
    "resnet": ({"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}, images),
}


def step(model: Any, run: Any, inputs: dict[str, Any]) -> list[torch.Tensor]:
    """Gives the output, the gradients, and the weights after the step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    output = run(**inputs).last_hidden_state
    output.sin().mean().backward()
    gradients = [weight * 0 if weight.grad is None else weight.grad.clone() for weight in model.parameters()]
    optimizer.step()
    return [tensor.detach().cpu().double() for tensor in (output, *gradients, *model.parameters())]


@pytest.mark.parametrize("name", MODELS)
def test_training_step(name: str) -> None:
    torch.manual_seed(0)
    settings, make_inputs = MODELS[name]
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **settings)).eval()
    inputs = make_inputs()
    exact = copy.deepcopy(model).double()
    expected = step(exact, exact, {key: x.double() if x.is_floating_point() else x for key, x in inputs.items()})
    metrics.reset()
    model.cuda()
    results = step(model, torch.compile(model), {key: x.cuda() for key, x in inputs.items()})
    assert metrics.generated_kernel_count > 1
    torch.testing.assert_close(results, expected, atol=1e-5, rtol=1e-3)
