"""Turns the device "cuda" into marked CPU tensors, in every call of torch.

A result is on the card if the call names that device, or else if one of its tensors is there.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.utils.deterministic
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode

from wavetrap import _native
from wavetrap._card import Card
from wavetrap._storages import ON_CARD, WRITTEN_UP_TO, may_be_unwritten, start_unwritten

CARD = torch.device("cuda", 0)
CPU = torch.device("cpu")
# From this size on, filling the result of `torch.empty` would take too much time and memory.
LARGEST_FILLED = 256 << 20
PLAIN_TENSORS = (Tensor, torch.nn.Parameter)

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# Its `is_on_card` says where the gradients are that this thread's autograd engine hands out.
backward_pass = threading.local()


class CallOnCard(threading.local):
    # While torch works out a result that goes to the card: the storages that the program gave it.
    inputs: list[Any] | None = None


call_on_card = CallOnCard()


def is_card(device: Any) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return device.type == "cuda" if isinstance(device, torch.device) else type(device) is int


def require_first_card(device: Any) -> None:
    if torch.device("cuda", device).index if type(device) is int else torch.device(device).index:
        raise RuntimeError(f"invalid device ordinal: wavetrap shows torch one card, so use 'cuda:0' and not {device!r}")


def storage_of(value: Any) -> Any:
    """`None` unless it is a tensor with memory of its own."""
    # Under `vmap` and `grad`, a tensor wraps the one that has the memory.
    while type(value) is Tensor and _functorch.is_functorch_wrapped_tensor(value):
        value = _functorch.get_unwrapped(value)
    is_plain = type(value) in PLAIN_TENSORS or (isinstance(value, Tensor) and not has_own_dispatch(value))
    return value.untyped_storage() if is_plain and value.is_cpu and torch._C._has_storage(value) else None


def has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def storages_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Tensor):
            storage = storage_of(value)
            if storage is not None:
                yield storage
        # A long list of numbers is the data of `torch.tensor`.
        elif isinstance(value, (list, tuple)) and not (len(value) > 16 and isinstance(value[0], (int, float))):
            yield from storages_in(value)


def is_on_card(value: Any) -> bool:
    return hasattr(storage_of(value), ON_CARD)


def put_on_card(values: Iterable[Any], but: Sequence[Any] = ()) -> None:
    """A result that shares a storage in `but` stays where that is."""
    for storage in storages_in(values):
        if not any(storage is other for other in but):
            setattr(storage, ON_CARD, True)


def plain(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


def generic(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    inputs = list(storages_in((*arguments, *keywords.values())))
    device = keywords.get("device")
    if device is None:
        goes_to_card = any(hasattr(storage, ON_CARD) for storage in inputs)
    elif goes_to_card := is_card(device):
        require_first_card(device)
        keywords = keywords | {"device": CPU}
    if keywords.get("pin_memory"):
        keywords = keywords | {"pin_memory": False}
    outer, call_on_card.inputs = call_on_card.inputs, inputs if goes_to_card else None
    try:
        result = function(*arguments, **keywords)
    finally:
        call_on_card.inputs = outer
    if goes_to_card:
        put_on_card((result,), but=inputs)
    pass_on_unwritten(inputs, result)
    return result


def pass_on_unwritten(inputs: list[Any], result: Any) -> None:
    """The result may be a copy, and then has the filler where they have."""
    unwritten = [storage for storage in inputs if getattr(storage, WRITTEN_UP_TO, None) is not None]
    for storage in storages_in((result,)) if unwritten else ():
        if any(other is not storage and may_be_unwritten(other) for other in unwritten):
            start_unwritten(storage)


def converted(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """For functions that share their input's memory where they can, which they cannot from one device to another."""
    source = arguments[0] if arguments else None
    device = keywords.get("device")
    if device is None or is_card(device) == is_on_card(source):
        return generic(function, arguments, keywords)
    result = function(*arguments, **keywords | {"device": CPU if is_card(device) else device})
    return moved(result.clone() if result.is_cpu else result, is_card(device))


def moved(copy: Tensor, to_card: bool) -> Tensor:
    if to_card:
        put_on_card((copy,))
    return copy


