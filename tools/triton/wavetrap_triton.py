#!/usr/bin/env python3
"""Run a script's Triton kernels on wavetrap's emulator, on numpy arrays or torch's CPU tensors.

This is a driver for Triton, which compiles and specialises each kernel as it would for a card. Each launch then becomes
one `wavetrap launch`, whose findings point at the Python source. The file stands alone: copy it, or put its folder on
the path.
"""

import argparse
import contextlib
import ctypes
import functools
import gc
import importlib.util
import inspect
import json
import math
import os
import re
import runpy
import struct
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import triton.testing
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.cache import get_cache_manager
from triton.runtime.jit import JITFunction

FOUND_SOMETHING = 3
# So far apart that no 32-bit offset leads from one buffer to another.
FIRST_ADDRESS = 0x2000_8000_0000
BUFFER_SPACING = 8 << 30
# What Triton specialises pointers on.
ALIGNMENT = 16
# Few, so that a persistent kernel goes round its loop on a small problem.
COMPUTE_UNITS = 8
C_TYPES = {"fp16": "half", "bf16": "__bf16", "fp32": "float", "fp64": "double"} | {
    f"{letter}{bits}": f"{sign}int{bits}_t" for letter, sign in [("i", ""), ("u", "u")] for bits in (8, 16, 32, 64)
}


class LaunchError(RuntimeError):
    """wavetrap could not run the kernel, or found something. It has printed why."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class ElementType:
    """A numpy type that is hashed by name. Triton caches types by hash, which the 8-bit floats of ml_dtypes share."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        self.is_floating_point = "float" in dtype.name

    def __str__(self) -> str:
        return str(self.dtype)

    def __hash__(self) -> int:
        return hash(str(self))

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) or bool(self.dtype == other)


class Array:
    """A numpy array with what Triton asks of a tensor. Arguments become one by themselves; a descriptor needs one."""

    def __init__(self, array: np.ndarray) -> None:
        if any(stride < 0 for stride in array.strides):
            raise ValueError("an array with negative strides has no pointer to its start; pass a copy")
        self.array = array
        self.dtype = ElementType(array.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "array"), name)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)

    def ptr_range(self) -> int:
        return Span.of("", self).size

    def element_size(self) -> int:
        return int(self.array.itemsize)

    def stride(self) -> tuple[int, ...]:
        return tuple(stride // self.array.itemsize for stride in self.array.strides)

    def zero_(self) -> None:
        self.array[...] = 0

    def clone(self) -> np.ndarray:
        return self.array.copy()

    def copy_(self, other: np.ndarray) -> None:
        self.array[...] = other


def wrapped(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(wrapped, value))
    return Array(value) if isinstance(value, np.ndarray) else value


@dataclass
class Span:
    """The host's bytes from a tensor's first element to its last."""

    name: str
    start: int
    size: int
    is_writable: bool = True
    may_hold_pointers: bool = False

    @staticmethod
    def of(name: str, tensor: Any) -> "Span":
        if isinstance(tensor, Array):
            strides = tensor.array.strides
            is_writable = tensor.array.flags.writeable
        elif not hasattr(tensor, "stride"):
            raise TypeError(f"`{name}` is a pointer; pass a numpy array or a CPU tensor, not {type(tensor).__name__}")
        elif tensor.device.type != "cpu":
            raise TypeError(f"`{name}` is on {tensor.device}; pass a CPU tensor")
        else:
            strides = tuple(stride * tensor.element_size() for stride in tensor.stride())
            is_writable = True
        last = sum((count - 1) * stride for count, stride in zip(tensor.shape, strides, strict=True))
        size = last + tensor.element_size() if all(tensor.shape) else 0
        return Span(name, tensor.data_ptr(), size, is_writable, str(tensor.dtype).endswith("int64"))

    @property
    def end(self) -> int:
        return self.start + self.size

    def content(self) -> np.ndarray:
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(self.start or 1))


def words_of(content: np.ndarray) -> np.ndarray:
    return content[: content.size // 8 * 8].view(np.uint64)


def tensors_of_the_process() -> Iterator[Span]:
    """Every array and CPU tensor that a variable or a container holds."""
    types = np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)
    objects = gc.get_objects() + [value for frame in inspect.stack(0) for value in frame.frame.f_locals.values()]
    while objects:
        for tensor in [each for each in objects if issubclass(type(each), types)]:
            # A reversed array, a sparse tensor or one on another device has no such bytes.
            with contextlib.suppress(ValueError, TypeError, RuntimeError):
                yield Span.of("a tensor that a pointer leads to", wrapped(tensor))
        # The collector lists neither arrays nor the tuples and dictionaries that hold nothing else.
        objects = list({id(each): each for each in gc.get_referents(*objects) if not gc.is_tracked(each)}.values())


