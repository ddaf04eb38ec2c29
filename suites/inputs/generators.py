"""Seeded random C programs, small enough that thousands can be compiled eight times.

Each defines `work_item`, which turns one 64-bit input into a checksum. Other names end with the seed, so that many
programs fit one file.
"""

import itertools
import random
import re
import tempfile

from suites.lib.processes import output_of

CSMITH = (
    "--no-argc --no-packed-struct --no-unions --concise --max-funcs 3 --max-array-dim 2 "
    "--max-array-len-per-dim 4 --max-block-depth 3 --max-block-size 3 --max-expr-complexity 6 --max-struct-fields 4"
)
# In characters. Shorter programs have hardly a statement.
CSMITH_LENGTHS = range(2500, 9000)
PRELUDE = """
#include <stdint.h>
#ifdef __AMDGPU__
#define ENTRY(name) __attribute__((amdgpu_kernel, visibility("protected"))) void name(uint64_t *data) {\\
    work_item(data + __builtin_amdgcn_workitem_id_x()); }
#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((address_space(3)))
#define CELL (cells + __builtin_amdgcn_workitem_id_x())
__attribute__((loader_uninitialized)) static SHARED uint64_t cells[96];
#else
#define GLOBAL
#define SHARED
#define CELL cells
static uint64_t cells[1];
#define ENTRY(name) void name(uint64_t *data, int items) { while (items--) work_item(data++); }
#endif
"""
# What the programs share. The first part stands in for csmith.h, which prints.
SUPPORT = """
#include <float.h>
#include <limits.h>
#define STATIC static
#define LOG_INDEX
#define LOG_EXEC
#define UNDEFINED(value) (value)
#define FUNC_NAME(name) (safe_##name)
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#include "safe_math.h"
static uint64_t checksum;
#define transparent_crc(value, name, flag) (checksum = checksum * 1000003 + (uint64_t)(value))
#define printf(...)
#define platform_main_begin()
#define platform_main_end(...)
#define crc32_gentab()

typedef int16_t short2 __attribute__((ext_vector_type(2)));
typedef uint16_t ushort2 __attribute__((ext_vector_type(2)));
typedef _Float16 half2 __attribute__((ext_vector_type(2)));
typedef float float2 __attribute__((ext_vector_type(2)));
static int32_t limited(double x) { return x > -2e9 && x < 2e9 ? x : 7; }
static uint64_t bits(double x) { union { double d; uint64_t u; } y = {x}; return x == x ? y.u : 1; }
"""
INTEGERS = [f"{sign}int{bits}_t" for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = ["_Float16", "float", "double"]
VECTORS = {"short2": "int16_t", "ushort2": "uint16_t", "half2": "_Float16", "float2": "float"}


class Generator:
    """Nothing that it writes is undefined under -fwrapv, and no NaN's bits reach the result."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rng = random.Random(seed)
        # Few types, so that a short program reads what it has written.
        self.integers = self.rng.sample(INTEGERS, 2)
        self.floats = self.rng.sample(FLOATS, 1)
        self.kinds = self.integers + self.floats * 2
        self.variables: dict[str, str] = {}

    def variable(self, kind: str) -> str:
        name = f"{kind}_{self.rng.randrange(2) if kind in self.kinds else 0}"
        self.variables[name] = kind
        return name

    def condition(self, depth: int) -> str:
        kind = self.rng.choice(self.kinds)
        relation = self.rng.choice(["<", "<=", "==", "!=", ">", ">="])
        return f"{'!' * self.rng.randrange(2)}({self.value(kind, depth)} {relation} {self.value(kind, depth)})"

    def value(self, kind: str, depth: int) -> str:
        rng = self.rng
        if depth == 0:
            constants = [0.5, -2, 1, 3.25, 1e-3] if kind in FLOATS else [1, -1, 7, 64, 255, rng.getrandbits(31)]
            return self.variable(kind) if rng.random() < 0.85 else f"(({kind}){rng.choice(constants)})"
        forms = ["{a} + {b}", "{a} - {b}", "{a} * {b}", "-{a}", "{if} ? {a} : {b}", "{integer}"]
        if kind in FLOATS:
            forms += ["{a} / {b}", "__builtin_elementwise_abs({a})"]
            forms += [f"__builtin_elementwise_{name}({{a}})" for name in ("floor", "ceil", "trunc", "roundeven")]
            forms += [f"__builtin_elementwise_{name}({{a}}, {{b}}) + ({kind})0" for name in ("minimum", "maximum")]
            # Compilers narrow a double, or a long integer, to a half in two roundings or in one.
            forms += ["{float}", "__builtin_elementwise_fma({a}, {b}, {c})"] * (kind != "_Float16")
            forms += ["{single}"]
        else:
            bits = int(re.sub(r"\D", "", kind))
            forms += ["{a} & {b}", "{a} | ~{b}", "{a} ^ {b}", "({a} & {b}) | (~{c} & {a})", "{a} * {b} + {c}"]
            forms += [f"(u{kind.lstrip('u')}){{a}} << ({{b}} & {bits - 1})", f"{{a}} >> ({{b}} & {bits - 1})"]
            # The addition hides the dividend's sign bits. LLVM 22 takes 0xffffffff for a number of 24 bits at -O0.
            forms += [f"({kind})({{a}} + array[0]) {operator} (({{b}} & 127) + 1)" for operator in "/%"]
            forms += ["array[{a} & 7]", "limited({float})"]
            forms += [f"({kind})__builtin_elementwise_{name}({{a}}, {{b}})" for name in ("min", "max")]
            forms += [f"__builtin_elementwise_{name}_sat({{a}}, {{b}})" for name in ("add", "sub")]
            forms += ["__builtin_popcount({a})", "__builtin_clz({a} | 1)", "__builtin_ctzll({a} | 1ull << 40)"]
            forms += ["__builtin_bswap32({a})", "__builtin_bitreverse32({a})", "__builtin_rotateleft32({a}, {b})"]
            forms += ["(uint64_t)(uint32_t){a} * (uint32_t){b} >> 32"]
        kinds = {
            "integer": rng.choice(INTEGERS[:4] if kind == "_Float16" else self.integers),
            "float": rng.choice(FLOATS),
        }
        kinds["single"] = "float"

        def part(match: re.Match[str]) -> str:
            return self.condition(depth - 1) if match[1] == "if" else self.value(kinds.get(match[1], kind), depth - 1)

        text = re.sub(r"\{(\w+)\}", part, rng.choice(forms))
        return f"(({kind})({text}))"

    def access(self) -> str:
        """A load, store or atomic on the work-item's own eight bytes of global memory or of LDS."""
        rng = self.rng
        kind = self.rng.choice(INTEGERS + INTEGERS[4:])
        space, cell = rng.choice([("GLOBAL", "data"), ("SHARED", "CELL"), ("", "flat")])
        place = f"({space} {kind} *){cell} + {rng.randrange(64 // int(re.sub(r'[^0-9]', '', kind)))}"
        result = self.variable(kind)
        value = self.value(kind, 1)
        if rng.random() < 0.25:
            return rng.choice([f"{result} = *(volatile {space} {kind} *)({place});", f"*({place}) = {value};"])
        name = rng.choice(
            ["exchange_n", *(f"fetch_{name}" for name in ("add", "sub", "and", "or", "xor", "min", "max"))]
        )
        return f"{f'{result} = ' * rng.randrange(2)}__scoped_atomic_{name}({place}, {value}, 0, __MEMORY_SCOPE_WRKGRP);"

    def statements(self, depth: int) -> str:
        rng = self.rng
        lines = []
        for index in range(3 if depth == 2 else rng.randint(1, 2)):
            kind = rng.choice(self.kinds)
            choice = rng.randrange(10 if depth else 7)
            # Every program branches or loops.
            choice = rng.randrange(7, 10) if (depth, index) == (2, 1) else choice % 7 if depth == 2 else choice
            if choice < 2:
                lines.append(self.access())
            elif choice < 5:
                lines.append(f"{self.variable(kind)} = {self.value(kind, 2)};")
            elif choice == 5:
                lines.append(f"array[{self.value(self.integers[0], 0)} & 7] += {self.value(self.integers[1], 1)};")
            elif choice == 6:
                vector, kind = rng.choice(list(VECTORS.items()))
                a, b = (f"({vector}){{{self.variable(kind)}, {self.variable(kind)}}}" for _ in range(2))
                lines.append(f"{{ {vector} t = {a} {rng.choice('+-*')} ({b}).{rng.choice(['xy', 'yx', 'yy'])};")
                lines.append(f"{self.variable(kind)} = t.x; {self.variable(kind)} = t.y; }}")
            elif choice < 9:
                then = self.statements(depth - 1)
                otherwise = self.statements(0)
                lines.append(f"if ({self.condition(1)}) {{\n{then}}} else {{\n{otherwise}}}")
            else:
                lines.append(
                    f"for (int n = {self.value(self.integers[0], 0)} & 7; n--;) {{\n{self.statements(depth - 1)}"
                )
                lines.append(f"if ({self.condition(0)}) {rng.choice(['break', 'continue'])};\n{self.statements(0)}}}")
        return "\n".join(lines) + "\n"

    def program(self) -> str:
        body = self.statements(2)
        shared = f"shared_state_{self.seed}"
        lines = [f"uint64_t {shared} = {self.seed};\nstatic void work_item(uint64_t *data) {{"]
        lines.append(f"uint64_t state = {'*data' if self.seed % 4 == 1 else shared}; uint32_t array[8] = {{0}};")
        lines.append("*CELL = ~state; uint64_t *volatile flat = state & 1 ? data : (uint64_t *)CELL;")
        for name, kind in self.variables.items():
            start = f"({kind})(int16_t)(state >> 40) / 64" if kind in FLOATS else "(int64_t)state >> (state >> 20 & 63)"
            lines.append(f"state = state * 6364136223846793005 + 1; {kind} {name} = {start};")
        lines.append(body)
        results = [f"bits({name})" if kind in FLOATS else name for name, kind in self.variables.items()]
        lines += [
            f"state = __builtin_rotateleft64(state, 7) + {each};"
            for each in [*results, "array[state & 7]", "*data", "*CELL"]
        ]
        return "\n".join(lines) + "\n*data = state;\n}\n"


def csmith_program(seed: int) -> str:
    # It leaves a file in its working directory.
    with tempfile.TemporaryDirectory() as folder:
        command = ["env", "-C", folder, "csmith", *CSMITH.split(), "--seed"]
        texts = (output_of([*command, str(own)]) for own in itertools.count(seed * 100))
        text = next(text for text in texts if len(text) in CSMITH_LENGTHS)
    text = (
        text.replace('#include "csmith.h"', "")
        + "static void work_item(uint64_t *data) { main(); *data = checksum; }\n"
    )
    # Globals that are not static keep the optimiser from working out the whole result.
    text = re.sub(r"^static (?=[^(\n]*\bg_\d+)", "", text, flags=re.MULTILINE)
    return re.sub(r"\b(g_\d+|func_\d+|S\d+|main|__undefined)\b", rf"\1_{seed}", text)


def program(seed: int) -> str:
    """Even seeds are csmith's."""
    return Generator(seed).program() if seed % 2 else csmith_program(seed)
