"""A CPU build of torch as a ROCm build with one card."""

import threading

import pytest
import torch
import triton
import triton.language as tl
import wavetrap
from helpers import SCRIPTS, expect_finding
from torch.utils.checkpoint import checkpoint


@triton.jit
def add_into(total, x, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.atomic_add(total + at, tl.load(x + at))  # here


@triton.jit
def pick(x, out, index):
    tl.store(out, tl.load(x + index) + 1)  # here


def test_the_card_comes_and_goes():
    with wavetrap.install("gfx1201"):
        assert torch.cuda.is_available() and torch.version.hip and torch.cuda.device_count() == 1
        assert torch.cuda.get_device_capability() == (12, 0)
        assert torch.cuda.get_device_properties(0).warp_size == 32
    assert not torch.cuda.is_available() and torch.version.hip is None
    assert torch.ones(1).device.type == "cpu"


def test_tensors_know_where_they_are(card):
    host = torch.ones(4)
    moved = host.cuda()
    moved += 1
    assert (host.is_cuda, moved.is_cuda, (moved * 2)[1:].is_cuda, moved.cpu().is_cuda) == (False, True, True, False)
    assert host.tolist() == [1] * 4
    with torch.device("cuda"):
        assert torch.zeros(1).is_cuda
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1, device="cuda").is_cuda))
    thread.start()
    thread.join()
    assert seen == [True]
    with pytest.raises(RuntimeError, match="use 'cuda:0'"):
        torch.ones(1, device="cuda:1")


def test_what_vmap_and_wide_products_give_is_on_the_card(card):
    x = torch.full((2, 2), 300, dtype=torch.float16, device="cuda")
    assert torch.vmap(torch.sum)(x).is_cuda
    product = torch.mm(x, x, out_dtype=torch.float32)
    assert product.is_cuda and product.tolist() == [[180_000] * 2] * 2


def test_a_histogram_takes_integers_as_on_a_card(card):
    counts = torch.histc(torch.tensor([0, 2, 2], dtype=torch.int32, device="cuda"), bins=3, max=2)
    assert (counts.tolist(), counts.dtype, counts.is_cuda) == ([1, 0, 2], torch.int32, True)


def test_gradients_are_on_the_card_in_hooks_and_under_checkpoints(card):
    seen = []

    class Same(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: seen.append(gradient.is_cuda) or gradient)

    x = torch.ones(2, device="cuda", requires_grad=True)
    y = Same.apply(checkpoint(torch.sin, x, use_reentrant=False))
    x.register_hook(lambda gradient: seen.append(gradient.is_cuda))
    (y.cpu() * 2).sum().backward()
    assert seen == [True, True]
    torch.testing.assert_close(x.grad, 2 * x.cos())


def test_autocast_gives_the_types_of_a_card(card):
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        y = x @ x
        types = [y.dtype, y.relu().dtype, y.softmax(0).dtype, torch.nn.LayerNorm(2).cuda()(y).dtype, (y**2).dtype]
        types += [torch.nn.RMSNorm(2).cuda()(y).dtype, torch.nn.AvgPool3d(1)(y[None, None]).dtype]
    assert types == [torch.bfloat16] * 2 + [torch.float32] * 4 + [torch.bfloat16]


def test_a_loss_in_half_precision_is_summed_as_on_a_card(card):
    logits, labels = torch.zeros(8192, 100, dtype=torch.float16, device="cuda"), torch.zeros(8192, device="cuda").long()
    loss = torch.nn.functional.cross_entropy(logits, labels)
    assert loss.is_cuda and loss == torch.tensor(100.0).log().half()


def test_saved_tensors_keep_their_place(card, tmp_path):
    torch.save([torch.ones(1), torch.ones(1, device="cuda")], tmp_path / "saved")
    for place, expected in {None: [False, True], "cuda": [True, True], "cpu": [False, False]}.items():
        assert [tensor.is_cuda for tensor in torch.load(tmp_path / "saved", map_location=place)] == expected


def test_streams_events_and_generators(card):
    stream, (start, end) = torch.cuda.Stream(), [torch.cuda.Event(enable_timing=True) for _ in range(2)]
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream() is stream
        start.record()
        draws = [torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in range(2)]
        end.record()
    assert torch.equal(*draws) and start.elapsed_time(end) > 0 and torch.cuda.current_stream() is not stream


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_optimizers_work_as_on_the_cpu(kind):
    def trained(device):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 2).to(device)
        optimizer = kind(model.parameters(), lr=0.1)
        model(torch.ones(3, 4, device=device)).square().sum().backward()
        optimizer.step()
        assert model.weight.grad.device.type == device
        return model.weight.detach().cpu()

    expected = trained("cpu")
    with wavetrap.install():
        torch.testing.assert_close(trained("cuda"), expected)


