"""The C expressions of the `folding` suite, chosen so that LLVM selects its rarer instructions for them."""

import itertools
from dataclasses import dataclass, replace

# Each type's element, as numpy names it, and how many it has.
TYPES = {f"{name}{bits}": (f"{name}{bits // 8}", 1) for name in "iu" for bits in (16, 32, 64)}
TYPES |= {"f16": ("f2", 1), "f32": ("f4", 1), "f64": ("f8", 1)}
TYPES |= {"i16x2": ("i2", 2), "u16x2": ("u2", 2), "f16x2": ("f2", 2), "f32x2": ("f4", 2)}
FLOATS = ["f16", "f32", "f64"]
SUPPORT = """
typedef short i16; typedef int i32; typedef long i64;
typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;
typedef _Float16 f16; typedef float f32; typedef double f64;
#define VECTOR(type, count) typedef type type##x##count __attribute__((ext_vector_type(count)));
VECTOR(i16, 2) VECTOR(u16, 2) VECTOR(f16, 2) VECTOR(f32, 2) VECTOR(u32, 16) VECTOR(u64, 16)
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define abs __builtin_elementwise_abs
#define fma __builtin_elementwise_fma
#define floor __builtin_elementwise_floor
// The same value, in a register of this kind: v, s or a.
#ifdef FOLDING
#define IN(kind, x) (x)
#else
#define IN(kind, x) ({ __auto_type held = x; __asm volatile("" : "+" #kind(held)); held; })
#endif
#define sqrt __builtin_elementwise_sqrt
"""
# Groups of expressions are compiled with these flags.
FLAGS = {
    "ieee": ["-ffp-contract=off"],
    "flushing": ["-ffp-contract=off", "-fdenormal-fp-math=preserve-sign"],
    "fast": ["-ffast-math", "-fdenormal-fp-math=preserve-sign"],
}


@dataclass(frozen=True)
class Expression:
    text: str
    result: str
    # The types of a, b and c.
    arguments: tuple[str, ...]
    group: str = "ieee"
    # If not 0, the arguments lie between 1/8 and 4, and a result may be off by this many units in its last place.
    ulps: int = 0
    # A pattern that must be found in "TARGET SELECTOR UNIT", since LLVM cannot compile all of them everywhere.
    only: str = ""
    declaration: str = ""


def of(types: str, *texts: str, group: str = "ieee", ulps: int = 0, only: str = "") -> list[Expression]:
    """`types` are the result's and the arguments', or one for all of them."""
    result, *arguments = types.split()
    return [Expression(text, result, tuple(arguments or [result] * 3), group, ulps, only) for text in texts]


def intrinsic(name: str, types: str, values: str = "", ulps: int = 0, only: str = "") -> Expression:
    result, *arguments = types.split()
    function = name.replace(".", "_")
    declaration = f'{result} {function}({", ".join(arguments)}) __asm("llvm.{name}");'
    text = f"{function}({values or ', '.join('abc'[: len(arguments)])})"
    return Expression(text, result, tuple(arguments), "ieee", ulps, only, declaration)


