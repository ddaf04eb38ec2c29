"""The functions of `torch.cuda`, for one card."""

import os
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from wavetrap._card import Card
from wavetrap._patches import Patches
from wavetrap._torch import generators, streams
from wavetrap._torch.tensors import is_card, require_first_card

# The oldest ROCm that has all the targets for which Triton compiles.
HIP_VERSION = "7.0.0"
NOTHING_TO_DO = ["init", "_lazy_init", "synchronize", "empty_cache", "ipc_collect", "_sleep", "_set_stream_by_id"]
NOTHING_TO_DO += ["reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"]
NOTHING_TO_DO += ["seed", "seed_all", "set_per_process_memory_fraction"]
ALWAYS_TRUE = ["is_available", "is_initialized", "is_bf16_supported"]
# The card's tensors are the host's memory, which is not counted.
ALWAYS_ZERO = ["current_device", "_exchange_device", "_maybe_exchange_device", "memory_allocated", "memory_reserved"]
ALWAYS_ZERO += ["max_memory_allocated", "max_memory_reserved"]
OF_STREAMS = ["Event", "Stream", "ExternalStream", "current_stream", "default_stream", "set_stream", "stream"]


def constant(value: Any) -> Callable[..., Any]:
    """Each is a new function, since `torch.compile` refuses one that has two names."""
    return lambda *arguments, **keywords: value


class DeviceScope:
    def __init__(self, device: Any = None) -> None:
        set_device(device)
        self.idx = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def set_device(device: Any) -> None:
    if is_card(device) and device != -1:
        require_first_card(device)


def refuse_graphs(*_: Any, **__: Any) -> None:
    raise RuntimeError("wavetrap cannot capture or replay a CUDA graph; call the function itself")


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def properties_of(card: Card) -> SimpleNamespace:
    major, minor = card.capability
    return SimpleNamespace(
        name=f"AMD {card.arch} (emulated by wavetrap)",
        gcnArchName=card.target,
        major=major,
        minor=minor,
        warp_size=card.lanes,
        multi_processor_count=card.compute_units,
        regs_per_multiprocessor=card.registers,
        max_threads_per_multi_processor=card.threads_per_unit,
        max_threads_per_block=card.threads_per_block,
        shared_memory_per_block=card.lds_bytes,
        shared_memory_per_block_optin=card.lds_bytes,
        shared_memory_per_multiprocessor=card.lds_bytes,
        total_memory=memory_bytes(),
        L2_cache_size=4 << 20,
        uuid=uuid.UUID(int=0),
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def adapt(patches: Patches, card: Card) -> None:
    generator = torch.default_generator
    of_card = generators.DefaultGenerator()
    functions: dict[str, Any] = {
        "device_count": constant(1),
        "is_current_stream_capturing": constant(False),
        "is_tf32_supported": lambda: card.arch == "gfx942",
        "get_arch_list": lambda: [card.arch],
        "get_device_capability": lambda device=None: card.capability,
        "get_device_name": lambda device=None: properties_of(card).name,
        "get_device_properties": lambda device=None: properties_of(card),
        "mem_get_info": lambda device=None: (memory_bytes(), memory_bytes()),
        "memory_summary": constant("wavetrap does not count the card's memory"),
        "set_device": set_device,
        "device": DeviceScope,
        "device_of": type("device_of", (DeviceScope,), {}),
        "_DeviceGuard": type("_DeviceGuard", (DeviceScope,), {}),
        "CUDAGraph": type("CUDAGraph", (), {"__init__": refuse_graphs}),
        "default_generators": (of_card,),
        "manual_seed": lambda seed: of_card.manual_seed(seed) and None,
        "manual_seed_all": lambda seed: of_card.manual_seed(seed) and None,
        "initial_seed": lambda: generator.initial_seed(),
        "get_rng_state": lambda device="cuda": generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": lambda new_state, device="cuda": generator.set_state(new_state) and None,
        "set_rng_state_all": lambda new_states: generator.set_state(next(iter(new_states))) and None,
    }
    for names, value in [(NOTHING_TO_DO, None), (ALWAYS_TRUE, True), (ALWAYS_ZERO, 0)]:
        functions |= {name: constant(value) for name in names}
    functions |= {name: getattr(streams, name) for name in OF_STREAMS}
    for name, function in functions.items():
        patches.set(torch.cuda, name, function)
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        patches.set(torch.cuda.nvtx, name, constant(0))
    patches.set(torch, "Generator", generators.Generator)
    patches.set(torch.version, "hip", HIP_VERSION)
    patches.set(torch.version, "cuda", None)
    patches.set(torch._C, "_cuda_getCurrentRawStream", constant(0))
