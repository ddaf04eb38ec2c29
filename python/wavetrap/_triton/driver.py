"""What Triton asks of a driver, and of its `utils`."""

from collections.abc import Callable
from typing import Any, ClassVar

import triton
from triton.backends.amd.driver import HIPDriver
from triton.backends.compiler import GPUTarget

from wavetrap._card import Card
from wavetrap._triton.launcher import Function, Launcher


class Driver(HIPDriver):
    card: ClassVar[Card]

    def __init__(self) -> None:
        self.utils = self
        self.launcher_cls = Launcher

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("hip", triton.knobs.runtime.override_arch or self.card.arch, self.card.lanes)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.card.capability

    def get_benchmarker(self) -> Callable[..., Any]:
        return triton.testing.do_bench

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        card = self.card
        return {
            "arch": card.arch,
            "warpSize": card.lanes,
            "max_shared_mem": card.lds_bytes,
            "max_num_regs": card.registers,
            "max_threads_per_sm": card.threads_per_unit,
            "multiprocessor_count": card.compute_units,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, code: bytes, shared: int, device: object) -> tuple[str, Function, int, int, int]:
        """Gives a module, a function, its registers, its spilled words and its largest block."""
        kernel = self.card.gpu().emulator.load(code, name, None, [])
        function = Function(self.card, name, code, len(kernel.parameter_names))
        return name, function, kernel.vector_registers, kernel.scratch_bytes // 4, self.card.threads_per_block

    def unload_module(self, module: str) -> None:
        """A kernel is unloaded when its `Function` goes."""