def intrinsics() -> list[Expression]:
    found = [intrinsic(f"amdgcn.cube{part}", "f32 f32 f32 f32") for part in ("id", "ma", "sc", "tc")]
    for kind in FLOATS:
        exponent = "i16" if kind == "f16" else "i32"
        found += [intrinsic(f"amdgcn.{name}.{kind}", f"{kind} {kind}") for name in ("fract", "frexp.mant")]
        found += [intrinsic(f"amdgcn.frexp.exp.{exponent}.{kind}", f"{exponent} {kind}")]
        found += [intrinsic(f"ldexp.{kind}.i32", f"{kind} {kind} i32", "a, b % 40")]
        found += [intrinsic(f"amdgcn.rcp.{kind}", f"{kind} {kind}", ulps=1)]
        found += [
            intrinsic(f"{name}.{kind}", f"{kind} {kind} {kind}") for name in ("minimum", "maximumnum", "copysign")
        ]
        # The comparison that is never true. Its opposite folds to EXEC, which is no constant.
        found += [intrinsic(f"amdgcn.fcmp.i64.{kind}", f"u64 {kind} {kind} i32", "a, b, 0", only="gfx9.*raw-global")]
        found += [intrinsic(f"fpto{name[0]}i.sat.i32.{kind}", f"{name[1]}32 {kind}") for name in ("si", "uu")]
    for kind in FLOATS[:2]:
        found += [intrinsic(f"amdgcn.{name}.{kind}", f"{kind} {kind}", ulps=1) for name in ("sin", "cos")]
        found += [intrinsic(f"{name}.{kind}", f"{kind} {kind}", ulps=2) for name in ("log2", "exp2")]
        # Adding zero drops a zero's sign. Cards rank -0 below +0 here, and LLVM 22's folding does not.
        median = intrinsic(f"amdgcn.fmed3.{kind}", f"{kind} {kind} {kind} {kind}", only="^(?!gfx8)")
        found += [replace(median, text=f"{median.text} + 0")]
    for kind, name in itertools.product(["32", "64"], ["wqm", "quadmask"]):
        found += [intrinsic(f"amdgcn.s.{name}.i{kind}", f"u{kind} u{kind}", "a & a >> 7", only="scalar")]
    return [
        *found,
        intrinsic("amdgcn.s.bitreplicate", "u64 u32", only="scalar"),
        intrinsic("amdgcn.fmul.legacy", "f32 f32 f32"),
        intrinsic("amdgcn.fma.legacy", "f32 f32 f32 f32", only="gfx1(?!01|0-1)"),
        intrinsic("amdgcn.cvt.pkrtz", "f16x2 f32 f32"),
        intrinsic("amdgcn.cvt.off.f32.i4", "f32 i32"),
        intrinsic("amdgcn.perm", "u32 u32 u32 u32", "a, b, c & 0x0f0f0f0f"),
        intrinsic("amdgcn.ubfe.i32", "u32 u32 u32 u32", "a, b & 31, c & 31"),
        intrinsic("amdgcn.ubfe.i64", "u64 u64 u32 u32", "a, b & 63, c & 63", only="global scalar"),
        intrinsic("amdgcn.sbfe.i64", "i64 i64 u32 u32", "a, b & 63, c & 63", only="global scalar"),
        intrinsic("amdgcn.sbfe.i32", "i32 i32 u32 u32", "a, b & 31, c & 31"),
        intrinsic("amdgcn.trig.preop.f64", "f64 f64 u32", "__builtin_isfinite(a) ? a : 1e200, b & 7"),
    ]


def dot(kind: str, bits: int) -> str:
    def term(name: str, first: int) -> str:
        return f"(({kind})((u32){name} << {32 - bits - first}) >> {32 - bits})"

    return " + ".join(["c", *(f"{term('a', first)} * {term('b', first)}" for first in range(0, 32, bits))])


