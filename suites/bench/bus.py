"""Time `wavetrap bus` on a large VCD file against `wellen` loading the same file's bus signals.

The file holds nothing but a busy AXI4 port and a stream. That is the worst case: any other signal costs both the same.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.paths import ROOT
from suites.lib.processes import timed

BURSTS_IN_A_BLOCK = 200

Cycle = dict[str, int]


def signals(width: int) -> dict[str, int]:
    address = {"valid": 1, "ready": 1, "id": 4, "addr": 32, "len": 8, "size": 3, "burst": 2}
    channels = {
        "aw": address,
        "ar": address,
        "w": {"valid": 1, "ready": 1, "data": width, "strb": width // 8, "last": 1},
        "b": {"valid": 1, "ready": 1, "id": 4, "resp": 2},
        "r": {"valid": 1, "ready": 1, "id": 4, "data": width, "resp": 2, "last": 1},
        "t": {"valid": 1, "ready": 1, "data": width, "keep": width // 8, "last": 1},
    }
    return {channel + field: bits for channel, fields in channels.items() for field, bits in fields.items()}


def transfer(channel: str, **payload: int) -> Iterator[Cycle]:
    """One transfer, which is stalled now and then. The channel is at rest unless the next cycle says otherwise."""
    values = {channel + field: value for field, value in payload.items()} | {f"{channel}valid": 1}
    while random.random() < 0.25:
        yield values | {f"{channel}ready": 0}
    yield values | {f"{channel}ready": 1}


def bursts(kind: str, width: int) -> Iterator[Cycle]:
    lanes = width // 8
    for _ in range(BURSTS_IN_A_BLOCK):
        tag = random.randrange(16)
        if kind != "t":
            address = random.randrange(1 << 20) << 12
            yield from transfer(f"a{kind}", id=tag, addr=address, len=7, size=lanes.bit_length() - 1, burst=1)
        rest = {"w": {"strb": (1 << lanes) - 1}, "r": {"id": tag}, "t": {"keep": (1 << lanes) - 1}}[kind]
        for beat in range(8):
            yield from transfer(kind, data=random.getrandbits(width), last=int(beat == 7), **rest)
        if kind == "w":
            yield from transfer("b", id=tag)


def write_trace(path: Path, size: int, width: int) -> int:
    """Repeats one block of traffic up to `size` bytes, and gives the number of blocks."""
    widths = signals(width)
    codes = {name: chr(ord("%") + index) for index, name in enumerate(widths)}

    def change(name: str, value: int) -> str:
        return f"{value}{codes[name]}\n" if widths[name] == 1 else f"b{value:b} {codes[name]}\n"

    streams = [list(bursts(kind, width)) for kind in "wrt"]
    idle = {name: 0 for name in widths if name.endswith("valid")}
    block: list[str] = []
    state: Cycle = {}
    for index in range(max(map(len, streams)) + 1):
        values = idle | {
            name: value for stream in streams if index < len(stream) for name, value in stream[index].items()
        }
        block.append("".join(change(name, value) for name, value in values.items() if state.get(name) != value))
        state |= values
    with path.open("w") as file:
        file.write("$timescale 1ns $end\n$scope module top $end\n$var wire 1 ! clk $end\n")
        file.writelines(f"$var wire {bits} {codes[name]} axi_{name} $end\n" for name, bits in widths.items())
        file.write("$upscope $end\n$enddefinitions $end\n#0\n0!\n" + "".join(change(name, 0) for name in widths))
        blocks = 0
        while file.tell() < size:
            cycles = enumerate(block, blocks * len(block))
            file.write("".join(f"#{10 * n + 5}\n1!\n{changes}#{10 * n + 10}\n0!\n" for n, changes in cycles))
            blocks += 1
    return blocks


def main(parser: Parser) -> int:
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument(
        "--width", type=int, default=32, choices=[8, 32, 64, 128, 256, 512], help="of the data, in bits"
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse()
    packages = ["--package", "wavetrap", "--package", "wavetrap-bus", "--bin", "wavetrap", "--example", "wellen_load"]
    subprocess.run(["cargo", "build", "--quiet", "--release", *packages], cwd=ROOT, check=True)
    release = ROOT / "target/release"
    random.seed(1)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "bus.vcd"
        blocks = write_trace(trace, options.megabytes * 10**6, options.width)
        peer = []
        ours = []
        for _ in range(options.runs):
            peer.append(timed([release / "examples/wellen_load", trace, "axi_", "clk"], subprocess.PIPE))
            ours.append(timed([release / "wavetrap", "bus", "--format=json", trace], subprocess.PIPE))
    ports = json.loads(ours[0].output)["ports"]
    if [port["write_bytes"] for port in ports] != [blocks * BURSTS_IN_A_BLOCK * options.width] * 2:
        sys.exit("the report does not count the bytes that were written")
    print(
        f"{options.megabytes} MB, {ports[0]['cycles']} cycles, {peer[0].output.strip()}; medians of {options.runs} runs"
    )
    for label, peer_seconds, our_seconds in (
        ("wall", statistics.median(run.wall for run in peer), statistics.median(run.wall for run in ours)),
        ("CPU", statistics.median(run.cpu for run in peer), statistics.median(run.cpu for run in ours)),
    ):
        ratio = our_seconds / peer_seconds
        print(f"{label:5} wellen {peer_seconds:.2f} s, wavetrap {our_seconds:.2f} s, ratio {ratio:.2f}")
    return 0
