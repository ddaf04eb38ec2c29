"""C programs that list what random ones rarely reach: each comparison, and each access in each address space.

LLVM picks the instructions, and the host runs the same C. They use the prelude of generators.py.
"""

import itertools
import re

INTEGERS = ["int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"]
FLOATS = ["_Float16", "float", "double"]
START = """
typedef uint32_t words2 __attribute__((ext_vector_type(2)));
typedef uint32_t words3 __attribute__((ext_vector_type(3)));
typedef uint32_t words4 __attribute__((ext_vector_type(4)));
#ifdef __AMDGPU__
#define ITEM __builtin_amdgcn_workitem_id_x()
#define PRIVATE __attribute__((address_space(5)))
#define FLAT __attribute__((address_space(0)))
#define BUFFER __attribute__((address_space(7)))
BUFFER char *fat_pointer(void *, short, long, int) __asm("llvm.amdgcn.make.buffer.rsrc.p7.p0");
#define DESCRIBED(array) fat_pointer(array, 0, sizeof array, DESCRIPTOR_FLAGS)
#ifdef __GFX9__
#define DESCRIPTOR_FLAGS 0x27000
#else
#define DESCRIPTOR_FLAGS 0x31027000
#endif
// Keeps the compiler from knowing a value.
#define HIDE(value) __asm volatile("" : "+v"(value))
#define HIDE_SCALAR(value) __asm volatile("" : "+s"(value))
#define BARRIER() __builtin_amdgcn_s_waitcnt(0), __builtin_amdgcn_s_barrier(), __atomic_signal_fence(__ATOMIC_SEQ_CST)
__attribute__((loader_uninitialized)) static SHARED words4 lds[96 * 2];
#else
#define ITEM 0
#define PRIVATE
#define FLAT
#define BUFFER
#define DESCRIBED(array) (char *)array
#define HIDE(value)
#define HIDE_SCALAR(value)
#define BARRIER()
static words4 lds[2];
#endif
words4 memory[96 * 2];
#define MIX(value) state = (state ^ state >> 29) * 1000003 + (value)
#define NUMBER(x) ((x) == (x) ? (int64_t)((x) > 1e9 || (x) < -1e9 ? 3 : (double)(x) * 4096) : 7)
static void work_item(uint64_t *data) {
uint64_t state = *data;
"""


def program(lines: list[str]) -> str:
    return START + "\n".join(lines) + "\n*data = state;\n}\n"


def comparisons() -> str:
    """Each as a value and as a branch, on values that are often equal or NaN."""
    lines = []
    for kind in INTEGERS + FLOATS:
        tests = [f"a {relation} b" for relation in ("<", "<=", "==", "!=", ">", ">=")]
        start = f"{kind} a = (int)(state >> 30 & 3) - 2, b = (int)(state >> 40 & 3) - 2;"
        if kind in FLOATS:
            tests += ["__builtin_isunordered(a, b)", "__builtin_islessgreater(a, b)", "__builtin_isfpclass(a, 0x10a)"]
            tests += [f"!({test})" for test in tests]
            start += 'a = a == 1 ? __builtin_nanf("") : a;'
        for test in tests:
            hidden = f"{start} HIDE(a); HIDE(b);"
            lines += [f"{{ {hidden} MIX({test}); }}", f"{{ {hidden} if ({test}) {{ HIDE(state); MIX(1); }} MIX(2); }}"]
    return program(lines)


