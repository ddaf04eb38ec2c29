"""Check `wavetrap bus` against cocotbext-axi's traffic under Icarus Verilog.

Sound traffic with random back-pressure must raise nothing, and the counts must equal the test bench's own.
A slave that loses responses must get the blame. `scripts/test --setup` installs what this needs.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from suites.lib.options import Parser
from suites.lib.paths import ROOT

BENCHES = ROOT / "tests/axi"
PATH = f"{ROOT / 'target/venv/bin'}{os.pathsep}{os.environ['PATH']}"
WIDTHS = (32, 512, 8, 64, 128)


def run(*command: str | Path, folder: Path = ROOT, **variables: str) -> str:
    environment = {**os.environ, "PATH": PATH, **variables}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


class Simulator:
    def __init__(self, wavetrap: Path, operations: int) -> None:
        self.wavetrap = wavetrap
        self.libraries = run("cocotb-config", "--lib-dir")
        self.variables = {
            "LIBPYTHON_LOC": run("cocotb-config", "--libpython"),
            "PYTHONPATH": f"{BENCHES}{os.pathsep}{Path(self.libraries).parents[1]}",
            "MODULE": "traffic",
            "COCOTB_LOG_LEVEL": "WARNING",
            "OPERATIONS": str(operations),
        }

    def check(self, top: str, width: int, form: str, **variables: str) -> tuple[int, Any, Any]:
        """Gives wavetrap's exit status and report, after comparing its counts with the bench's, and those counts."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            parameters = [f"-Pbench.WIDTH={width}"] if top == "bench" else []
            run("iverilog", "-g2012", "-s", top, *parameters, "-o", "design", BENCHES / "bench.v", folder=folder)
            vvp = ("vvp", "-M", self.libraries, "-m", "libcocotbvpi_icarus", "design", f"-{form}")
            log = run(*vvp, folder=folder, TOPLEVEL=top, **self.variables, **variables)
            if not (folder / "counts.json").exists():
                sys.exit(f"the test bench failed:\n{log}")
            counts = json.loads((folder / "counts.json").read_text())
            result = subprocess.run(
                [self.wavetrap, "bus", "--format=json", *folder.glob("dump.*")], capture_output=True
            )
        expect(result.stdout != b"", result.stderr.decode())
        report = json.loads(result.stdout)
        ports = {port["name"].removeprefix(f"{top}."): port for port in report["ports"]}
        expect(ports.keys() == counts.keys(), f"found the ports {list(ports)}")
        for name, expected in counts.items():
            found = {field: ports[name][field] for field in expected}
            expect(found == expected, f"{name}: counted {found}, the bench {expected}")
            expect(not ports[name]["violations"], f"{name}: {ports[name]['violations']}")
        return result.returncode, report, counts


def expect(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def check_sound_traffic(simulator: Simulator, seeds: int) -> None:
    transactions = data = 0
    for seed in range(seeds):
        width = WIDTHS[seed % len(WIDTHS)]
        form = ("vcd", "fst")[seed % 2]
        print(f"seed {seed}: {width} bits, {form}", flush=True)
        status, report, counts = simulator.check("bench", width, form, TESTCASE="sound", RANDOM_SEED=str(seed))
        expect((status, report["verdict"]["kind"]) == (0, "clean"), str(report["verdict"]))
        transactions += sum(port["write_transactions"] + port["read_transactions"] for port in counts.values())
        data += sum(port["write_bytes"] + port["read_bytes"] for port in counts.values())
    print(f"{seeds} runs raised nothing; {transactions} transactions and {data} bytes equal the bench's counts")


def check_lossy_slave(simulator: Simulator) -> None:
    for access, stall, signal in (("write", "1", "BVALID"), ("read", "1", "RVALID"), ("write", "", None)):
        status, report, _ = simulator.check("lossy", 32, "vcd", TESTCASE="lossy", ACCESS=access, STALL=stall)
        verdict = report["verdict"]
        owed = [wait["signal"] for wait in report["ports"][0]["waits"]]
        expected = (3, "hang", "slave", [signal]) if signal else (0, "clean", None, [])
        expect((status, verdict["kind"], verdict["side"], owed) == expected, str(verdict))
        print(f"lossy slave, {access}s, {'stalled' if stall else 'always ready'}: {verdict['message']}")


def main(parser: Parser) -> int:
    parser.add_argument("--binary", "--wavetrap", type=Path, help="the executable (default: build it)")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--operations", type=int, default=60, help="reads, writes and packets on each port")
    options = parser.parse()
    if not options.binary:
        run("cargo", "build", "--package", "wavetrap")
    simulator = Simulator((options.binary or ROOT / "target/debug/wavetrap").resolve(), options.operations)
    check_sound_traffic(simulator, options.seeds)
    check_lossy_slave(simulator)
    return 0
