"""Picks small cases from the binary files in which rocBLAS, hipBLASLt and rocSPARSE keep their tests' arguments.

Such a file starts with a signature, which is one record between two marks. Records of that size follow.
The offsets of the fields are those of ROCm 7.2.
"""

import functools
import mmap
import random
import re
import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

QUICK_CATEGORIES = ("quick", "pre_checkin", "smoke")
# These test arguments, logs or threads, or try every kernel of the library in turn.
UNWANTED_FUNCTIONS = re.compile("bad_arg|multiheaded|logging|algo_method|get_all|get_solutions")
TEXT_SIZE = 64


@dataclass(frozen=True)
class DataFile:
    path: str
    opening_mark: bytes
    closing_mark: bytes
    # Where the three texts of a record start: its function, its name and its category.
    texts_offset: int
    is_small: Callable[[bytes], bool]
    # hipBLASLt has few functions, so its cases are told apart by their names.
    groups_by_name: bool = False


def are_moderate(*sizes: int) -> bool:
    return min(sizes) > 4 and max(sizes) <= 300


def is_small_for_rocblas(record: bytes) -> bool:
    strides = struct.unpack_from("<6q", record, 288)
    m, n, k, _, _, *leading_dimensions, x_step, y_step, batches = struct.unpack_from("<12q", record, 344)
    is_compact = max(abs(x_step), abs(y_step)) < 9 and max(leading_dimensions) < 700 and max(strides) < 1e6
    return are_moderate(m, n, k) and is_compact and 0 < batches < 6


def is_small_for_hipblaslt(record: bytes) -> bool:
    sizes = [struct.unpack_from("<q", record, offset)[0] for offset in (1552, 1808, 2064)]
    (batches,) = struct.unpack_from("<i", record, 3600)
    return are_moderate(*sizes) and batches < 6


def is_small_for_rocsparse(record: bytes) -> bool:
    m, n, k, _, *block_sizes = struct.unpack_from("<9i", record, 0)
    # Debian does not ship the matrices that some cases read from files.
    reads_a_file = record[437] not in b"\0*"
    used_sizes = [size for size in (n, k) if size != -1]
    return m > 30 and are_moderate(m, *used_sizes) and max(block_sizes) < 20 and not reads_a_file


ROCBLAS = DataFile(
    "/usr/share/librocblas5-tests/data/rocblas_gtest.data", b"rocBLAS\0", b"ROCblas\0", 0, is_small_for_rocblas
)
HIPBLASLT = DataFile(
    "/usr/share/hipblaslt/1.1.0/test/hipblaslt_gtest.data",
    b"hipBLASLt\0",
    b"HIPblaslT\0",
    0,
    is_small_for_hipblaslt,
    groups_by_name=True,
)
ROCSPARSE = DataFile(
    "/usr/share/librocsparse1-tests/data/rocsparse_test.data",
    b"rocSPARSE\0",
    b"ROCsparse\0",
    565,
    is_small_for_rocsparse,
)


@dataclass(frozen=True)
class Cases:
    signature: bytes
    by_group: dict[str, list[bytes]]

    def sample(self, count: Callable[[str], int], generator: random.Random) -> bytes:
        """A data file with `count(group)` cases of each group."""
        samples = [generator.sample(cases, min(count(group), len(cases))) for group, cases in self.by_group.items()]
        return self.signature + b"".join(record for sample in samples for record in sample)


def text_at(record: bytes, offset: int) -> str:
    return record[offset : offset + TEXT_SIZE].partition(b"\0")[0].decode()


@functools.lru_cache(maxsize=1)
def small_cases(layout: DataFile, path: Path) -> Cases:
    by_group = defaultdict(list)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        record_size = data.find(layout.closing_mark) - len(layout.opening_mark)
        start = len(layout.opening_mark) + record_size + len(layout.closing_mark)
        if record_size <= 0 or (len(data) - start) % record_size:
            raise SystemExit(f"{path} does not have the layout of ROCm 7.2")
        for offset in range(start, len(data), record_size):
            record = data[offset : offset + record_size]
            if not layout.is_small(record):
                continue
            function, name, category = (text_at(record, layout.texts_offset + TEXT_SIZE * i) for i in range(3))
            group = name if layout.groups_by_name else function
            if category in QUICK_CATEGORIES and not UNWANTED_FUNCTIONS.search(f"{function} {group}"):
                by_group[group].append(record)
        return Cases(data[:start], dict(by_group))