def accesses(space: str, base: str) -> str:
    """Each work-item has 32 bytes of its own."""
    lines = ["words4 own[3]; words4 *flat = memory + 2 * ITEM; HIDE(flat); int index = 0; HIDE(index);"]

    def at(kind: str, offset: int = 0) -> str:
        return f"(({space} {kind} *)({base}) + {offset})"

    def step(text: str) -> None:
        words = [at("volatile uint64_t", index) for index in range(4)]
        before = "".join(f"*{word} = state * {3 + 2 * index} & 0x43f743f7c3f7c3f7;" for index, word in enumerate(words))
        fence = "__atomic_signal_fence(__ATOMIC_SEQ_CST);"
        lines.append(f"{{ {before} {fence} {text} {fence} MIX(*{words[0]}); MIX(*{words[1]} + *{words[3]}); }}")

    for kind in ["int8_t", "uint8_t", *INTEGERS]:
        step(f"int64_t x = *{at(kind, 1)}; HIDE(x); MIX(x); *{at(kind, 3)} = state;")
        step(f"MIX(*{at(kind)} - *{at(kind, 2)}); *{at(kind, 3)} = (uint32_t)state >> 16; *{at(kind, 1)} = state;")
    for kind in ["int8_t", "int16_t"]:
        step(f"int x = *{at(kind, 1)}; HIDE(x); MIX(x);")
    for kind, half in itertools.product(["int8_t", "uint8_t", "int16_t"], "xy"):
        step(f"short2 x = state; HIDE(x); x.{half} = *{at(kind, 1)}; HIDE(x); MIX(__builtin_bit_cast(int, x));")
    for kind in ["words2", "words3", "words4"]:
        # A store of three words may or may not write a fourth.
        step(f"{kind} x = *{at(kind)}; HIDE(x); *{at(kind, 1)} = x + 1; MIX(x.y); *{at('volatile int', 7)} = 0;")
    order = "__ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP"
    for kind, keeps in itertools.product([] if space == "PRIVATE" else INTEGERS[2:] + FLOATS[1:], [False, True]):
        names = ["fetch_add", "fetch_min", "fetch_max"]
        if kind in INTEGERS:
            names += ["fetch_sub", "fetch_and", "fetch_or", "fetch_xor", "exchange_n"]
            names += ["fetch_uinc", "fetch_udec"] * (kind.startswith("u") and space != "BUFFER")
            swap = f"__scoped_atomic_compare_exchange_n({at(kind)}, &x, state, 0, __ATOMIC_RELAXED, {order});"
            step(f"{kind} x = *{at(kind)} + (state & 1); {swap} {'MIX(x);' * keeps}")
        for name in names:
            value = "state * 7" if kind in INTEGERS else "(int8_t)state"
            call = f"{kind} x = __scoped_atomic_{name}({at(kind)}, ({kind})({value}), {order});"
            step(f"[[clang::atomic(ignore_denormal_mode)]] {{ {call} {'MIX(*(uint32_t *)&x);' * keeps} }}")
    return program(lines)


def narrow_arithmetic() -> str:
    """Functions of 16-bit and packed values, and of three values."""
    lines = []
    for kind in ["int16_t", "uint16_t", "int32_t", "uint32_t", "short2", "ushort2", "half2", *FLOATS]:
        is_float = kind in [*FLOATS, "half2"]
        forms = ["a + b", "a - b", "b - 3", "3 - b", "a * b", "a * b + c", "min(a, b)", "max(a, b)"]
        forms += ["min(min(a, b), c)", "max(max(a, b), c)", "min(max(a, b), c)", "max(min(a, b), c)"]
        forms += ["max(min(a, b), min(max(a, b), c))"]
        if is_float:
            forms += ["fma(a, b, c)", "floor(a)", "ceil(a)", "trunc(a)", "roundeven(a)", "a / b", "sqrt(abs(a))"]
        else:
            forms += ["a << (b & 7)", "a >> (b & 7)", "add_sat(a, b)", "sub_sat(a, b)", "~(a ^ b)", "a ^ b ^ c"]
        element = {"short2": "int16_t", "ushort2": "uint16_t", "half2": "_Float16"}.get(kind, kind)
        values = [f"({element})((int16_t)(state >> {8 * n}) | 1){' / 256' * is_float}" for n in range(6)]
        values = [f"{{{values[n]}, {values[n + 3]}}}" if element != kind else values[n] for n in range(3)]
        for form in forms:
            form = re.sub(r"(\w+\()", rf"({kind})__builtin_elementwise_\1", form)
            parts = ["x.x", "x.y"] if element != kind else ["x"]
            mixed = "".join(f"MIX({f'NUMBER({part})' if is_float else part});" for part in parts)
            start = f"{kind} a = {values[0]}, b = {values[1]}, c = {values[2]}; HIDE(a); HIDE(b); HIDE(c);"
            lines.append(f"{{ {start} {kind} x = {form}; HIDE(x); {mixed} }}")
    return program(lines)


