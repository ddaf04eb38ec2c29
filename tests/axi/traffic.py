"""cocotb test benches. Each writes what it sent and received to counts.json, under the report's names."""

import itertools
import json
import os
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Combine
from cocotbext import axi

OPERATIONS = int(os.environ["OPERATIONS"])
FIELDS = ("write_bytes", "write_transactions", "read_bytes", "read_transactions", "outstanding")


async def start(dut):
    cocotb.start_soon(Clock(dut.clk, 10, "ns").start())
    for level in (0, 1, 0):
        dut.rst.value = level
        await ClockCycles(dut.clk, 3)


def pause_at_random(*ends):
    for end in ends:
        chance = random.uniform(0, 0.6)
        end.set_pause_generator(random.random() < limit for limit in itertools.repeat(chance))


def channels(*models):
    for model in models:
        yield from (model.write_if.aw_channel, model.write_if.w_channel, model.write_if.b_channel)
        yield from (model.read_if.ar_channel, model.read_if.r_channel)


def count_calls(owner, method, counts, field):
    """Counts the bursts that a master cuts its operations into."""
    original = getattr(owner, method)

    async def counted(*args):
        counts[field] += 1
        return await original(*args)

    setattr(owner, method, counted)


async def drive_memory(master, counts, max_size):
    """Mixes reads and writes of every size and alignment. `max_size` is None for AXI4-Lite."""
    count_calls(master.write_if.aw_channel, "send", counts, "write_transactions")
    count_calls(master.read_if.ar_channel, "send", counts, "read_transactions")
    events = []
    for _ in range(OPERATIONS):
        size = 2 if max_size is None else random.randint(0, max_size)
        beat = 1 << size
        options = {} if max_size is None else {"size": size}
        address = random.randrange(0xE00, 0x1200)
        length = random.randint(1, beat * random.choice((2, 20)))
        if size == max_size and random.random() < 0.4:
            options["burst"] = random.choice((axi.AxiBurstType.FIXED, axi.AxiBurstType.WRAP))
            address, length = 0x2000 + beat * random.randrange(8), beat * random.choice((2, 4, 8, 16))
        events.append(master.init_write(address, random.randbytes(length), **options))
        counts["write_bytes"] += length
        # A read has no strobes, so the bus shows only whole beats at its end, and in AXI4-Lite at its start too.
        address -= address % beat if max_size is None else 0
        length += -(address + length) % beat
        events.append(master.init_read(address, length, **options))
        counts["read_bytes"] += length
    await Combine(*(event.wait() for event in events))


async def drive_stream(source, sink, counts):
    for _ in range(OPERATIONS):
        await source.send(axi.AxiStreamFrame(random.randbytes(random.randint(1, 200)), tid=random.randrange(16)))
    for _ in range(OPERATIONS):
        counts["write_bytes"] += len((await sink.recv()).tdata)
        counts["write_transactions"] += 1


@cocotb.test()
async def sound(dut):
    def model(kind, bus, prefix, **options):
        return kind(bus.from_prefix(dut, prefix), dut.clk, dut.rst, **options)

    master = model(axi.AxiMaster, axi.AxiBus, "axi")
    ram = model(axi.AxiRam, axi.AxiBus, "axi", size=1 << 16)
    lite_master = model(axi.AxiLiteMaster, axi.AxiLiteBus, "lite")
    lite_ram = model(axi.AxiLiteRam, axi.AxiLiteBus, "lite", size=1 << 16)
    source = model(axi.AxiStreamSource, axi.AxiStreamBus, "axis")
    sink = model(axi.AxiStreamSink, axi.AxiStreamBus, "axis")
    pause_at_random(*channels(master, ram, lite_master, lite_ram), source, sink)
    await start(dut)
    counts = {port: dict.fromkeys(FIELDS, 0) for port in ("axi", "lite", "axis")}
    drivers = (
        drive_memory(master, counts["axi"], master.write_if.max_burst_size),
        drive_memory(lite_master, counts["lite"], None),
        drive_stream(source, sink, counts["axis"]),
    )
    await Combine(*map(cocotb.start_soon, drivers))
    Path("counts.json").write_text(json.dumps(counts))


@cocotb.test()
async def lossy(dut):
    """Eight requests of one kind, with READY low six cycles in seven if STALL is set."""
    master = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "lite"), dut.clk, dut.rst)
    if os.environ["STALL"]:
        for channel in (master.write_if.b_channel, master.read_if.r_channel):
            channel.set_pause_generator(itertools.cycle([True] * 6 + [False]))
    await start(dut)
    access = os.environ["ACCESS"]
    events = [master.init_write(4 * n, b"data") if access == "write" else master.init_read(4 * n, 4) for n in range(8)]
    await ClockCycles(dut.clk, 200)
    answered = sum(event.is_set() for event in events)
    counts = {f"{access}_transactions": answered, "outstanding": len(events) - answered}
    Path("counts.json").write_text(json.dumps({"lite": counts}))
