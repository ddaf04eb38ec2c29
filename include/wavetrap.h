/* wavetrap.h: print, break and assert inside a kernel, in HIP, OpenCL C, C and C++; and mark the pieces of a pool.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *   wavetrap_print(FORMAT, value);             a grid of the wave's lanes, with x for inactive ones
 *   wavetrap_print_wave(wave, FORMAT, value);  the same for one wave, counted from 0 across the dispatch
 *   wavetrap_print_lanes(FORMAT, value);       a line for each active lane
 *   wavetrap_break();                          show the waves that first get here, then go on
 *   wavetrap_assert(condition);                stop the kernel with a finding if any active lane fails it
 *
 * FORMAT is hex, int, uint or float for 32 bits, and hex64, i64, u64 or f64 for 64. The value is converted as by a
 * cast. Build with -g or -gline-tables-only to see source lines.
 *
 * These act under `wavetrap launch`, `run` and `debug`. On a card they are no-ops, and in host code they only
 * evaluate their arguments. Define WAVETRAP_DISABLE to get that everywhere.
 *
 * A host program that divides an allocation by itself can say so:
 *
 *   wavetrap_mark_piece(pointer, bytes);       these bytes are now a buffer of their own, which nothing has written
 *   wavetrap_release_piece(pointer, bytes);    kernels may no longer use the piece, or all pieces, in these bytes
 *
 * Once an allocation has had a piece, kernels may use only its pieces. Both calls act under `wavetrap run` and `debug`,
 * and first let the work end that is queued. Anywhere else they do nothing, and they need no library.
 *
 * A marker is `s_nop 13`, `s_nop 11`; three `s_nop 0..7` for the operation / 8, the operation % 8 and the flags;
 * `v_mov_b32 vN, vN` for each operand; and `s_nop 14`. The low two flags are the notation (signed, hex, unsigned,
 * float), and the third says that only lane 0 counts. Names that end in an underscore are not for use.
 */
#ifndef WAVETRAP_H
#define WAVETRAP_H

#define wavetrap_print(format, value) WAVETRAP_##format##_(WAVETRAP_WAVES, 0, value)
#define wavetrap_print_wave(wave, format, value) WAVETRAP_##format##_(WAVETRAP_ONE_WAVE, wave, value)
#define wavetrap_print_lanes(format, value) WAVETRAP_##format##_(WAVETRAP_LANES, 0, value)

#define wavetrap_break() WAVETRAP_MARK0_(5)

#define wavetrap_assert(condition)                                          \
    do {                                                                    \
        unsigned wavetrap_failed_ = !(condition), wavetrap_line_ = __LINE__; \
        WAVETRAP_MARK2_(12, 0, wavetrap_failed_, wavetrap_line_);           \
    } while (0)

#define WAVETRAP_int_(to, wave, value) WAVETRAP_32_(to, wave, 0, int, value)
#define WAVETRAP_hex_(to, wave, value) WAVETRAP_32_(to, wave, 1, unsigned, value)
#define WAVETRAP_uint_(to, wave, value) WAVETRAP_32_(to, wave, 2, unsigned, value)
#define WAVETRAP_float_(to, wave, value) WAVETRAP_32_(to, wave, 3, float, value)
#define WAVETRAP_i64_(to, wave, value) WAVETRAP_64_(to, wave, 0, __INT64_TYPE__, value)
#define WAVETRAP_hex64_(to, wave, value) WAVETRAP_64_(to, wave, 1, __UINT64_TYPE__, value)
#define WAVETRAP_u64_(to, wave, value) WAVETRAP_64_(to, wave, 2, __UINT64_TYPE__, value)
#define WAVETRAP_f64_(to, wave, value) WAVETRAP_64_(to, wave, 3, double, value)

#define WAVETRAP_32_(to, wave, notation, type, value)                   \
    do {                                                                \
        union { type typed; unsigned bits; } wavetrap_value_;           \
        wavetrap_value_.typed = (type)(value);                          \
        to##_32_(notation, wavetrap_value_.bits, (unsigned)(wave));     \
    } while (0)

#define WAVETRAP_64_(to, wave, notation, type, value)                   \
    do {                                                                \
        union { type typed; __UINT64_TYPE__ bits; } wavetrap_value_;    \
        wavetrap_value_.typed = (type)(value);                          \
        to##_64_(notation, (unsigned)wavetrap_value_.bits, (unsigned)(wavetrap_value_.bits >> 32), (unsigned)(wave)); \
    } while (0)

#define WAVETRAP_WAVES_32_(notation, low, wave) WAVETRAP_MARK1_(0, notation, low)
#define WAVETRAP_WAVES_64_(notation, low, high, wave) WAVETRAP_MARK2_(1, notation, low, high)
#define WAVETRAP_LANES_32_(notation, low, wave) WAVETRAP_MARK1_(2, notation, low)
#define WAVETRAP_LANES_64_(notation, low, high, wave) WAVETRAP_MARK2_(3, notation, low, high)
#define WAVETRAP_ONE_WAVE_32_(notation, low, wave) WAVETRAP_MARK2_(19, notation, low, wave)
#define WAVETRAP_ONE_WAVE_64_(notation, low, high, wave) WAVETRAP_MARK3_(20, notation, low, high, wave)

