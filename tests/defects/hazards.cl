// launch: --grid 1 --block 64 i32[64]
// The compiler pads its own instructions, but cannot see into inline assembly.
#include "defects.h"

#define NOP(n) "s_nop " #n "\n"

#if __gfx803__ || __gfx900__ || __gfx90a__ || __gfx942__ || __gfx950__
// expect: hazard
kernel void dpp_after_write(global int *out) {
    int own = out[L], shifted = 0;
    __asm__ volatile("v_not_b32 %1, %1\n" EITHER(NOP(0), NOP(1)) "v_mov_b32_dpp %0, %1 row_shr:1" // here
                     : "+v"(shifted), "+v"(own));
    out[L] = shifted;
}

// expect: hazard
kernel void lane_number_from_vector_unit(global int *out) {
    int lane, value;
    __asm__ volatile(NOP(0) "v_readfirstlane_b32 %0, %2\n" EITHER(NOP(2), NOP(3)) "v_readlane_b32 %1, %2, %0\n" NOP(4) // here
                     : "=&s"(lane), "=s"(value) : "v"(out[L] & 63));
    out[L] = value;
}

// expect: hazard
kernel void dpp_after_exec_write(global int *out) {
    int own = out[L], shifted = 0;
    __asm__ volatile("v_cmpx_eq_u32 vcc, %1, %1\n" EITHER(NOP(3), NOP(4)) "v_mov_b32_dpp %0, %1 row_shr:1" // here
                     : "+v"(shifted) : "v"(own) : "vcc");
    out[L] = shifted;
}

// expect: hazard
kernel void mode_read_back(global int *out) {
    int mode;
    __asm__ volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 0\n" WHEN_MENDED(NOP(1)) // here
                     "s_getreg_b32 %0, hwreg(HW_REG_MODE)" : "=s"(mode));
    out[L] = mode;
}

// The padding lies on the side of the branch that is skipped.
// expect: hazard
kernel void padding_jumped_over(global int *out) {
    int own = out[L], shifted = 0;
    __asm__ volatile("s_cmp_eq_u32 0, 0\n v_not_b32 %1, %1\n" WHEN_MENDED(NOP(0)) "s_cbranch_scc1 1f\n" NOP(7) // here
                     "1: v_mov_b32_dpp %0, %1 row_shr:1" : "+v"(shifted), "+v"(own) : : "scc");
    out[L] = shifted;
}

// expect: hazard
CALLED int shift_at_once(int own) {
    int shifted = 0;
    __asm__ volatile("v_not_b32 %1, %1\n" WHEN_MENDED(NOP(1)) "v_mov_b32_dpp %0, %1 row_shr:1" // here
                     : "+v"(shifted), "+v"(own));
    return shifted; }
kernel void hazard_in_callee(global int *out) {
    out[L] = shift_at_once(out[L]);
}

// The short way is in the code, but no wave takes it.
// expect: nothing
kernel void short_way_not_taken(global int *out) {
    int own = out[L], shifted = 0;
    __asm__ volatile("s_cmp_eq_u32 0, 1\n v_not_b32 %1, %1\n s_cbranch_scc1 1f\n" NOP(7)
                     "1: v_mov_b32_dpp %0, %1 row_shr:1" : "+v"(shifted), "+v"(own) : : "scc");
    out[L] = shifted;
}

// Any instruction is a wait state.
// expect: nothing
kernel void padded_with_work(global int *out) {
    int own = out[L], other = L, shifted = 0;
    __asm__ volatile("v_not_b32 %1, %1\n v_not_b32 %2, %2\n v_not_b32 %2, %2\n v_mov_b32_dpp %0, %1 row_shr:1"
                     : "+v"(shifted), "+v"(own), "+v"(other));
    out[L] = shifted + other;
}

