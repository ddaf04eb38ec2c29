//! `catch nan`, the `origin` of a NaN, and the finding of the `nan` check.

use wavetrap_testkit::Build;

use crate::Steps;

/// The body starts at line 4. `in` holds zeros, and only lane 9 has an infinity in `big`.
fn kernel(target: &str, checks: &str, body: &str) -> Steps {
    let source = format!(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void steps(global float *out, int n) {{
            int i = get_local_id(0); global float *in = out + 64; float big = i == 9 ? 1 / in[0] : n;
            {body}
        }}"
    );
    Steps::with_checks(checks.parse().unwrap(), Build::opencl(&source).bytes(target), [1, 1, 1], [64, 1, 1])
}

/// What the first stop says.
fn caught(target: &str, body: &str) -> String {
    let mut steps = kernel(target, "none", body);
    steps.run("catch nan");
    steps.run("run").text
}

fn origin(target: &str, body: &str, expression: &str) -> String {
    let mut steps = kernel(target, "none", body);
    steps.run("catch end");
    steps.run("run");
    steps.run(&format!("origin {expression}")).text
}

#[track_caller]
fn assert_in_order(text: &str, phrases: &[&str]) {
    let mut rest = text;
    for phrase in phrases {
        rest = rest.split_once(phrase).unwrap_or_else(|| panic!("no {phrase:?} in its place in\n{text}")).1;
    }
}

#[test]
fn a_nan_is_caught_in_the_upper_half_of_a_packed_result() {
    let floats = "if (i < 32) ((global float2 *)out)[i] = ((global float2 *)in)[i] * (float2)(n, big);";
    assert_in_order(&caught("gfx942", floats), &["made in lane 9 by", "v_pk_mul_f32"]);
    let halves = "((global half2 *)out)[i] = ((global half2 *)in)[i] * (half2)(n, big);";
    assert_in_order(&caught("gfx1100", halves), &["made in lane 9 by", "v_pk_mul_f16"]);
}

#[test]
fn a_nan_is_caught_in_a_matrix_product() {
    let body = "out[i] = __builtin_amdgcn_mfma_f32_16x16x4f32(in[i], big, (float4)0, 0, 0, 0)[1];";
    assert_in_order(&caught("gfx942", body), &["made in lanes 9,25,41,57 by", "v_mfma_f32_16x16x4"]);
}

#[test]
fn origin_follows_a_nan_through_more_steps_than_it_gives_a_number() {
    let body = "local float shared[64]; shared[i] = in[i] * big;
        barrier(CLK_LOCAL_MEM_FENCE); float sum = shared[63 - i];
        for (int k = 0; k < 12 * n; k++) sum = in[k] - sum * n;
        out[i] = sum;";
    let text = origin("gfx942", body, "out[54]");
    let way = ["lane 54", "lane 9", "local#0x24 = nan", "v_mul_f32", "The NaN is made here, from ", "= inf"];
    assert_in_order(&text, &way);
    let (before_birth, _) = text.split_once("The NaN is made here").unwrap();
    let steps: Vec<_> = before_birth.lines().filter(|line| line.contains("  from  ")).collect();
    assert!(steps.len() > 60 && steps.iter().all(|step| step.contains("= nan")), "{text}");
}

#[test]
fn origin_follows_a_nan_through_conversions_and_halves() {
    for (target, ty) in [("gfx942", "half"), ("gfx1100", "half"), ("gfx942", "__bf16"), ("gfx1100", "__bf16")] {
        let body = format!(
            "typedef {ty} pair __attribute__((ext_vector_type(2)));
            ((global pair *)out)[i] = (pair){{in[63 - i], in[i] * big}};"
        );
        let text = origin(target, &body, &format!("(({ty} *) out)[19]"));
        assert_in_order(&text, &["lane 9", "<out+38> = nan", "The NaN is made here, from "]);
    }
}

#[test]
fn the_copies_of_an_unrolled_loop_give_one_finding_with_its_operands() {
    let body = "volatile global float *to = out;
        _Pragma(\"unroll\") for (int k = 0; k < 4; k++) {
            float product = in[(i + k) % 64] * big;
            to[i] = product + 1 + product;
        }";
    let mut steps = kernel("gfx942", "nan", body);
    let text = steps.run("run").text;
    let operands = ["the operand 0 in v", "the operand inf in v"];
    assert_in_order(&text, &["error[nan]: a NaN is made from ", ":6 in steps", "lane 9"]);
    operands.iter().for_each(|operand| assert_in_order(&text, &[operand, "stored here, to byte 36 of", ":7 in steps"]));
    assert_eq!(steps.go("continue"), None);
}