def reached_from(spans: list[Span], numbers: list[int]) -> list[Span]:
    """Adds the tensors into which the numbers point, and the words of any int64 tensor on the way."""
    candidates = {(span.start, span.size): span for span in tensors_of_the_process() if span.start}
    found = list(spans)
    unread = [np.array(numbers, np.uint64)]
    unread += [words_of(span.content()) for span in spans if span.may_hold_pointers]
    while unread:
        words = np.unique(unread.pop())
        for key, span in list(candidates.items()):
            if np.diff(words.searchsorted(np.array([span.start, span.end], np.uint64)))[0]:
                found.append(candidates.pop(key))
                unread += [words_of(span.content())] if span.may_hold_pointers else []
    return found


class Memory:
    """The buffers of one launch. Tensors that overlap share one, and the others lie far apart."""

    def __init__(self, spans: Iterable[Span], moves_pointers: bool) -> None:
        self.moves_pointers = moves_pointers
        self.buffers: list[Span] = []
        # An empty tensor overlaps nothing, wherever it starts.
        for span in sorted(spans, key=lambda span: (span.size == 0, span.start)):
            last = self.buffers[-1] if self.buffers else None
            if last and span.size and span.start < last.end:
                last.size = max(last.end, span.end) - last.start
                last.is_writable = last.is_writable or span.is_writable
                last.may_hold_pointers |= span.may_hold_pointers
            else:
                self.buffers.append(Span(**vars(span)))
        self.addresses = []
        address = FIRST_ADDRESS
        for buffer in self.buffers:
            self.addresses.append(address + buffer.start % ALIGNMENT)
            address += (buffer.size // (BUFFER_SPACING // 2) + 1) * BUFFER_SPACING

    def address_of(self, span: Span) -> int | None:
        for buffer, address in zip(self.buffers, self.addresses, strict=True):
            if buffer.start <= span.start and span.end <= buffer.end and bool(buffer.size) == bool(span.size):
                return address + span.start - buffer.start
        return None

    def moved(self, buffer: Span, content: np.ndarray, to_device: bool) -> np.ndarray:
        """With its pointers as the other side has them."""
        if not (self.moves_pointers and buffer.may_hold_pointers):
            return content
        before = words_of(content)
        result = content.copy()
        for each, address in zip(self.buffers, self.addresses, strict=True):
            old, new = map(np.uint64, (each.start, address) if to_device else (address, each.start))
            inside = before - old < each.size
            words_of(result)[inside] = before[inside] - old + new
        return result

    def save(self, folder: Path) -> Iterator[str]:
        """Gives the options for `wavetrap launch`."""
        for index, (buffer, address) in enumerate(zip(self.buffers, self.addresses, strict=True)):
            np.save(folder / f"{index}.npy", self.moved(buffer, buffer.content(), to_device=True))
            yield f"--buffer={buffer.name}@{address:#x}={folder}/{index}.npy:{folder}/{index}-result.npy"

    def load(self, folder: Path) -> None:
        for index, buffer in enumerate(self.buffers):
            path = folder / f"{index}-result.npy"
            content = buffer.content()
            result = self.moved(buffer, np.load(path), to_device=False) if path.exists() else content
            if not np.array_equal(result, content):
                if not buffer.is_writable:
                    raise LaunchError(f"the kernel writes to `{buffer.name}`, which is a read-only array")
                content[:] = result


class Argument(NamedTuple):
    name: str
    # Triton's name for its type.
    kind: str
    # A number, or a `Span`.
    value: Any

    def word(self, memory: Memory) -> str:
        """As `wavetrap launch` takes it."""
        _, kind, value = self
        if isinstance(value, Span):
            return f"u64:{memory.address_of(value):#x}"
        if kind.startswith(("f", "bf")):
            return f"{kind.replace('fp', 'f')}:{float(value)!r}"
        if kind in ("i64", "u64") and memory.moves_pointers:
            value = memory.address_of(Span("", value, 1)) or value
        return f"{'u8' if kind in ('u1', 'i1') else kind}:{int(value)}"


def passed(name: str, kind: Any, value: Any) -> Iterator[Argument]:
    """What is not compiled into the kernel, with tuples and descriptors taken apart."""
    if isinstance(kind, tuple):
        for index, pair in enumerate(zip(kind, value, strict=True)):
            yield from passed(f"{name}_{index}", *pair)
    elif kind.startswith("tensordesc"):
        flags = [value.padding == "nan"] if hasattr(value, "padding") else []
        flags += [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        sizes = [*value.shape, *value.strides]
        kinds = ["i64"] * len(sizes) + ["u1"] * len(flags) + ["i32"] * len(value.shape) + ["i64"] * len(value.shape)
        yield Argument(name, "*" + re.split(r"[<\[]", kind)[1], Span.of(name, value.base))
        yield from passed(name, tuple(kinds), sizes + flags + sizes)
    elif kind.startswith("*"):
        is_number = isinstance(value, int | None)
        yield Argument(name, "u64", value or 0) if is_number else Argument(name, kind, Span.of(name, wrapped(value)))
    elif kind != "constexpr":
        yield Argument(name, kind, value)


def with_names(code: bytes, arguments: list[Argument]) -> bytes:
    """Triton's metadata has no names or types for findings and the debugger. This appends a copy that has them."""
    (table,) = struct.unpack_from("<Q", code, 0x28)
    size, count = struct.unpack_from("<HH", code, 0x3A)
    header = next(at for at in range(table, table + size * count, size) if code[at + 4] == 7)  # SHT_NOTE
    (start,) = struct.unpack_from("<Q", code, header + 24)
    old = code[start + 20 :][: struct.unpack_from("<I", code, start + 4)[0]]
    # MessagePack. Each argument is a small map with sorted keys, of which `.value_kind` is the last.
    array = re.search(rb"\xa5\.args(?:[\x90-\x9f]|\xdc..)", old, re.DOTALL)
    if array is None:
        return code
    new = old[: array.end()]
    rest = old[array.end() :]
    for name, kind, _ in arguments:
        texts = [".name", name, ".type_name", C_TYPES.get(kind.lstrip("*k"), "uint8_t") + "*" * kind.startswith("*")]
        at = rest.index(b"\xab.value_kind") + 12
        end = at + 1 + rest[at] % 32
        added = b"".join(struct.pack(">BH", 0xDA, len(text)) + text for text in map(str.encode, texts))
        new = new + bytes([rest[0] + 2]) + rest[1:end] + added
        rest = rest[end:]
    note = struct.pack("<III", 7, len(new + rest), 32) + b"AMDGPU\0\0" + new + rest
    whole = bytearray(code + bytes(-len(code) % 8))
    note = note + bytes(-len(note) % 4)
    struct.pack_into("<QQ", whole, header + 24, len(whole), len(note))
    return bytes(whole + note)


class Launcher:
    """What Triton calls to launch one compiled kernel."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.source = source
        self.metadata = metadata

    def __call__(self, x: int, y: int, z: int, stream: int, code: bytes, *rest: Any) -> None:
        _, launch_metadata, enter_hook, exit_hook, *arguments = rest
        if enter_hook:
            enter_hook(launch_metadata)
        if x * y * z:
            self.launch([x, y, z], code, arguments)
        if exit_hook:
            exit_hook(launch_metadata)

    def launch(self, grid: list[int], code: bytes, arguments: list[Any]) -> None:
        metadata = self.metadata
        given = zip(self.source.signature.items(), arguments, strict=True)
        values = [each for (name, kind), value in given for each in passed(name, kind, value)]
        # Triton adds pointers of its own, as many as its version has.
        scratch = []
        for name in ["global_scratch", "profile_scratch"][: parameter_count(code) - len(values)]:
            scratch.append(np.zeros((getattr(metadata, f"{name}_size", 0) or 0) * math.prod(grid), np.uint8))
            values += passed(name, "*u8", scratch[-1] if scratch[-1].size else None)
        spans = [value for *_, value in values if isinstance(value, Span)]
        if self.makes_pointers:
            spans = reached_from(spans, [value for _, kind, value in values if kind in ("i64", "u64") and value > 0])
        memory = Memory(spans, self.makes_pointers)
        words = [value.word(memory) for value in values]
        block = metadata.num_warps * metadata.target.warp_size
        shape = ["--grid", ",".join(map(str, grid)), "--block", str(block), "--lds", str(metadata.shared)]
        with tempfile.TemporaryDirectory(prefix="wavetrap-") as name:
            path = Path(name, f"{metadata.name}.hsaco")
            path.write_bytes(with_names(code, values))
            status = driver.active.launch(
                Path(name), *shape, *memory.save(Path(name)), str(path), metadata.name, *words
            )
            memory.load(Path(name))
        if status != 0:
            outcome = "has findings" if status == FOUND_SOMETHING else "could not be run"
            raise LaunchError(f"{metadata.name} {outcome} on {metadata.target.arch}, with {self.settings()}", status)

    @functools.cached_property
    def makes_pointers(self) -> bool:
        """Whether the kernel loads pointers or makes them from numbers, as a grouped matrix product does."""
        path = get_cache_manager(self.metadata.hash).get_file(f"{self.metadata.name[:150]}.ttgir")
        return path is None or any(mark in Path(path).read_text() for mark in ("tt.int_to_ptr", "!tt.ptr<!tt.ptr"))

    def settings(self) -> str:
        """Tells which of an autotuner's configurations this is."""
        names = self.source.fn.arg_names
        constants = {names[path[0]]: value for path, value in self.source.constants.items() if len(path) == 1}
        constants |= {"num_warps": self.metadata.num_warps, "num_stages": self.metadata.num_stages}
        return ", ".join(f"{name}={value}" for name, value in constants.items())


def parameter_count(code: bytes) -> int:
    """Counts the explicit arguments in the code object's MessagePack metadata."""
    return sum(code.count(b"\xab.value_kind" + kind) for kind in (b"\xadglobal_buffer", b"\xa8by_value"))


class Emulator:
    """Stands in for Triton's GPU driver, and for its `utils`."""

    launcher_cls = Launcher

    def __init__(self, target: str, options: Sequence[str], command: str) -> None:
        self.target = GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)
        self.options = list(options)
        self.command = command
        self.utils = self
        self.tunings: dict[Autotuner, dict[Any, Any]] = {}
        self.notes: set[str] = set()
        self.launches = self.failures = 0

    def call(self, *words: str, **settings: Any) -> subprocess.CompletedProcess[bytes]:
        # What the script has printed comes before what the kernel prints.
        sys.stdout.flush()
        try:
            return subprocess.run([self.command, *words], check=False, **settings)
        except FileNotFoundError:
            raise LaunchError(f"{self.command} was not found; put it on the path or set WAVETRAP") from None

    def launch(self, folder: Path, *words: str) -> int:
        """Gives the exit status. A script may launch thousands of times, so of clean runs it shows only what is new."""
        log = folder / "log"
        colour = "always" if sys.stderr.isatty() and not os.environ.get("NO_COLOR") else "never"
        status = self.call("launch", "--log-file", str(log), "--color", colour, *self.options, *words).returncode
        for line in log.read_text().splitlines(keepends=True) if log.exists() else []:
            if status or not ("no findings" in line or line in self.notes):
                print(line, end="", file=sys.stderr)
            self.notes.update([line] if re.match(r"(\x1b\[[\d;]*m)*note", line) else [])
        self.launches += 1
        self.failures += status != 0
        return status

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> str:
        """Triton keeps its compiled kernels by device."""
        return str(self.target.arch)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cpu")

    def get_benchmarker(self) -> Callable[..., Any]:
        return run_untimed

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        arch = self.target.arch
        lanes = self.target.warp_size
        return {
            "arch": arch,
            "warpSize": lanes,
            "max_shared_mem": (160 if arch == "gfx950" else 64) << 10,
            "max_num_regs": 65536,
            "max_threads_per_sm": 2048,
            "multiprocessor_count": COMPUTE_UNITS,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, code: bytes, shared: int, device: object) -> tuple[str, bytes, int, int, int]:
        """Gives a module, a function, its registers, its spilled words and its largest block."""
        listing = self.call("stats", "--format", "json", "-", input=code, stdout=subprocess.PIPE)
        if listing.returncode:
            raise LaunchError(f"{name} could not be loaded for {self.target.arch}")
        kernel = json.loads(listing.stdout)["kernels"][0]
        return name, code, kernel["vgprs"], kernel["scratch_bytes"] // 4, 1024

    def unload_module(self, module: str) -> None:
        pass


def run_untimed(call: Callable[[], object], *_: Any, quantiles: Any = None, **__: Any) -> Any:
    """In place of `do_bench`."""
    warnings.warn("the emulator has no timings: a benchmark runs once, and its time is NaN", stacklevel=2)
    call()
    return [math.nan] * len(quantiles) if quantiles and len(quantiles) > 1 else math.nan


def try_configuration(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """All take the same time, so the first one that fits the target is chosen."""
    call()
    return [0.0] * len(quantiles)


def on_arrays(run: Callable[..., Any]) -> Callable[..., Any]:
    def with_wrapped_arguments(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(function, Autotuner):
            # Made-up times must not reach the cache on disk, where a card would find them.
            function.do_bench = try_configuration
            function.cache_results = False
            function.cache = driver.active.tunings.setdefault(function, {})
        return run(function, *wrapped(arguments), **{name: wrapped(value) for name, value in keywords.items()})

    return with_wrapped_arguments


@functools.cache
def adapt_triton() -> None:
    JITFunction.run = on_arrays(JITFunction.run)
    Autotuner.run = on_arrays(Autotuner.run)
    # Triton's cache goes by a kernel's text, so findings would name the file of whichever copy was compiled first.
    key = JITFunction.cache_key.fget
    JITFunction.cache_key = property(lambda function: key(function) + function.fn.__code__.co_filename)
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = run_untimed


@functools.cache
def put_cuda_on_the_cpu() -> None:
    """From now on torch makes a CPU tensor where this thread asks for one on `cuda`."""
    torch: Any = importlib.import_module("torch")

    def on_cpu(device: Any) -> Any:
        return "cpu" if isinstance(device, str | torch.device) and str(device).startswith("cuda") else device

    def redirect(mode: Any, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function is torch.Tensor.cuda:
            return arguments[0]
        if function == torch.Tensor.is_cuda.__get__:
            return True
        keywords = {name: on_cpu(value) if name == "device" else value for name, value in (keywords or {}).items()}
        return function(*(map(on_cpu, arguments) if function is torch.Tensor.to else arguments), **keywords)

    def properties(device: object = None) -> SimpleNamespace:
        arch = driver.active.target.arch
        lanes = driver.active.target.warp_size
        return SimpleNamespace(name=arch, gcnArchName=arch, warp_size=lanes, multi_processor_count=COMPUTE_UNITS)

    # torch leaves the mode while it runs `backward`.
    def differentiate(*arguments: Any, apply: Any = torch.autograd.function.BackwardCFunction.apply) -> Any:
        with mode():
            return apply(*arguments)

    mode = type("CudaOnCpu", (torch.overrides.TorchFunctionMode,), {"__torch_function__": redirect})
    mode().__enter__()
    torch.autograd.function.BackwardCFunction.apply = differentiate
    torch.cuda.get_device_properties = properties
    torch.cuda.device = contextlib.nullcontext
    torch.cuda.current_device = lambda: 0
    torch.cuda.synchronize = torch.cuda.set_device = lambda device=None: None


def install(target: str = "gfx942", options: Sequence[str] = (), command: str | None = None) -> None:
    """From now on `kernel[grid](...)` runs on the emulator. `options` are those of `wavetrap launch`."""
    driver.set_active(Emulator(target, options, command or os.environ.get("WAVETRAP", "wavetrap")))
    adapt_triton()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="gfx942", help="the chip to compile for (default: %(default)s)")
    parser.add_argument("--check", default="all", help="as for `wavetrap launch` (default: %(default)s)")
    parser.add_argument("--option", action="append", default=[], help="for `wavetrap launch`: --option=--seed=1")
    parser.add_argument("--allow-no-dispatch", action="store_true", help="do not fail if no kernel is launched")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.script.is_file():
        parser.error(f"{options.script} is not a file")
    if not re.match(r"gfx\d", options.target):
        parser.error(f"{options.target} is not the name of an AMD chip; write one such as gfx942 or gfx1201")
    install(options.target, ["--check", options.check, *options.option])
    if importlib.util.find_spec("torch"):
        put_cuda_on_the_cpu()
    # A script that imports this file must get the same classes.
    sys.modules.setdefault(Path(__file__).stem, sys.modules[__name__])
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.parent))
    try:
        runpy.run_path(str(options.script.resolve()), run_name="__main__")
    except LaunchError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    except SystemExit as ending:
        if ending.code:
            raise
    count = driver.active.launches
    failures = driver.active.failures
    target = driver.active.target.arch
    if not (count or options.allow_no_dispatch):
        print("error: the script launched no kernel, so nothing was checked", file=sys.stderr)
        return 1
    outcome = f"warning: the script went on after findings or errors in {failures} of" if failures else "no findings in"
    print(f"{outcome} {count} launch{'es' * (count != 1)} on {target} (checks: {options.check})", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