def idioms(is_scalar: bool) -> str:
    """Expressions that have an instruction of their own, in the scalar or in the vector unit."""
    lines = ["uint64_t x = 1; HIDE_SCALAR(x);" if is_scalar else "uint64_t x = state;"]
    hide = "HIDE_SCALAR" if is_scalar else "HIDE"
    for bits, sign in itertools.product([32, 64], ["", "u"]):
        kind = f"{sign}int{bits}_t"
        count = f"(b & {bits - 1})"
        forms = ["~a", "~(a & b)", "~(a | b)", "~(a ^ b)", "a & ~b", "a | ~b", f"a >> {count}", "a * 1234", "a + 1234"]
        forms += [f"(a << {shift}) + b" for shift in range(1, 5)]
        forms += [
            "a >> 3 & 127",
            "a << 5 >> 9",
            f"(((u{kind.lstrip('u')})1 << {count}) - 1) << (b >> 8 & 7)",
            "a & ~128",
        ]
        forms += [
            "a | 1 << 20",
            "(int8_t)a",
            "(int16_t)a",
            "__builtin_elementwise_bitreverse(a)",
            "a < b ? b - a : a - b",
        ]
        unsigned = f"(uint{bits}_t)"
        forms += [f"__builtin_{name}g({unsigned}a, -1)" for name in ("clz", "ctz")]
        forms += [f"__builtin_popcountg({unsigned}{value})" for value in ("a", "~a")]
        forms += [f"__builtin_elementwise_{name}(a, b)" for name in ("min", "max")]
        forms += ["__builtin_elementwise_abs(a - b)"] * (sign == "")
        forms += ["(int16_t)a * (int16_t)b + (int)a", "(uint16_t)a * (uint32_t)(uint16_t)b + (int)a"]
        forms += ["(uint64_t)(a & 0xffffff) * (b & 0xffffff) >> 32", "(int64_t)((int)a >> 8) * ((int)b >> 8) >> 32"]
        forms += ["a & 0xffff | b << 16", "a & 0xffff | b & 0xffff0000", "(uint32_t)a >> 16 | b & 0xffff0000"]
        forms += [f"(int)((float)((uint32_t)a >> {shift} & 255) * 1.5f)" for shift in (8, 16, 24)]
        forms += [f"{'!' * negated}(a >> {bit} & 1) ? a + 3 : b" for negated in (0, 1) for bit in (5, count)]
        for relation in ("<", "<=", "==", "!=", ">", ">="):
            forms += [f"a {relation} {other} ? a + 3 : b" for other in ("b", "1234", "40000")]
        for form in forms:
            start = f"x = x * 6364136223846793005 + 1; {kind} a = (int64_t)x >> (x >> 9 & 48), b = x >> 20;"
            lines.append(f"{{ {start} {hide}(a); {hide}(b); {kind} y = {form}; HIDE(y); MIX(y); }}")
    return program(lines)


def division() -> str:
    """Quotients of all exponents, which the division helpers must scale. Every fourth dividend is denormal or zero."""
    lines = ["uint64_t x = state; for (int n = 0; n < 2000; n++) {"]
    for kind, bits in [("float", "uint32_t"), ("double", "uint64_t")]:
        top = f"(x = x * 6364136223846793005 + 1) >> (64 - 8 * sizeof({kind}))"
        draw = f"__builtin_bit_cast({kind}, ({bits})({top} >> {{}}))"
        lines.append(f"{{ {kind} a = {draw.format('(n % 4 ? 0 : 12 + n % 20)')}, b = {draw.format(0)}, q = a / b;")
        lines.append(f"MIX(q == q ? __builtin_bit_cast({bits}, q) : 1); }}")
    return program([*lines, "}"])


def rounding() -> str:
    """Each rounding mode of f32, chosen at run time. LLVM puts the mode of f64 back as it likes."""
    lines = ["for (int mode = 0; mode < 4; mode++) for (int n = 0; n < 20; n++) { HIDE_SCALAR(mode);"]
    start = ", ".join(f"{name} = ((int32_t)(state >> {9 * n}) >> 8) * 0x1p-{9 * n}f" for n, name in enumerate("abc"))
    for form in ["a + b", "a - b", "a * b", "__builtin_elementwise_fma(a, b, c)", "whole", "(uint32_t)whole"]:
        # Hiding the operands and the result keeps the operation between the two changes of mode.
        lines.append(f"{{ float {start}; int32_t whole = state; __builtin_set_flt_rounds(mode);")
        lines.append(f"HIDE(a); HIDE(whole); float x = {form}; HIDE(x); MIX(__builtin_flt_rounds());")
        lines.append("__builtin_set_flt_rounds(1); MIX(__builtin_bit_cast(uint32_t, x)); }")
    return program([*lines, "}"])


def either(condition: str, on_gpu: str, plainly: str) -> str:
    return f"\n#if {condition}\n{on_gpu}\n#else\n{plainly}\n#endif\n"


