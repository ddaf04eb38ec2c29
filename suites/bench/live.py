"""Point wavetrap and umr at the same simulated cards, compare what they read, and time both.

UMR is umr's executable, which must be able to find its register database. This needs root and FUSE: umr's paths are
fixed, so each run gets a private mount namespace in which the simulated tree covers /sys.
"""

import re
import statistics
import subprocess
import sys

from suites.lib.options import Parser
from suites.lib.paths import RELEASE_BINARY, ROOT, SAMPLES

CEZANNE = SAMPLES / "dumps/umr-block-bits-gfx9-cezanne-42waves.txt"
RUNS = 5
# The waves to simulate and umr's arguments for them. umr scans nothing older than gfx8, and one XCC at a time.
CARDS = [
    (str(CEZANNE), "-wa gfx"),
    ("gfx8:200", "-wa gfx"),
    ("gfx90a:200", "-wa comp_1.0.0"),
    ("gfx942:200", "-vmp 3 -wa comp_0.1.0.0"),
    ("gfx10.1:200", "-wa gfx_0.0.0"),
    ("gfx10.3:200", "-wa gfx_0.0.0"),
    ("gfx11:200", "-wa gfx_0.0.0"),
    ("gfx12:200", "-wa gfx_0.0.0"),
]
TIMED = 'mount --bind "$SIMCARD_SYS" /sys && TIMEFORMAT="seconds %R" && time "$@"'

Values = dict[tuple[str, str], str]


def values_in(listing: str) -> Values:
    """Every register, lane, shader and code word of a block listing, by wave and name."""
    values: Values = {}
    wave = ""
    lanes = 64
    first_vgpr = 0
    next_vgpr = 0
    for line in listing.splitlines():
        if heading := re.match(r"(?:xcc\d+\.)?(se\d+\.\S+)", line):
            wave = heading[1]
            lanes = 64
            first_vgpr = 0
        elif row := re.match(r">(\S+)\[(\d+)\.\.\d+\] = \{(.*)\}", line):
            # From gfx10, umr shows the TTMPs a second time as s108 to s123.
            name, first = ("TTMP", int(row[2]) - 108) if int(row[2]) >= 108 else (row[1], int(row[2]))
            values |= {(wave, f"{name}{first + i}"): word.strip() for i, word in enumerate(row[3].split(","))}
        elif line.startswith("AGPRS:"):
            # umr numbers these on from the VGPRs.
            first_vgpr = next_vgpr
        elif line.startswith("VGPRS:"):
            # Lanes 32 to 63 of a wave of 32 are padding. All simulated RDNA waves have every lane active.
            lanes = 32 if ".wgp" in wave and " t32" not in line else 64
        elif row := re.match(r"\s+\[\s*(\d+)\] = \{(.*)\}", line):
            number = first_vgpr + int(row[1])
            next_vgpr = number + 1
            values |= {(wave, f"v{number}[{lane}]"): word for lane, word in enumerate(row[2].split()[:lanes])}
        elif code := re.search(r"pgm\[\d+@(\w+) \+ (\w+) *\] = (\w+)", line):
            values[wave, f"code at {int(code[1], 16) + int(code[2], 16):#x}"] = code[3]
        elif shader := re.search(r"found shader at: (\S+)", line):
            values[wave, "shader"] = shader[1]
        else:
            values |= {(wave, name): word for name, word in re.findall(r"(ixSQ_WAVE_\w+): (\w{8})", line)}
    return values


def scan(waves: str, command: list[str]) -> tuple[Values, float, int]:
    """What the command read, its seconds, and its calls into the driver."""
    simulated = [str(ROOT / "target/release/simcard"), waves, "unshare", "--mount", "bash", "-c", TIMED, "-"]
    done = subprocess.run([*simulated, *command], capture_output=True, text=True, check=False)
    facts = re.search(r"seconds (\S+)\nsimcard: (\d+) calls; left 0 waves halted and 0 holds", done.stderr)
    if done.returncode != 0 or not facts:
        sys.exit(f"{' '.join(command)} failed on {waves}:\n{done.stderr}")
    return values_in(done.stdout), float(facts[1]), int(facts[2])


def compare(umr: str, waves: str, arguments: str) -> bool:
    words = f"-i 1 -O halt_waves,disasm_anyways -go 0 {arguments} -go 1".split()
    commands = [[umr, *words], [str(RELEASE_BINARY), "umr", *words]]
    runs = [[scan(waves, command) for command in commands] for _ in range(RUNS)]
    (theirs, _, their_calls), (ours, _, our_calls) = runs[0]
    their_time, our_time = (statistics.median(run[tool][1] for run in runs) for tool in (0, 1))
    # The two show different amounts of code round the PC.
    due = [key for key in theirs if key in ours or not key[1].startswith("code")]
    # Before gfx10, umr asks amdgpu_gprwave for the TTMPs at an offset. That reads no bytes, and umr prints zeros.
    due = [key for key in due if ".wgp" in key[0] or not key[1].startswith("TTMP")]
    wrong = [key for key in due if ours.get(key) != theirs[key]]
    their_waves, our_waves = ({wave for wave, _ in values} for values in (theirs, ours))
    print(
        f"| {'Cezanne' if waves == str(CEZANNE) else waves.split(':')[0]} | {len(their_waves)} | {len(due)} "
        f"| {len(wrong)} | {their_time:.3f} s, {their_calls} | {our_time:.3f} s, {our_calls} "
        f"| {our_time / their_time:.2f} |"
    )
    for key in wrong[:5]:
        print(f"  {' '.join(key)}: umr {theirs[key]}, wavetrap {ours.get(key)}", file=sys.stderr)
    return bool(due) and not wrong and their_waves == our_waves


def main(parser: Parser) -> int:
    parser.add_argument("umr", metavar="UMR")
    umr = parser.parse().umr
    subprocess.run(["cargo", "build", "--release", "-p", "wavetrap", "-p", "wavetrap-simcard"], cwd=ROOT, check=True)
    if not CEZANNE.exists():
        print(f"skipped the recorded waves: {CEZANNE} is absent", file=sys.stderr)
    print("| Card | Waves | Values compared | Different | umr: time, calls | wavetrap: time, calls | Ratio |")
    print("|---|---|---|---|---|---|---|")
    agreed = [compare(umr, *card) for card in CARDS[0 if CEZANNE.exists() else 1 :]]
    return 0 if all(agreed) else 1
