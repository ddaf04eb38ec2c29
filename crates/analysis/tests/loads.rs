//! What the analyses say about the first load in a few lines of assembly.

use wavetrap_analysis::{Function, Gate, Polling};
use wavetrap_code::CodeObject;
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_testkit::Build;

/// `;` parts the lines.
fn assemble(target: &str, body: &str) -> CodeObject {
    let body = body.replace(';', "\\n");
    let source = format!("kernel void k() {{ __asm__ volatile(\"{body}\"); }}");
    CodeObject::parse(Build::opencl(&source).bytes(target)).unwrap()
}

fn judge(body: &str) -> (Polling, Option<Gate>) {
    let code = assemble("gfx942", body);
    let function = Function::of_kernel(&code, &code.kernels()[0]);
    let load = function.steps.iter().position(|step| step.text().starts_with("ds_read")).unwrap();
    (function.polling(&code, load), function.gate_of(load))
}

#[test]
fn a_gate_is_the_only_use_of_the_value() {
    let gate = |before: &str, after: &str| {
        let test = "ds_read_b32 v2, v1; v_cmp_ne_u32 s[4:5], 0, v2";
        let store = "s_and_saveexec_b64 s[6:7], s[4:5]; ds_write_b32 v1, v0; s_or_b64 exec, exec, s[6:7]";
        judge(&format!("{test}; {before}; s_and_b64 s[4:5], s[8:9], s[4:5]; {store}; {after}")).1
    };
    assert_eq!(gate("", ""), Some(Gate::Mask { first: Sreg(8), count: 2 }));
    assert_eq!(gate("v_cmp_eq_u32 s[8:9], 3, v0", ""), Some(Gate::Equal(Vreg(0), 3)));
    assert_eq!(gate("v_cmp_eq_u32 s[8:9], 3, v2", ""), None);
    assert_eq!(gate("s_mov_b64 s[8:9], -1", ""), None);
    assert_eq!(gate("", "ds_write_b32 v1, v2"), None);
    let used_inside = "ds_read_b32 v2, v1; v_cmp_ne_u32 vcc, 0, v2; s_and_b64 s[4:5], s[8:9], vcc; \
        s_and_saveexec_b64 s[6:7], s[4:5]; s_cbranch_execz .Lend; ds_write_b32 v3, v2; .Lend:";
    assert_eq!(judge(used_inside).1, Some(Gate::Mask { first: Sreg(8), count: 2 }));
}

#[test]
fn a_poll_reads_one_address_and_counts_nothing() {
    const READ: &str = "ds_read_b32 v2, v1; v_cmp_eq_u32 vcc, 0, v2; s_cbranch_vccnz .Lagain";
    const COUNT: &str = "s_add_i32 s4, s4, 1; s_cmp_lt_i32 s4, 8";
    let polls = |body: String| judge(&format!(".Lagain: {body}")).0 != Polling::No;
    assert!(polls(READ.into()));
    assert!(!polls(format!("v_add_u32 v1, 4, v1; {READ}")));
    assert!(polls(format!("{READ}; ds_write_b32 v3, v0; {COUNT}; s_cbranch_scc1 .Lagain")));
    assert!(!polls(format!("{COUNT}; s_cbranch_scc0 .Lend; {READ}; ds_write_b32 v3, v0; s_branch .Lagain; .Lend:")));
}

#[test]
fn a_poll_may_store_in_each_round_if_that_cannot_end_it() {
    const READ: &str = "ds_read_b32 v2, v1; v_cmp_eq_u32 vcc, 0, v2; s_cbranch_vccnz .Lagain; .Lend:";
    const COUNT: &str = "s_add_i32 s4, s4, 1; s_cmp_lt_i32 s4, 8; s_cbranch_scc0 .Lend";
    let polls = |body: String| judge(&format!(".Lagain: {body}; {READ}")).0 != Polling::No;
    assert!(polls("ds_write_b32 v3, v0".into()));
    assert!(!polls("ds_write_b32 v1, v0".into()));
    assert!(polls(format!("{COUNT}; global_store_dword v[4:5], v0, off")));
    assert!(!polls(format!("{COUNT}; ds_write_b32 v3, v0")));
}

/// As in rocBLAS. The high half of v2 is left over from the first test, and reaches only bits that nothing looks at.
#[test]
fn a_test_of_a_flag_is_followed_through_halves_of_registers() {
    let test_and_set = |offset: u8, bit: u8| {
        format!(
            "v_mov_b32 v1, 0; global_load_d16_u8 v2, v1, s[2:3] offset:{offset}; v_readfirstlane_b32 s0, v2; \
            s_bitcmp1_b32 s0, {bit}; s_cselect_b32 s1, 0, -1; s_and_saveexec_b32 s0, s1; v_mov_b32 v2, 0; \
            v_mov_b16 v1.l, 1; global_store_b8 v2, v1, s[2:3] offset:{offset}; s_or_b32 exec_lo, exec_lo, s0"
        )
    };
    let first_only_sets = |second_bit: u8| {
        let code = assemble("gfx1100", &format!("{}; {}", test_and_set(1, 0), test_and_set(2, second_bit)));
        let function = Function::of_kernel(&code, &code.kernels()[0]);
        let load = function.steps.iter().position(|step| step.text().starts_with("global_load")).unwrap();
        function.sets_what_it_tests(load).is_some()
    };
    assert!(first_only_sets(0));
    assert!(!first_only_sets(16));
}

#[test]
fn data_does_not_cross_between_the_halves_of_a_pair() {
    let is_loaded = |address: &str| {
        let pair = "ds_load_b32 v2, v0; v_dual_mul_f32 v4, v2, v2 :: v_dual_lshlrev_b32 v5, 2, v1";
        let code = assemble("gfx1100", &format!("{pair}; ds_store_b32 {address}, v0"));
        let function = Function::of_kernel(&code, &code.kernels()[0]);
        function.has_loaded_address(function.steps.iter().position(|it| it.text().starts_with("ds_store")).unwrap())
    };
    assert!(is_loaded("v4"));
    assert!(!is_loaded("v5"));
}