def built_in_accesses() -> str:
    """Accesses that only a built-in function asks for. Where that is missing, as on the host, C does the same."""
    lines = ["words4 *flat = memory + 2 * ITEM; HIDE(flat);"]
    places = {"global": ("GLOBAL", "memory + 2 * ITEM"), "flat": ("FLAT", "flat"), "ds": ("SHARED", "lds + 2 * ITEM")}
    # These small whole numbers add exactly. A bf16 is the top of a float.
    start = "float2 a = {state & 63, state >> 8 & 31}, b = {state >> 16 & 15, -(int)(state >> 24 & 63)};"
    casts = {
        "v2f16": ("half2", "__builtin_convertvector({}, half2)"),
        "v2bf16": ("short2", "__builtin_convertvector(__builtin_bit_cast(words2, {}) >> 16, short2)"),
        "f64": ("double", "({}).y"),
    }
    for (name, (space, base)), (suffix, (kind, cast)) in itertools.product(places.items(), casts.items()):
        function = f"__builtin_amdgcn_{name}_atomic_fadd_{suffix}"
        a, b, total = map(cast.format, ["a", "b", "a + b"])
        for kept in ("", "x = "):
            add = either(f"__has_builtin({function})", f"{kept}{function}(p, {b});", f"{kept}*p; *p = {total};")
            lines.append(f"{{ {start} {space} {kind} *p = ({space} {kind} *)({base}); {kind} x = 0; *p = {a}; {add}")
            lines.append(f"MIX(*(uint32_t *)&x); MIX(*(volatile {space} uint64_t *)p << (64 - 8 * sizeof x)); }}")
    lines.append("memory[2 * ITEM] = (uint32_t)state;")
    for kind, name in itertools.product(["uint32_t", "uint64_t"], ["inc", "dec"]):
        intrinsic = f"llvm.amdgcn.raw.ptr.buffer.atomic.{name}.i{kind[4:6]}"
        on_gpu = f'{kind} {name}_{kind}({kind}, __amdgpu_buffer_rsrc_t, int, int, int) __asm("{intrinsic}");'
        on_gpu += f"x = {name}_{kind}(limit, __builtin_amdgcn_make_buffer_rsrc(memory, 0, sizeof memory, "
        on_gpu += "DESCRIPTOR_FLAGS), 32 * ITEM, 0, 0);"
        plainly = f"x = __scoped_atomic_fetch_u{name}(p, limit, 0, __MEMORY_SCOPE_WRKGRP);"
        lines.append(f"{{ {kind} *p = ({kind} *)(memory + 2 * ITEM), limit = state >> 9 & 3, x; *p = state & 3;")
        lines.append(f"{either('__AMDGPU__', on_gpu, plainly)} MIX(x); MIX(*(volatile {kind} *)p); }}")
    for kind, size in [("uint8_t", 1), ("uint16_t", 2), ("uint32_t", 4)]:
        # Each wave names its first slot, and each lane fills a word.
        on_gpu = f"__builtin_amdgcn_global_load_lds((GLOBAL void *)p, slots + (ITEM & ~63), {size}, 0, 0);"
        lines.append(f"{{ {kind} *p = ({kind} *)(memory + 2 * ITEM); *p = state; BARRIER();")
        lines.append(
            f"SHARED uint32_t *slots = (SHARED uint32_t *)lds; {either('__GFX9__', on_gpu, 'slots[ITEM] = *p;')}"
        )
        lines.append("BARRIER(); MIX(slots[ITEM]); }")
    lines.append(f"static const uint32_t table[] = {{{', '.join(str(3**n % 65521) for n in range(32))}}};")
    for count in (1, 2, 4, 8, 16):
        kind = f"uint32_t __attribute__((ext_vector_type({count})))" if count > 1 else "uint32_t"
        on_gpu = f'row load{count}(words4, int, int) __asm("llvm.amdgcn.s.buffer.load.{f"v{count}" * (count > 1)}i32");'
        on_gpu += "words4 buffer = {(uint64_t)table, (uint64_t)table >> 32, sizeof table, DESCRIPTOR_FLAGS};"
        on_gpu += f"x = load{count}(buffer, 4 * first, 0);"
        lines.append(f"{{ typedef {kind} row; row x; int first = {count}; HIDE_SCALAR(first);")
        lines.append(either("__AMDGPU__", on_gpu, "__builtin_memcpy(&x, table + first, sizeof x);"))
        lines.append(f"for (int n = 0; n < {count}; n++) MIX(((uint32_t *)&x)[n]); }}")
    return program(lines)


PROGRAMS = {
    "rounding": rounding(),
    "built_in_accesses": built_in_accesses(),
    "division": division(),
    "scalar_idioms": idioms(True),
    "vector_idioms": idioms(False),
    "comparisons": comparisons(),
    "narrow_arithmetic": narrow_arithmetic(),
    "global_memory": accesses("GLOBAL", "memory + 2 * ITEM"),
    "flat_memory": accesses("", "flat"),
    "local_memory": accesses("SHARED", "lds + 2 * ITEM"),
    "scratch_memory": accesses("PRIVATE", "own + index"),
    "buffer_memory": accesses("BUFFER", "DESCRIBED(memory) + 32 * ITEM"),
}