// The manual asks for no wait state before a carry, although LLVM leaves two on gfx942.
// expect: nothing
kernel void carry_chain(global int *out) {
    int low = out[L], high = L;
#if __GFX8__
    __asm__ volatile("v_add_u32 %0, vcc, %0, %0\n v_addc_u32 %1, vcc, %1, %1, vcc" : "+v"(low), "+v"(high) : : "vcc");
#else
    __asm__ volatile("v_add_co_u32 %0, vcc, %0, %0\n v_addc_co_u32 %1, vcc, %1, %1, vcc" : "+v"(low), "+v"(high) : : "vcc");
#endif
    out[L] = low ^ high;
}
#endif

#if __gfx900__ || __gfx90a__ || __gfx942__ || __gfx950__
// expect: hazard
kernel void base_from_vector_unit(global int *out) {
    int value;
    __asm__ volatile(NOP(0) "v_readfirstlane_b32 s20, %1\n v_readfirstlane_b32 s21, %2\n" EITHER(NOP(3), NOP(4)) // here
                     "global_load_dword %0, %3, s[20:21]\n" WAIT_LOADS(0)
                     : "=&v"(value) : "v"((uint)(ulong)out), "v"((uint)((ulong)out >> 32)), "v"(4 * L) : "s20", "s21");
    out[L] = value + 1;
}

// launch: --grid 1 --block 64 i32[256]
// expect: hazard
kernel void wide_store_overwritten(global int *out) {
    __asm__ volatile("v_mov_b32 v20, 1\n v_mov_b32 v21, 2\n v_mov_b32 v22, 3\n v_mov_b32 v23, 4\n" // here
                     "global_store_dwordx4 %0, v[20:23], off\n" WHEN_MENDED(NOP(1)) "v_mov_b32 v23, 0"
                     : : "v"(out + 4 * L) : "v20", "v21", "v22", "v23", "memory");
}

// expect: hazard
kernel void index_in_m0(global int *out) {
    int value;
    __asm__ volatile("s_mov_b32 s20, 5\n s_mov_b32 m0, 0\n" WHEN_MENDED(NOP(0)) "s_movrels_b32 %0, s20" // here
                     : "=s"(value) : : "s20");
    out[L] = value;
}
#endif

#if __gfx90a__ || __gfx942__ || __gfx950__
// expect: hazard
kernel void product_read_early(global int *out) {
    float4 tile;
    float factor = out[L];
    __asm__ volatile(NOP(1) "v_mfma_f32_16x16x4f32 %0, %1, %1, 0\n" EITHER(NOP(6), NOP(10)) : "=&v"(tile) : "v"(factor)); // here
    __asm__ volatile("v_not_b32 %0, %1" : "=v"(factor) : "v"(tile.x)); // here
    out[L] = factor;
}

// expect: hazard
kernel void dot_product_read_early(global int *out) {
    int sum = 0, pairs = out[L];
    __asm__ volatile("v_dot2_f32_f16 %0, %1, %1, %0\n" WHEN_MENDED(NOP(2)) "v_not_b32 %0, %0" : "+v"(sum) : "v"(pairs)); // here
    out[L] = sum;
}

// The second product waits for the first, which gives the factor its time.
// expect: nothing
kernel void factor_behind_a_product(global int *out) {
    float4 one, other;
    float early = out[L], late = L;
    __asm__ volatile(NOP(1) "v_not_b32 %2, %2\n v_mfma_f32_16x16x4f32 %0, %3, %3, 0\n v_mfma_f32_16x16x4f32 %1, %2, %3, 0\n" NOP(15)
                     : "=&v"(one), "=&v"(other), "+v"(late) : "v"(early));
    out[L] = one.x + other.x;
}
#endif

#if __gfx942__ || __gfx950__
// expect: hazard
kernel void scalar_operand_from_vector_unit(global int *out) {
    int value = out[L], first;
    __asm__ volatile(NOP(0) "v_readfirstlane_b32 %1, %0\n" EITHER(NOP(0), NOP(1)) "v_xor_b32 %0, %1, %0" : "+v"(value), "=s"(first)); // here
    out[L] = value;
}
#endif

