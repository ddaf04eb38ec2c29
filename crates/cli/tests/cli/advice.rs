//! The advice of `--profile`, its flops and its roofline.

use std::fs;

use serde_json::Value;
use wavetrap_testkit::{Build, output_of, repository};

use crate::profile::profile;
use crate::wavetrap;

const PAIRS: &str = "tests/advice/pairs.cl";

#[test]
fn the_first_advice_names_the_planted_cause_and_the_twin_does_not_get_it() {
    let source = fs::read_to_string(repository().join(PAIRS)).unwrap();
    let mut wrong = Vec::new();
    for (target, lanes) in [("gfx942", "64"), ("gfx1201", "32")] {
        let [slow, mended] =
            [Build::file(PAIRS), Build::file(PAIRS).flag("-DMENDED")].map(|build| build.compile(target));
        for case in source.split("// launch: ").skip(1).filter(|case| !case.contains(&format!("not on: {target}"))) {
            let setting = |key| Some(case.split_once(key)?.1.lines().next()?.replace("WAVE", lanes));
            let name = case.split_once("kernel void ").unwrap().1.split_once('(').unwrap().0;
            let kind = setting("// expect: ").unwrap();
            let launch = case.lines().next().unwrap();
            let advice = |code, launch: &str| profile(code, &format!("{name} {launch}"))["kernels"][0]["advice"].take();
            let given = advice(&slow, launch);
            let line = given[0]["location"]["line"].as_u64().and_then(|line| source.lines().nth(line as usize - 1));
            let is_placed = line.is_some_and(|line| line.ends_with("// here") || !case.contains("// here"));
            if given[0]["kind"] != *kind || !is_placed {
                wrong.push(format!("{name} on {target}: {given}"));
            }
            let left = advice(&mended, setting("// mended: ").as_deref().unwrap_or(launch));
            if left.as_array().unwrap().iter().any(|advice| advice["kind"] == *kind) {
                wrong.push(format!("the twin of {name} on {target}: {left}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_product_has_the_same_flops_on_the_alus_and_on_the_matrix_unit() {
    let figures = |build: Build, target, block| {
        let launch = format!("product_on_the_alus --grid 4,4 --block {block} f32[4096] f16[4096] f16[4096] 64");
        let profile = profile(&build.compile(target), &launch)["kernels"][0]["profile"].take();
        ["flops", "bytes", "flops_per_byte"].map(|key| profile[key].clone())
    };
    let flops = 2 * 64 * 64 * 64;
    let bytes = 64 * 64 * (2 * 64 * 2 + 4);
    for (target, lanes) in [("gfx942", "64"), ("gfx1201", "32")] {
        let expected: [Value; 3] = [flops.into(), bytes.into(), (f64::from(flops) / f64::from(bytes)).into()];
        assert_eq!(figures(Build::file(PAIRS), target, "16,16"), expected);
        assert_eq!(figures(Build::file(PAIRS).flag("-DMENDED"), target, lanes)[0], flops);
    }
}

#[test]
fn a_product_is_found_in_a_small_part_of_large_buffers() {
    let launch = "product_on_the_alus --grid 4,4 --block 16,16 f32[4096] f16[500000] f16[500000] 64";
    let profile = profile(&Build::file(PAIRS).compile("gfx942"), launch);
    assert_eq!(profile["kernels"][0]["advice"][0]["kind"], "no-matrix-unit");
}

#[test]
fn a_filter_is_no_matrix_product() {
    let code = Build::opencl(
        "kernel void filter(global float *out, global const float *in, global const float *taps, uint count) {
            float sum = 0;
            for (uint tap = 0; tap < count; tap++) sum += taps[tap] * in[get_global_id(0) + tap];
            out[get_global_id(0)] = sum;
        }",
    );
    let profile = profile(&code.compile("gfx942"), "filter --grid 16 --block 256 f32[4096] f32[4160] f32[64] 64");
    let kernel = &profile["kernels"][0];
    assert_eq!(kernel["profile"]["flops"], 2 * 4096 * 64);
    assert!(kernel["advice"].as_array().unwrap().iter().all(|advice| advice["kind"] != "no-matrix-unit"));
}

#[test]
fn text_leads_with_advice_and_the_page_has_a_bound() {
    let page = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let mut launch = wavetrap();
    launch
        .args(["launch", "--check=none", "--profile", "--stats"])
        .arg(page.path())
        .arg(Build::file(PAIRS).compile("gfx942"));
    let text = output_of(launch.args("one_field_of_structures --grid 8 --block 256 f32[2048] f32[16384]".split(' ')));
    let lines: Vec<_> = text.trim_start().lines().collect();
    assert_eq!(
        lines[1],
        "  advice[uncoalesced]: a wave's load is scattered over 16 pieces of 64 bytes, where 4 would hold its data"
    );
    assert!(
        lines[2].contains("pairs.cl:") && lines[2].contains("masses[G] = ") && lines[3].contains("remedy: "),
        "{text}"
    );
    // One flop for eight bytes, at 5.3 TB/s.
    let page = fs::read_to_string(page).unwrap();
    assert!(
        page.contains("a bound, not a measurement")
            && page.contains("0.125 flops a byte, for which memory allows at most 0.66")
    );
}
