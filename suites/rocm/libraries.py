"""The libraries, their test programs, and which tests are small enough for an emulator."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from suites.rocm import data_files
from suites.rocm.frameworks import BackendOps, Test, ThrustTest
from suites.rocm.sampling import Program

TESTS = "/usr/libexec/rocm"
TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201")
EVERY_CASE = 10_000


@dataclass(frozen=True)
class Library:
    name: str
    packages: Sequence[str]
    programs: Sequence[Program]
    targets: Sequence[str] = TARGETS
    # With many programs, each runs on only one of the targets.
    takes_turns: bool = False

    def runs(self, seed: int) -> list[tuple[Program, str]]:
        if self.takes_turns:
            numbered = enumerate(self.programs, start=seed)
            return [(program, self.targets[turn % len(self.targets)]) for turn, program in numbered]
        return [(program, target) for program in self.programs for target in self.targets]


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?<![\w.])-?\d+(?![\w.])", text)]


def suite_of(test: Test) -> str:
    return test.name.partition(".")[0]


def without(pattern: str) -> Callable[[Test], bool]:
    return lambda test: not re.search(pattern, test.name)


def is_small_lapack(test: Test) -> bool:
    """The first number is the matrix's size. Negative numbers ask for a bad argument."""
    numbers = numbers_in(test.parameters)
    # Debian does not ship the matrices that the sparse solvers' tests read from files.
    is_quick = test.name.startswith("checkin_lapack/") and not re.search("_FORTRAN|/CSR", test.name)
    return is_quick and bool(numbers) and numbers[0] >= 10 and min(numbers) >= 0 and max(numbers) <= 70


def is_small_hipblas(test: Test) -> bool:
    """The names give sizes as in `_M_92`, and negative ones as in `_M_n1`."""
    sizes = re.findall(r"_(?:M|N|K|batch_count)_(n?\d+)", test.name)
    are_valid = bool(sizes) and all(size.isdigit() and 0 < int(size) <= 200 for size in sizes)
    return are_valid and "bad_arg" not in test.name


def is_small_hipsparse(test: Test) -> bool:
    """Debian does not ship the matrices that some tests read from files."""
    if re.search(r"bad_arg|_bin|nightly|\.bin", test.name + test.parameters):
        return False
    if test.parameters.startswith("{"):
        sizes = [int(size) for size in re.findall(r"\b[MNK]: (-?\d+)", test.parameters) if size != "-1"]
        is_generated = 'filename: "*"' in test.parameters
        return is_generated and bool(sizes) and min(sizes) > 1 and max(sizes) <= 900
    numbers = numbers_in(re.sub(r"\d+-byte object <.*?>", "", test.parameters))
    return len(numbers) > 1 and min(numbers[:2]) > 0 and min(numbers) >= 0 and max(numbers) <= 900


def is_small_primitive(test: Test) -> bool:
    """Leaves out the tests with gigabytes of input, with elements of a kilobyte, or with graphs."""
    return not re.search("[Ll]arge|Over4G|[Gg]raph", test.name) and "huge" not in test.parameters


def is_small_rocrand(test: Test) -> bool:
    """Generator 407 is MT19937, which takes billions of instructions to start."""
    return not re.search("neg_|_host_|[Ll]arge|_range", test.name) and not re.search(r"\b407\b", test.parameters)


def is_small_hiprand(test: Test) -> bool:
    """Here MT19937 is generator 404."""
    return not re.search("host|neg", test.name) and not re.search(r"\b404\b|mt19937", test.parameters)


def is_small_fft(test: Test) -> bool:
    shape = re.search(r"accuracy_test\.vs_fftw/.*_len_([\d_]+)_[a-z].*_batch_(\d+)", test.name)
    if not shape or "multi" in test.name:
        return False
    return 8 <= math.prod(map(int, shape[1].split("_"))) * int(shape[2]) <= 20_000


def is_small_miopen(test: Test) -> bool:
    """Most of MIOpen's tests do not show their sizes. These operations have only small ones."""
    operations = "binaryTensorOps|unaryTensorOps|TernaryTensor|Op4d|Dropout|Lrn|PReLU|UnitTestActivation|VecAdd"
    convolutions = "UnitTestConvSolver(DirectNaive|Gemm|OclDirect|FFT)"
    return bool(re.match(f"Smoke/GPU_({operations}|{convolutions})", test.name))


