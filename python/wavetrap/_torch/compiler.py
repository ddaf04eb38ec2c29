"""Has `torch.compile` make Triton kernels for the card.

Its graphs have CPU tensors, so it is Inductor's Triton back end for the CPU that writes the kernels.
They are compiled, and their block sizes chosen, as for the card.
"""

import functools
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from wavetrap._card import Card
from wavetrap._patches import Patches
from wavetrap._torch.tensors import CARD, is_on_card, left_unwritten, put_on_card, storage_of

# Options that only make a graph faster.
NEEDS_A_CARD = re.compile("cudagraphs|max.autotune|coordinate.descent")


def adapt(patches: Patches, card: Card) -> None:
    steps: dict[str, Callable[[Patches, Card, Any], None]] = {
        "torch._dynamo.device_interface": adapt_interface,
        "torch._dynamo.variables.tensor": adapt_traced_tensors,
        "torch._inductor.config": adapt_settings,
        "torch._inductor.output_code": adapt_graphs,
        "torch._inductor.runtime.hints": adapt_properties,
        "torch._inductor.runtime.triton_helpers": keep_driver,
        "torch._inductor.runtime.triton_heuristics": adapt_autotuner,
        "torch._subclasses.meta_utils": adapt_fake_tensors,
    }
    for name, step in steps.items():
        patches.after_import(name, lambda name=name, step=step: step(patches, card, sys.modules[name]))  # type: ignore[misc]
    patches.wrap(torch._TorchCompileInductorWrapper, "apply_options", apply_options)
    patches.wrap(
        torch._C._dynamo.guards,
        "_empty_strided_cpu",
        lambda empty, *layout: unseen(left_unwritten, card, empty(*layout)),
    )


def apply_options(apply: Callable[..., None], compiler: Any, options: dict[str, Any] | None) -> None:
    apply(compiler, {name: value for name, value in (options or {}).items() if not NEEDS_A_CARD.search(name)})


def unseen(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Tensors show that they are the CPU's."""
    with torch._C.DisableTorchFunction():
        return function(*arguments, **keywords)


def adapt_fake_tensors(patches: Patches, card: Card, module: Any) -> None:
    patches.wrap(module.MetaTensorDescriber, "describe_tensor", unseen)


def adapt_traced_tensors(patches: Patches, card: Card, module: Any) -> None:
    """Code that asks where a tensor is must take the card's path, which has the kernels.

    A graph is used again for tensors of either place, so all get that answer.
    """

    def answer(usual: Callable[..., Any], value: Any, tensor: Any, translator: Any) -> Any:
        is_ours = tensor.device is not None and tensor.device.type == "cpu"
        return module.VariableTracker.build(translator, value) if is_ours else usual(tensor, translator)

    for name, value in {"device": CARD, "is_cuda": True}.items():
        patches.wrap(
            module.TensorVariable,
            f"method_attr_{name}",
            lambda usual, *rest, value=value: answer(usual, value, *rest),
        )


def keep_driver(patches: Patches, card: Card, module: Any) -> None:
    patches.set(module, "set_driver_to_cpu", lambda: None)


def adapt_interface(patches: Patches, card: Card, module: Any) -> None:
    patches.set(module.CpuInterface, "raise_if_triton_unavailable", staticmethod(lambda device=None: None))
    # It has kept the functions of `torch.cuda` from when it was imported.
    for name in ("current_device", "set_device", "device_count", "synchronize", "get_device_properties", "device"):
        patches.set(module.CudaInterface, name, staticmethod(getattr(torch.cuda, name)))
    patches.set(module.CudaInterface, "get_raw_stream", staticmethod(lambda device: 0))
    patches.on_undo(module.caching_worker_device_properties.clear)
    patches.on_undo(lambda: torch._dynamo.reset())


def adapt_settings(patches: Patches, card: Card, config: Any) -> None:
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    settings = {"cpu_backend": "triton", "compile_threads": 1, "use_static_cuda_launcher": False}
    for name, value in settings.items():
        patches.on_undo(functools.partial(setattr, config, name, getattr(config, name)))
        setattr(config, name, value)
    # Its caches do not know the target, and must not hand made-up times to a card.
    usual = Path(cache_dir())
    parent = usual.parent if usual.name.startswith("wavetrap-") else usual
    patches.set_variable("TORCHINDUCTOR_CACHE_DIR", str(parent / f"wavetrap-{card.arch}"))


def adapt_properties(patches: Patches, card: Card, hints: Any) -> None:
    def create(cls: Any, device: Any) -> Any:
        return cls(
            type="hip",
            index=0,
            multi_processor_count=card.compute_units,
            cc=card.arch,
            major=card.capability[0],
            regs_per_multiprocessor=card.registers,
            max_threads_per_multi_processor=card.threads_per_unit,
            warp_size=card.lanes,
        )._replace(
            **{"max_threads_per_block": card.threads_per_block} if "max_threads_per_block" in cls._fields else {}
        )

    patches.set(hints.DeviceProperties, "create", classmethod(create))


def adapt_graphs(patches: Patches, card: Card, module: Any) -> None:
    def run(run: Callable[..., Any], graph: Any, inputs: list[Any]) -> Any:
        with torch._C.DisableTorchFunction():
            tensors = [each for each in inputs if storage_of(each) is not None]
            on_host = [tensor.untyped_storage() for tensor in tensors if not is_on_card(tensor)]
            goes_to_card = len(on_host) < len(tensors) or not tensors
            del tensors
            outputs = run(graph, inputs)
            if goes_to_card:
                put_on_card((outputs,), but=on_host)
        return outputs

    patches.wrap(module.CompiledFxGraph, "__call__", run)


def adapt_autotuner(patches: Patches, card: Card, module: Any) -> None:
    def benchmark_all_configs(tuner: Any, *arguments: Any, **keywords: Any) -> dict[Any, float]:
        """All that are tried take the same time, so the first is chosen."""
        tried = tuner.launchers[: card.most_configurations]
        card.gpu().emulator.count_configurations(len(tried), len(tuner.launchers))
        times = {launcher: tuner.bench(launcher, *arguments, **keywords) for launcher in tried}
        tuner.reset_to_zero_args(*arguments, **keywords)
        return dict.fromkeys(tuner.launchers, math.inf) | times

    def benchmark(fn: Callable[..., object], fn_args: Any = (), fn_kwargs: Any = None, **_: Any) -> float:
        fn(*fn_args or (), **fn_kwargs or {})
        return 1.0

    patches.set(module.CachingAutotuner, "benchmark_all_configs", benchmark_all_configs)
    patches.set(module.benchmarker, "benchmark", benchmark)