#if __gfx942__ || __gfx950__ || __gfx1100__
// expect: hazard
kernel void transcendental_read_early(global int *out) {
    float value = out[L];
#if __GFX11__
#define AFTER_TRANSCENDENTAL "s_waitcnt_depctr 0xfff\n"
#else
#define AFTER_TRANSCENDENTAL NOP(0)
#endif
    __asm__ volatile("v_exp_f32 %0, %0\n" WHEN_MENDED(AFTER_TRANSCENDENTAL) "v_add_f32 %0, %0, %0" : "+v"(value)); // here
    out[L] = value;
}
#endif

#if __gfx1100__
// The two halves of a register are apart, and the compiler leaves no wait between them.
// expect: nothing
kernel void transcendental_of_other_half(global int *out) {
    int pair = out[L], root;
    __asm__ volatile("v_sqrt_f16 %0.l, %0.l\n v_sqrt_f16 %1.l, %0.h\n s_waitcnt_depctr 0xfff" : "+v"(pair), "=v"(root));
    out[L] = pair;
}
#endif

#if __gfx1100__ || __gfx1201__
// expect: hazard
kernel void permlane_after_exec_write(global int *out) {
    int own = out[L];
    __asm__ volatile("v_cmpx_eq_u32 %0, %0\n" EITHER("v_nop\n", "v_mov_b32 %0, %0\n") "v_permlanex16_b32 %0, %0, 0, 0" // here
                     : "+v"(own));
    out[L] = own;
}
#endif

#if __gfx1201__
// expect: hazard
kernel void scalar_rewritten_after_vector_read(global int *out) {
    int value = out[L];
    __asm__ volatile("s_mov_b32 s20, 1\n s_wait_alu 0xfffe\n v_xor_b32 %0, s20, %0\n s_mov_b32 s20, 2\n" // here
                     WHEN_MENDED("s_wait_alu 0xfffe\n") "v_xor_b32 %0, s20, %0" : "+v"(value) : : "s20");
    out[L] = value;
}
#endif

#if __gfx1250__
#define V_NOPS(n) ".rept " #n "\n v_nop\n .endr\n"
#define PRODUCT "v_wmma_f32_16x16x32_f16 v[16:23], v[8:15], v[8:15], 0\n"
#define FACTORS ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n v_mov_b32 v\\n, 0\n .endr\n"
#define USED "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23"

// Scalar instructions do not count.
// expect: hazard
kernel void product_read_while_it_runs(global int *out) {
    int value;
    __asm__ volatile(FACTORS PRODUCT NOP(7) EITHER(V_NOPS(3), V_NOPS(4)) "v_mov_b32 %0, v16" : "=v"(value) : : USED); // here
    out[L] = value;
}

// expect: hazard
kernel void factor_overwritten_while_it_is_read(global int *out) {
    __asm__ volatile(FACTORS PRODUCT WHEN_MENDED(V_NOPS(4)) "v_mov_b32 v8, 1\n" V_NOPS(4) : : : USED); // here
}

// expect: hazard
kernel void root_read_at_once(global int *out) {
    float root;
    __asm__ volatile("v_sqrt_f32 %0, 4.0\n" WHEN_MENDED(V_NOPS(1)) "v_add_f32 %0, %0, %0" : "=v"(root)); // here
    out[L] = root;
}

// clang 22 compiles `atan2` to this.
// expect: nothing
kernel void source_of_a_root_overwritten_by_a_pair(global int *out) {
    __asm__ volatile("v_mov_b32 v8, 4.0\n v_sqrt_f32 v10, v8\n v_dual_mov_b32 v8, 0 :: v_dual_mov_b32 v9, 0\n v_nop" : : : USED);
}
#endif