def to(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    tensor, *rest = arguments
    place = keywords.get("device", keywords.get("other", rest[0] if rest else None))
    if place is None or isinstance(place, torch.dtype):
        return generic(function, arguments, keywords)
    to_card = is_on_card(place) if isinstance(place, Tensor) else is_card(place)
    if to_card and not isinstance(place, Tensor):
        require_first_card(place)
        if "device" in keywords:
            keywords = keywords | {"device": CPU}
        else:
            rest[0] = CPU
    result = function(tensor, *rest, **keywords)
    storage = storage_of(tensor)
    if storage is not None and to_card != is_on_card(tensor) and storage_of(result) is storage:
        result = result.clone(memory_format=keywords.get("memory_format", torch.preserve_format))
    pass_on_unwritten([storage], result)
    if not to_card and result.grad_fn and is_on_card(tensor):
        result.register_hook(lambda gradient: setattr(backward_pass, "is_on_card", True))
    return moved(result, to_card)


def to_card(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    device = keywords.get("device", arguments[1] if arguments[1:] else None)
    layout = {"memory_format": keywords["memory_format"]} if "memory_format" in keywords else {}
    return to(Tensor.to, (arguments[0], CARD if device is None else device), layout)


def register_hook(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    tensor, hook = *arguments, *keywords.values()

    def on_card(gradient: Any) -> Any:
        with torch._C.DisableTorchFunction():
            put_on_card((gradient,))
        return hook(gradient)

    return function(tensor, on_card if is_on_card(tensor) else hook)


def set_item(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    function(*arguments)
    pass_on_unwritten(list(storages_in(arguments[2:])), arguments[0])


def answer(on_card: Any) -> Handler:
    return lambda function, arguments, keywords: on_card if is_on_card(arguments[0]) else function(*arguments)


def left_unwritten(card: Card, tensor: Tensor) -> Tensor:
    """The same, with the filler in it, unless torch has been asked to put its own NaNs there."""
    has_nans = torch.are_deterministic_algorithms_enabled() and torch.utils.deterministic.fill_uninitialized_memory
    if has_nans or not card.gpu().emulator.checks_unwritten:
        return tensor
    storage = tensor.untyped_storage()
    size = storage.nbytes()
    if size > LARGEST_FILLED:
        pages = _native.UnwrittenPages(size)
        memory = (ctypes.c_char * size).from_address(pages.address)
        memory.pages = pages
        own = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        vars(own).update(vars(storage))
        with torch.no_grad():
            tensor.set_(own, 0, tensor.shape, tensor.stride())
    elif size:
        _native.fill_unwritten(storage.data_ptr(), size)
    start_unwritten(tensor.untyped_storage())
    return tensor


def getter(name: str) -> Any:
    return getattr(Tensor, name).__get__


EMPTY = [
    torch.empty,
    torch.empty_like,
    torch.empty_strided,
    torch.empty_permuted,
    Tensor.new_empty,
    Tensor.new_empty_strided,
]
# They are called often, and give no tensor, or only views.
PLAIN_METHODS = """data_ptr untyped_storage size stride dim numel item element_size is_contiguous numpy tolist __len__
    __bool__ __float__ __int__ __index__ __iter__ unbind view t transpose permute squeeze unsqueeze expand detach"""
PLAIN = [getattr(Tensor, name) for name in PLAIN_METHODS.split()]
PLAIN += map(getter, ["dtype", "shape", "ndim", "requires_grad", "grad_fn", "is_leaf", "layout"])
HANDLERS: dict[Any, Handler] = dict.fromkeys(PLAIN, plain) | {
    getter("device"): answer(CARD),
    getter("is_cuda"): answer(True),
    getter("is_cpu"): answer(False),
    Tensor.get_device: answer(0),
    Tensor.to: to,
    Tensor.type_as: to,
    Tensor.cuda: to_card,
    Tensor.cpu: lambda function, arguments, keywords: to(Tensor.to, (arguments[0], CPU), keywords),
    Tensor.pin_memory: lambda function, arguments, keywords: arguments[0].clone(),
    Tensor.record_stream: lambda function, arguments, keywords: None,
    torch.as_tensor: converted,
    torch.asarray: converted,
    Tensor.register_hook: register_hook,
    Tensor.__setitem__: set_item,
    torch._C._nn._parse_to: plain,
    torch.device: plain,
}


def while_tracing(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`torch.compile` traces this, and its graph has only CPU tensors."""
    if function is Tensor.cuda:
        return arguments[0]
    if "device" in keywords and is_card(keywords["device"]):
        keywords = {**keywords, "device": "cpu"}
    if function is Tensor.to and len(arguments) > 1 and is_card(arguments[1]):
        arguments = (arguments[0], "cpu", *arguments[2:])
    return function(*arguments, **keywords)


class CardMode(TorchFunctionMode):
    def __init__(self, card: Card, more_handlers: dict[Any, Handler]) -> None:
        self.card = card
        self.handlers = HANDLERS | more_handlers | dict.fromkeys(EMPTY, self.empty)

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return while_tracing(function, arguments, keywords or {})
        return self.handlers.get(function, generic)(function, arguments, keywords or {})

    def empty(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        tensor = generic(function, arguments, keywords)
        is_new = storage_of(tensor) is not None and keywords.get("out") is None
        return left_unwritten(self.card, tensor) if is_new else tensor
