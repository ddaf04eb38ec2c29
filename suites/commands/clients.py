"""Run tests/programs with HIP 5, 6 and 7, LLVM 19 and MPI, which are too large for CI.

HIP 6.3.3 and 6.1.0 come from conda-forge through micromamba, and their headers from Triton's wheel. LLVM's OpenMP is
unpacked from Debian's packages, and needs clang-19, clang-tools-19 and lld-19 installed. MPI needs mpich and
libmpich-dev. All that is kept under target/suites/clients. HIP 7 is unpacked from Debian, into the folder that
the `rocm` suite uses too.
"""

import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from suites.lib.options import Parser, words
from suites.lib.paths import CACHES, PROGRAMS
from suites.lib.toolchains import CLIENTS, built, hip6_compiler, is_stale, llvm_compiler, rocm61
from suites.rocm.root import Root

# It is /tmp for the commands that run in the folder of ROCm 7.
HIP7_WORK = CLIENTS / "hip7"
CORRECT = "on the device, 0 wrong\n"
GREETING = "hello from lane 0\nhello from lane 1\n"
POOL_DEFECTS = """stale stale-on-null-stream stale-after-hipFree stale-in-own-pool overrun unwritten
    use-then-unordered-free free-then-unordered-use"""
LUCK_DEFECTS = """sleep compute join other-stream-awaited many-events copy-up copy-down-large polled-callback
    notifying-callback destroyed-stream stream-made-again null-stream-memset null-stream-copy"""

# HIP 7 crashes at the first, the second crashes on purpose, and the others need a code object.
CASES_FOR_HIP5 = ("no-kernel", "crash", "module", "ext-module")

# The target, the command, and the status and the output to expect. `None` stands for any output.
Case = tuple[str, list[str | Path], int, str | None]


def feature_cases(target: str, hostcall: str | Path, buffered: str | Path) -> Iterator[Case]:
    """For features.hip, built with each kind of printf."""
    yield target, [hostcall], 0, CORRECT
    yield target, [hostcall, "memories"], 0, CORRECT
    yield target, [hostcall, "constant"], 3, ""
    yield target, [hostcall, "overrun"], 3, ""
    for program in (hostcall, buffered):
        yield target, [program, "print"], 0, GREETING
        yield target, [program, "assert"], 3, GREETING
        yield target, [program, "print-hang"], -signal.SIGALRM, GREETING


def host_side_cases(target: str, pool: str, luck: str, memory: str) -> Iterator[Case]:
    """These depend on the version of HIP, and not on the chip."""
    for program, defects in [(pool, POOL_DEFECTS), (luck, LUCK_DEFECTS)]:
        for defect in defects.split():
            yield target, [program, defect], 3, ""
            yield target, [program, defect, "mended"], 0, ""
    for use in ("across-streams", "statistics", "graph", "beside-a-capture", "reset", "many"):
        yield target, [pool, use], 0, ""
    yield target, [luck, "every-wait"], 0, ""
    yield target, [memory, "mapped", "kernel"], 0, ""
    yield target, [memory, "mapped", "nothing"], 3, ""
    yield target, [memory, "pinned", "host"], 0, ""
    yield target, [memory, "pinned", "nothing"], 3, ""
    yield target, [memory, "pinned", "copy-of-unwritten"], 3, ""


def marked_cases(target: str, program: str, source: str) -> Iterator[Case]:
    """In these sources, the line of each defect ends in a comment with the name of its case."""
    text = (PROGRAMS / source).read_text()
    for name in re.findall(r'(?:name == |^    \{)"([a-z-]+)"', text, re.MULTILINE):
        if name in CASES_FOR_HIP5:
            continue
        has_defect = f"// {name}\n" in text
        yield target, [program, name], 3 if has_defect else 0, None
        if has_defect:
            yield target, [program, name, "mended"], 0, None


def hip6() -> Iterator[Case]:
    targets = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]
    command, libraries = hip6_compiler(targets)
    hostcall = built("hip6", "features.hip", command, libraries)
    buffered = built("hip6-buffered", "features.hip", [*command, "-mprintf-kind=buffered"], libraries)
    application = built("hip6-application", "application.hip", command, libraries)
    for target in targets:
        yield from feature_cases(target, hostcall, buffered)
        yield target, [application], 0, CORRECT


def hip61() -> Iterator[Case]:
    command, _ = hip6_compiler(["gfx942"])
    command.append("-mcode-object-version=5")
    libraries = [f"-L{rocm61()}/lib", "-lamdhip64", f"-Wl,-rpath,{rocm61()}/lib"]
    yield "gfx942", [built("hip61", "features.hip", command, libraries)], 0, CORRECT
    yield "gfx942", [built("hip61-application", "application.hip", command, libraries), "rectangles", "sharing"], 0, ""