def integers() -> list[Expression]:
    found = []
    for sign in "iu":
        found += of(f"{sign}32", dot(f"{sign}32", 8), dot(f"{sign}32", 4), "max(a, b) - min(a, b) + c")
        found += of(
            f"{sign}32 {sign}16x2 {sign}16x2 {sign}32",
            "(u32)a.x * b.x + ((u32)a.y * b.y + c)".replace("u32", f"{sign}32"),
        )
        found += of(f"{sign}32 {sign}16 {sign}16 {sign}32", f"({sign}32)a * b + c")
        found += of(
            f"{sign}16", f"min(max(a, ({sign}16)12), ({sign}16)17)", "a * b + c", "~a", "a - b", "b >> (a & 15)"
        )
        found += of(f"{sign}16x2", f"({sign}16x2){{a.y, b.y}}", f"({sign}16x2){{a.x, b.y}}", "a * b.yx + c")
        found += of(f"{sign}16x2", *(f"a + ({sign}16x2){{{pair}}}" for pair in ("1, 1", "1, 0", "0, -1", "0, 0x3f80")))
        found += of(f"{sign}16 f16", f"a > {-3e4 if sign == 'i' else 0.0}f16 && a < 3e4f16 ? ({sign}16)a : ({sign}16)0")
        found += of(f"f32 {sign}64", "a") + of(f"f16 {sign}16", "a")
        for relation, other in itertools.product(["<=", ">="], ["b", "1234"]):
            found += of(f"{sign}32", f"a {relation} {other} ? c : 7", f"(a {relation} {other}) * c")
    for bits in (32, 64):
        kind = f"u{bits}"
        count = f"(b & {bits - 1})"
        found += of(kind, f"((({kind})1 << {count}) - 1) << (c & {bits - 1})", f"(({kind})1 << {count}) - 1")
        found += of(kind, f"{bits} - __builtin_popcountg(a)", "a & ~(1ul << 20)", "a + 1234", "a >> 9 & 0x7fffffffff")
        found += of(kind, f"a >> {bits - 5} & 1 ? b : c", f"a & 1ul << {bits - 3} ? 3 : c", f"a >> {count} & 1 ? 3 : c")
        found += of(kind, "(a & 4) == 0 ? b : c", "(a & 4) == 4 ? b : c")
        vector = f"{kind}x16 v = {{{', '.join(f'a * {2 * index + 1}' for index in range(16))}}};"
        # For pairs of SGPRs, LLVM 22's global selector forgets to double the index.
        only = "dag|vector" * (bits == 64)
        found += of(kind, *(f"({{ {vector} v[b & 15] = c; v[b >> 4 & 15]{x}; }})" for x in ("", " + v[3]")), only=only)
        found += of(kind, "~a & ~b", f"(a & 1ul << {bits - 9}) == 0")
    found += of("u16", "IN(v, a) - b") + of("u64", "a & 1ul << 40 ? b : c", "a & 1ul << 41 ? 5 : c")
    found += of("u32", "({ u32 x = IN(a, a), y = IN(a, x); IN(a, x) * 3 + y; })", only="gfx9(0a|4.|50)")
    found += of("i32", "(a >> 16) * (b >> 16) + ((i16)a * (i16)b + c)")
    found += of("u32", "(a >> 16) * (b >> 16) + ((a & 65535) * (b & 65535) + c)")
    found += of("i16 i64", "min(max(a, -32768l), 32767l)")
    found += of("u16x2 u32 u32", "(u16x2){min(a, 65535u), min(b, 65535u)}")
    found += of("i16x2 i32 i32", "(i16x2){min(max(a, -32768), 32767), min(max(b, -32768), 32767)}")
    return found + of("u32", "({ for (u32 n = c & 3, t; n--;) t = a, a = b, b = t; a * 3 + b; })")


def floats() -> list[Expression]:
    found = []
    for kind in FLOATS:
        forms = ["a + b", "a * b", "a - b", f"a - ({kind})1.25", f"({kind})0.5 - a", f"a * ({kind})0.15915494309189532"]
        found += of(kind, *forms, "fma(a, b, c)", "-abs(a) * b", "a / b", "sqrt(abs(a))")
        found += of(kind, f"min(max(a + b, ({kind})0), ({kind})1) + ({kind})0", f"fma(a, b, ({kind})1.375)")
        found += of(kind, *forms, "a * b + c", f"a * b + ({kind})1.375", f"a * ({kind})1.375 + c", group="flushing")
        found += of(kind, "IN(v, a) - b")
        found += of(kind, "-a * b - c", f"({{ {kind} x = IN(v, c); x * (a * ({kind})1.375 + x); }})", group="flushing")
        found += of(kind, "1 / sqrt(a)", "sqrt(a)", "(a + b) * 2", "(a * b) / 2", group="fast", ulps=4)
        found += of(f"i32 {kind}", *(f"__builtin_isfpclass(a, {classes})" for classes in (0x93, 0x16C, 0x2A6)))
        found += [each for other in FLOATS if other != kind for each in of(f"{kind} {other}", "a")]
    for kind in ("f16x2", "f32x2"):
        pairs = ("2, 2", "2, 0", "0, 2", "-4, 4", "1.25, 3")
        found += of(kind, *(f"fma(a, ({kind}){{{pair}}}, c)" for pair in pairs), "a.yx * -b", f"({kind}){{a.y, b.x}}")
    found += of("f32x2", "({ a = IN(v, a), b = IN(v, b); IN(v, ((f32x2){a.y, b.x})); })")
    found += of("f16x2 f16x2 f32 f32", "(f16x2){a.x, fma((f32)a.y, b, c)}", "(f16x2){fma((f32)a.y, b, c), a.y}")
    found += of("f32 f16x2 f16x2 f32", "fma((f32)a.x, (f32)b.x, fma((f32)a.y, (f32)b.y, c))", group="fast", ulps=2)
    return found + of("i32 f32", "floor(a)", "floor(a + 0.5f)", group="fast", ulps=1)


EXPRESSIONS = intrinsics() + integers() + floats()
