"""Kernels as lines of assembly, and what `wavetrap lint` says about them."""

import json
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from suites.lib.builds import for_gpu
from suites.lib.processes import Failure, output_of

Listing = Sequence[str]
FINDING_KINDS = ("hazard", "missing-wait")
EXIT_FINDINGS = 3


def functions_of(assembly: str) -> dict[str, list[str]]:
    """The instructions and labels of each function in a compiler's output."""
    functions = {}
    for name, text in re.findall(r"^([\w.$-]+|\".*\"):\s+; @.*\n((?:.*\n)*?)\.Lfunc_end", assembly, re.MULTILINE):
        lines = [line.partition(";")[0].strip() for line in text.partition("\t.section")[0].splitlines()]
        functions[name] = [line for line in lines if line and (not line.startswith(".") or line.endswith(":"))]
    return functions


def with_one_state_less(listing: Listing, position: int) -> list[str]:
    """Shortens the `s_nop` at a position, or removes whatever else is there."""
    mnemonic, _, operand = listing[position].partition(" ")
    shorter = [f"s_nop {int(operand) - 1}"] if mnemonic == "s_nop" and operand != "0" else []
    return [*listing[:position], *shorter, *listing[position + 1 :]]


def as_kernel(number: int, listing: Listing, target: str, is_wave32: bool) -> str:
    code = re.sub(r"\.L(\w+)", rf".L{number}_\1", "\n".join(listing))
    fields = [".amdhsa_next_free_vgpr 256", ".amdhsa_next_free_sgpr 80"]
    fields += [".amdhsa_accum_offset 256"] * target.startswith(("gfx90a", "gfx94", "gfx95"))
    fields += [f".amdhsa_wavefront_size32 {int(is_wave32)}"] * target.startswith("gfx1")
    name = f"k{number}"
    function = [".text", f".globl {name}", ".p2align 8", f".type {name},@function", f"{name}:", code, "s_endpgm"]
    descriptor = [".rodata", ".p2align 6", f".amdhsa_kernel {name}", *fields, ".end_amdhsa_kernel\n"]
    return "\n".join([*function, f".size {name}, .-{name}", *descriptor])


def assembler(target: str, is_wave32: bool) -> list[str]:
    return [*for_gpu(target), *["-mwavefrontsize64"] * (not is_wave32), "-w", "-c", "-x", "assembler", "-", "-o"]


def lint_listings(
    command: Sequence[str], listings: Mapping[str, Listing], target: str, is_wave32: bool
) -> dict[str, list[str]]:
    """By the name of each listing that lacks a wait or a wait state: the messages of the findings that stand for it."""
    names = list(listings)
    text = '.ident "clang"\n' + "".join(
        as_kernel(number, listings[name], target, is_wave32) for number, name in enumerate(names)
    )
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch) / "kernels.o"
        output_of([*assembler(target, is_wave32), code], text)
        run = subprocess.run([*command, "--report", "-", code], capture_output=True, text=True, check=False)
    if run.returncode not in (0, EXIT_FINDINGS):
        raise Failure(run.stderr)
    messages = defaultdict(list)
    for finding in json.loads(run.stdout)["findings"]:
        if finding["kind"] in FINDING_KINDS:
            for kernel in (finding["kernel"], *finding.get("other_kernels", [])):
                messages[names[int(kernel[1:])]].append(f"{finding['kind']}: {finding['message']}")
    return messages