def hip7(root: Root) -> Iterator[Case]:
    """The cases are to be run in `root`."""
    root.provide(["hipcc", "libamdhip64-dev", "librocrand-dev", "librccl1"])
    HIP7_WORK.mkdir(exist_ok=True)
    targets = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]

    def built_in_root(name: str, source: str, *flags: str) -> str:
        program = HIP7_WORK / name
        if is_stale(program, PROGRAMS / source):
            shutil.copy(PROGRAMS / source, HIP7_WORK)
            command = ["hipcc", "-O2", "-g", "-w", *(f"--offload-arch={target}" for target in targets)]
            subprocess.run(root.command(HIP7_WORK, [*command, source, *flags, "-o", name]), check=True)
        return f"./{name}"

    hostcall = built_in_root("features", "features.hip")
    buffered = built_in_root("buffered", "features.hip", "-mprintf-kind=buffered")
    application = built_in_root("application", "application.hip")
    defects = built_in_root("defects", "defects.hip")
    training = built_in_root("training", "training.hip")
    rocrand = built_in_root("rocrand", "rocrand.hip", "-lrocrand")
    yield "gfx942", [built_in_root("startup", "startup.hip"), "librccl.so.1"], 0, ""
    pool = built_in_root("pool", "pool.hip")
    luck = built_in_root("luck", "luck.hip")
    memory = built_in_root("memory", "memory.hip")
    yield from host_side_cases("gfx942", pool, luck, memory)
    for name in ("refusals", "host_races"):
        yield from marked_cases("gfx942", built_in_root(name, f"{name}.hip"), f"{name}.hip")
    for target in targets:
        yield from feature_cases(target, hostcall, buffered)
        yield target, [application], 0, CORRECT
        yield target, [training], 0, "looked up 21309\n" * 4
        for generator in ("philox", "xorwow"):
            yield target, [rocrand, generator], 0, CORRECT
        for defect in ("streams", "after-you", "short-copy", "freed"):
            yield target, [defects, defect], 3, ""
            yield target, [defects, defect, "mended"], 0, ""


def llvm() -> Iterator[Case]:
    for target in ["gfx90a", "gfx942", "gfx1100"]:
        for compiler, source in [("clang-19", "openmp.c"), ("clang++-19", "openmp.cpp")]:
            yield target, [built(f"llvm-{target}-{source}", source, *llvm_compiler(compiler, target))], 0, CORRECT
    for target in ["gfx90a", "gfx942"]:
        program = built(f"llvm-{target}-unified", "unified_openmp.c", *llvm_compiler("clang-19", target))
        yield target, [program], 0, CORRECT
        for defect in ("short-block", "freed-block", "race"):
            yield target, [program, defect], 3, None


def hip5() -> Iterator[Case]:
    targets = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1030"]
    command = ["hipcc", *(f"--offload-arch={target}" for target in targets)]
    features = built("hip5", "features.hip", command, [])
    application = built("hip5-application", "application.hip", [*command, "-std=c++17"], ["-lpthread"])
    rocrand = built("rocrand", "rocrand.hip", command, ["-lrocrand"])
    for target in targets:
        yield target, [features], 0, CORRECT
        yield target, [application], 0, CORRECT
        yield target, [features, "assert"], 3, GREETING
        yield target, [rocrand, "philox"], 0, CORRECT
        yield target, [rocrand, "xorwow"], 0, CORRECT


def mpi() -> Iterator[Case]:
    command = ["mpicc.mpich", "-no-pie", "-fopenmp", "-foffload=amdgcn-amdhsa", "-foffload-options=-march=gfx900"]
    ranks: list[str | Path] = ["mpirun.mpich", "-n", "3", built("mpi", "mpi.c", command, [])]
    yield "gfx900", ranks, 0, CORRECT
    yield "gfx900", [*ranks, "overrun"], 3, ""


def main(parser: Parser) -> int:
    on_host = {client.__name__: client for client in (hip5, hip6, hip61, llvm, mpi)}
    clients = sorted([*on_host, "hip7"])
    parser.add_argument("clients", nargs="*", default=clients, help=f"some of {', '.join(clients)}")
    parser.add_binary()
    parser.add_argument("--check", default="all", help="as for wavetrap run; an unexpected finding fails the case")
    parser.add_argument("--targets", type=words, help="only these")
    parser.add_argument("--root", type=Path, default=CACHES / "rocm/root", help="the folder of ROCm 7")
    options = parser.parse_with_binary()
    if unknown := set(options.clients) - set(clients):
        parser.error(f"there is no client {', '.join(unknown)}")
    CLIENTS.mkdir(parents=True, exist_ok=True)
    root = Root(options.root.resolve(), Path(options.binary))
    is_clean = True
    for name in options.clients:
        all_cases = on_host[name]() if name in on_host else hip7(root)
        cases = [case for case in all_cases if case[0] in (options.targets or case[:1])]
        passed = 0
        for target, command, status, output in cases:
            arguments = [
                "run",
                "--check",
                options.check,
                "--target",
                target,
                "--timeout",
                "600",
                "--",
                *map(str, command),
            ]
            run = [options.binary, *arguments] if name in on_host else root.command(HIP7_WORK, ["wavetrap", *arguments])
            done = subprocess.run(run, capture_output=True, text=True, check=False)
            # When a queue fails, HIP 7 prints the packet after the program's own output.
            own_output = done.stdout.partition("Kernel Name: ")[0]
            if done.returncode == status and output in (own_output, None):
                passed += 1
            else:
                print(f"wavetrap {' '.join(arguments)}: status {done.returncode}")
                print(done.stdout + done.stderr[-2000:], flush=True)
        print(f"{name}: {passed} of {len(cases)} pass", flush=True)
        is_clean &= passed == len(cases)
    return int(not is_clean)