#if defined(WAVETRAP_DISABLE)
#elif defined(__AMDGCN__) && defined(__clang__)
#define WAVETRAP_LANE_FLAG_ "0"
#define WAVETRAP_ON_DEVICE_(code) code
#elif defined(__GNUC__) && !defined(__clang__) && \
    (defined(__AMDGCN__) || (defined(__x86_64__) && (defined(_OPENMP) || defined(_OPENACC))))
/* GCC preprocesses once for host and device, so the choice is left to the assembler. Both have a "v" constraint. */
#define WAVETRAP_LANE_FLAG_ "4"
#define WAVETRAP_ON_DEVICE_(code) ".ifdef .amdgcn.gfx_generation_number\n" code "\n.endif"
#endif

#ifdef WAVETRAP_ON_DEVICE_
#define WAVETRAP_CODE_(operation, notation, moves)                                          \
    WAVETRAP_ON_DEVICE_("s_nop 13\n s_nop 11\n s_nop " #operation "/8\n s_nop " #operation "&7\n" \
                        " s_nop " #notation "+" WAVETRAP_LANE_FLAG_ "\n" moves " s_nop 14")
#define WAVETRAP_MOVE_(operand) " v_mov_b32 %" #operand ", %" #operand "\n"
/* A break shows memory too, so earlier stores must not move past it. */
#define WAVETRAP_MARK0_(operation) \
    do { __asm__ __volatile__(WAVETRAP_CODE_(operation, 0, "") ::: "memory"); } while (0)
#define WAVETRAP_MARK1_(operation, notation, a) \
    __asm__ __volatile__(WAVETRAP_CODE_(operation, notation, WAVETRAP_MOVE_(0)) :: "v"(a))
#define WAVETRAP_MARK2_(operation, notation, a, b) \
    __asm__ __volatile__(WAVETRAP_CODE_(operation, notation, WAVETRAP_MOVE_(0) WAVETRAP_MOVE_(1)) :: "v"(a), "v"(b))
#define WAVETRAP_MARK3_(operation, notation, a, b, c)                                                             \
    __asm__ __volatile__(WAVETRAP_CODE_(operation, notation, WAVETRAP_MOVE_(0) WAVETRAP_MOVE_(1) WAVETRAP_MOVE_(2)) \
                         :: "v"(a), "v"(b), "v"(c))
#else
#define WAVETRAP_MARK0_(operation) ((void)0)
#define WAVETRAP_MARK1_(operation, notation, a) ((void)(a))
#define WAVETRAP_MARK2_(operation, notation, a, b) ((void)(a), (void)(b))
#define WAVETRAP_MARK3_(operation, notation, a, b, c) ((void)(a), (void)(b), (void)(c))
#endif

#if !defined(WAVETRAP_DISABLE) && !defined(__HIP_DEVICE_COMPILE__) && defined(__linux__) && defined(__GNUC__)
/* A weak reference to wavetrap's own function would be settled by the linker, unless the program is position-independent.
 * One to `dlsym` links without -ldl, and leaves the program's own use of it as it is. */
#ifdef __cplusplus
extern "C" {
#endif
static void *wavetrap_dlsym_(void *, const char *) __attribute__((__weakref__("dlsym")));

static __inline__ void wavetrap_call_(int releases, const volatile void *pointer, __SIZE_TYPE__ bytes) {
    static void *known[2]; /* Null until it has been looked up, and the table's own address if it is not there. */
    union { void *symbol; void (*function)(const volatile void *, __SIZE_TYPE__); } found;
    found.symbol = __atomic_load_n(&known[releases], __ATOMIC_RELAXED);
    if (!found.symbol) {
        const char *name = releases ? "wavetrap_release_piece_v1" : "wavetrap_mark_piece_v1";
        if (wavetrap_dlsym_) found.symbol = wavetrap_dlsym_(0, name);
        if (!found.symbol) found.symbol = known;
        __atomic_store_n(&known[releases], found.symbol, __ATOMIC_RELAXED);
    }
    if (found.symbol != known) found.function(pointer, bytes);
}
#ifdef __cplusplus
}
#endif
#define wavetrap_mark_piece(pointer, bytes) wavetrap_call_(0, pointer, bytes)
#define wavetrap_release_piece(pointer, bytes) wavetrap_call_(1, pointer, bytes)
#else
#define wavetrap_mark_piece(pointer, bytes) ((void)(pointer), (void)(bytes))
#define wavetrap_release_piece(pointer, bytes) ((void)(pointer), (void)(bytes))
#endif

#endif