def test_an_operator_runs_the_kernel_of_its_tensors_device(card):
    @torch.library.custom_op("tests::where", mutates_args=(), device_types="cuda")
    def where(x: torch.Tensor) -> torch.Tensor:
        return torch.ones(1, device=x.device)

    where.register_kernel("cpu", lambda x: torch.zeros(1))
    results = [where(torch.ones(1, device=device)) for device in ("cpu", "cuda")]
    assert [(result.item(), result.is_cuda) for result in results] == [(0, False), (1, True)]


@pytest.mark.filterwarnings("ignore:Warning only once for all operators")
def test_a_library_replaces_torchs_own_operators_on_the_card_alone(card):
    def add(x, y, alpha=1):
        out = torch.empty(1, device=x.device)
        pick[(1,)](x, out, y)
        return out

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("add.Tensor", add, "CUDA")
        library.impl("eye", lambda size, device, **more: torch.full((size,), 7, device=device), "CUDA")
        x = torch.tensor([10.0, 20.0])
        assert (x + 1).tolist() == [11, 21] and not (x + x).is_cuda
        assert (x.cuda() + 1).tolist() == [21]
        expect_finding(pick, "out-of-bounds", lambda: x.cuda() + 2)
        assert torch.eye(1).tolist() == [[1]] and torch.eye(1, device="cuda").tolist() == [7]
    assert (x.cuda() + 1).tolist() == [11, 21]


def test_the_default_generator_has_a_seed_and_an_offset(card):
    generator = torch.cuda.default_generators[0]
    torch.manual_seed(5)
    start = generator.get_state()
    first = torch.rand(3, device="cuda")
    assert start.view(torch.int64).tolist() == [5, 0] and generator.get_offset() > 0
    generator.set_offset(400)
    assert generator.get_state().view(torch.int64).tolist() == [5, 400]
    generator.set_state(start)
    assert torch.rand(3, device="cuda").equal(first)


def test_a_kernels_cache_key_can_name_a_file(card):
    assert pick.cache_key.isalnum()


def test_reads_of_empty_are_found_unless_torch_wrote_it(card):
    x = torch.ones(256, device="cuda")
    for write in (torch.Tensor.zero_, lambda t: t.copy_(x), lambda t: torch.add(x, x, out=t), lambda t: t[:].fill_(2)):
        total = torch.empty_like(x)
        write(total)
        add_into[(1,)](total, x, 256)
    half = x.new_empty(256)
    half[:128] = 0
    pick[(1,)](half, x, 127)
    assigned = torch.zeros_like(x)
    assigned[:] = half
    copies = [half.clone(), torch.cat([half, x]), half.expand(2, 256).contiguous(), x.clone().copy_(half), assigned]
    for unwritten in (half, x.new_empty(256), torch.empty(256).cuda(), *copies):
        expect_finding(pick, "uninitialized", lambda unwritten=unwritten: pick[(1,)](unwritten, x, 128), "`x")


def test_a_large_tensor_is_not_touched(card):
    large, out = torch.empty(3 << 30, dtype=torch.int8, device="cuda"), torch.zeros(1, dtype=torch.int8, device="cuda")
    large[-4:] = 5
    pick[(1,)](large, out, large.numel() - 1)
    assert out.item() == 6
    expect_finding(pick, "out-of-bounds", lambda: pick[(1,)](large, out, large.numel()), f"`x[{3 << 30}]`")


@triton.jit
def pick_behind(table, out, index):
    x = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out, tl.load(x + index))  # here


def test_a_table_of_pointers_reaches_its_tensors_and_no_further(card):
    held = {"weights": (torch.arange(4.0, device="cuda"),)}
    table, out = torch.tensor([held["weights"][0].data_ptr()], device="cuda"), torch.zeros(1, device="cuda")
    pick_behind[(1,)](table, out, 3)
    assert out.item() == 3
    expect_finding(pick_behind, "out-of-bounds", lambda: pick_behind[(1,)](table, out, 4))


def test_a_tensor_on_another_device_is_refused(card):
    with pytest.raises(ValueError, match="`x` is on the device 'meta'; move it"):
        pick[(1,)](torch.ones(4, device="meta"), torch.ones(1, device="cuda"), 0)


def test_a_script_for_a_card_runs_unchanged(python):
    run = python("-m", "wavetrap", "--autotune", "2", SCRIPTS / "for_a_card.py")
    assert (run.returncode, run.stdout) == (0, "agrees\n"), run.stderr
    assert "2 of 3" in run.stderr


def test_compiled_kernels_are_checked_forwards_and_backwards(python):
    run = python("-m", "wavetrap", SCRIPTS / "compiled.py")
    assert (run.returncode, run.stdout) == (0, "agrees\n"), run.stderr
    assert "0 not checked, 0 findings" in run.stderr and "Warning" not in run.stderr


def test_compiled_code_takes_the_cards_path_and_its_empty_is_unwritten(python):
    run = python("-m", "wavetrap", SCRIPTS / "compiled_guard.py")
    assert run.returncode == 3 and "error[uninitialized]" in run.stderr and "Traceback" not in run.stderr, run.stderr