def is_small_wmma_product(test: Test) -> bool:
    """Successive tests go through seven sizes, of which the first three are small."""
    return int(test.name.rpartition("/")[2]) % 7 < 3


def is_wanted_hipblaslt(test: Test) -> bool:
    """Leaves out the tests that try every kernel in turn, and those of bad arguments."""
    return bool(re.search("matmul_test|ExtOp", test.name)) and not re.search("APIAlgoI|APIFindAll|Failure", test.name)


def is_small_ggml(test: Test) -> bool:
    sizes = [abs(number) for number in numbers_in(test.parameters) if number]
    return math.prod(sizes) <= 200_000 and " " not in test.name


def ggml_family(test: Test) -> str:
    """Each type of weight has kernels of its own for matrix products."""
    return test.family + test.parameters.partition(",")[0] if test.family == "MUL_MAT" else test.family


def rocprim_program(name: str, count: int) -> Program:
    # Each test would otherwise repeat itself with several seeds.
    return Program(
        f"{TESTS}/librocprim-tests/test_{name}", count, is_small_primitive, environment=["ROCPRIM_TEST_RUNS=1"]
    )


ROCPRIM_PROGRAMS = """
    block_adjacent_difference block_discontinuity block_exchange block_histogram block_load_store block_reduce
    block_run_length_decode block_scan block_shuffle block_radix_rank
    warp_exchange warp_load warp_reduce warp_scan warp_sort warp_store intrinsics thread_algos
"""
ROCPRIM_DEVICE_PROGRAMS = """
    adjacent_difference binary_search find_first_of histogram merge nth_element partition reduce_by_key
    run_length_encode search segmented_reduce select transform
"""
HIPCUB_PROGRAMS = """
    block_adjacent_difference block_discontinuity block_exchange block_histogram block_load_store block_merge_sort
    block_reduce block_run_length_decode block_scan grid thread thread_sort util_ptx
    warp_exchange warp_load warp_merge_sort warp_reduce warp_scan warp_store device_spmv
"""
ROCTHRUST_PROGRAMS = """
    adjacent_difference binary_search_vector complex_transform copy fill for_each gather merge merge_by_key mismatch
    pair_reduce pair_scan pair_sort partition random reduce_by_key remove replace reverse scatter set_difference
    set_intersection set_symmetric_difference set_union_by_key sort stable_sort_by_key transform tuple_scan
    unique unique_by_key zip_iterator_reduce_by_key scan_by_key.inclusive
"""
ROCRAND_PROGRAMS = """
    generate generate_normal generate_log_normal generate_uniform generate_poisson kernel_lfsr113 kernel_mrg
    kernel_mtgp32 kernel_philox4x32_10 kernel_sobol32 kernel_sobol64 kernel_threefry2x64_20
    kernel_threefry4x32_20 kernel_xorwow
"""

LIBRARIES = [
    Library(
        "rocblas",
        ["librocblas5-tests"],
        [
            Program(
                f"{TESTS}/librocblas5-tests/rocblas-test",
                EVERY_CASE,
                without("bad_arg|auxiliary"),
                data_file=data_files.ROCBLAS,
                # Tensile has many kernels behind few functions.
                cases_of=lambda function: 12 if function.startswith("gemm") else 2,
            )
        ],
    ),
    Library(
        "hipblaslt",
        ["libhipblaslt1-tests"],
        [
            Program(
                f"{TESTS}/libhipblaslt1-tests/hipblaslt-test",
                120,
                is_wanted_hipblaslt,
                data_file=data_files.HIPBLASLT,
            )
        ],
        # Debian builds hipBLASLt and ggml for fewer targets.
        targets=("gfx90a", "gfx1100", "gfx1201"),
    ),
    Library(
        "rocsolver",
        ["librocsolver0-tests"],
        [Program(f"{TESTS}/librocsolver0-tests/rocsolver-test", 240, is_small_lapack, suite_of)],
    ),
    Library(
        "rocsparse",
        ["librocsparse1-tests"],
        [
            Program(
                f"{TESTS}/librocsparse1-tests/rocsparse-test",
                EVERY_CASE,
                lambda test: test.name.startswith(("quick/", "pre_checkin/")),
                data_file=data_files.ROCSPARSE,
                cases_of=lambda function: 2,
            )
        ],
    ),
    Library(
        "rocfft",
        ["librocfft0-tests"],
        [
            Program(
                f"{TESTS}/librocfft0-tests/rocfft-test",
                6,
                is_small_fft,
                suite_of,
                arguments=["--seed", "1", "--test_prob", "0.02", "--emulation_prob", "0"],
                environment=["ROCFFT_RTC_CACHE_PATH=/root/.cache/rocfft.db"],
            )
        ],
    ),
    Library(
        "rocrand",
        ["librocrand1-tests"],
        [
            Program(f"{TESTS}/librocrand1-tests/test_rocrand_{name}", 4, is_small_rocrand)
            for name in ROCRAND_PROGRAMS.split()
        ],
        takes_turns=True,
    ),
    Library(
        "rocprim",
        ["librocprim-tests"],
        [rocprim_program(name, 12) for name in ROCPRIM_PROGRAMS.split()]
        + [rocprim_program(f"device_{name}", 2) for name in ROCPRIM_DEVICE_PROGRAMS.split()],
        takes_turns=True,
    ),
    Library(
        "hipcub",
        ["libhipcub-tests"],
        [
            Program(f"{TESTS}/libhipcub-tests/test_hipcub_{name}", 8, is_small_primitive)
            for name in HIPCUB_PROGRAMS.split()
        ],
        takes_turns=True,
    ),
    Library(
        "rocthrust",
        ["librocthrust-tests"],
        [
            Program(
                f"{TESTS}/librocthrust-tests/test_thrust_{name}",
                5,
                without("Host|Dispatch|Big|Large|Magnitude"),
                framework=ThrustTest(),
            )
            for name in ROCTHRUST_PROGRAMS.split()
        ],
        takes_turns=True,
    ),
    Library(
        "rocwmma",
        ["librocwmma-tests-validate"],
        [
            Program(f"{TESTS}/librocwmma-tests/gemm_PGR0_LB0_MP0_SB_NC-validate", 100, is_small_wmma_product),
            Program(f"{TESTS}/librocwmma-tests/gemm_PGR0_LB0_MP0_MB_NC-validate", 60, is_small_wmma_product),
            Program(
                f"{TESTS}/librocwmma-tests/dlrm_dot_test-validate", 3, lambda test: "(32, 32, 64)" in test.parameters
            ),
        ],
    ),
    Library(
        "miopen",
        ["libmiopen1-tests"],
        [
            Program(
                f"{TESTS}/libmiopen1-tests/miopen_gtest",
                12,
                is_small_miopen,
                suite_of,
                # Debian's build picks convolutions in assembly whose source it lacks.
                environment=["MIOPEN_DEBUG_GCN_ASM_KERNELS=0"],
            )
        ],
    ),
    Library(
        "hipblas",
        ["libhipblas3-tests"],
        [Program(f"{TESTS}/libhipblas3-tests/hipblas-test", 200, is_small_hipblas, suite_of)],
    ),
    Library(
        "hipsparse",
        ["libhipsparse4-tests"],
        [Program(f"{TESTS}/libhipsparse4-tests/hipsparse-test", 80, is_small_hipsparse, suite_of)],
    ),
    Library(
        "hipsolver",
        ["libhipsolver1-tests", "libhipsolver1-tests-data"],
        [
            Program(
                f"{TESTS}/libhipsolver1-tests/hipsolver-test",
                40,
                is_small_lapack,
                suite_of,
                environment=["HIPSOLVER_TEST_DATA=/usr/share/libhipsolver1-tests/data"],
            )
        ],
    ),
    Library(
        "hipfft",
        ["libhipfft0-tests"],
        [
            Program(
                f"{TESTS}/libhipfft0-tests/hipfft-test",
                2,
                is_small_fft,
                suite_of,
                arguments=["--seed", "1", "--test_prob", "0.02"],
                environment=["ROCFFT_RTC_CACHE_PATH=/root/.cache/rocfft.db"],
            )
        ],
    ),
    Library(
        "hiprand",
        ["libhiprand1-tests"],
        [
            Program(f"{TESTS}/libhiprand1-tests/test_hiprand_{name}", 6, is_small_hiprand)
            for name in ("api", "kernel", "cpp_wrapper")
        ],
        takes_turns=True,
    ),
    Library(
        "ggml",
        ["llama.cpp-tests", "libggml0-backend-hip"],
        [Program("/usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops", 250, is_small_ggml, ggml_family, BackendOps())],
        targets=("gfx90a", "gfx1100"),
    ),
]
