//! A fixed sample of each outside suite that runs kernels.

use wavetrap_testkit::{output_of, suite};

fn summary_of(name: &str, arguments: &[&str]) -> String {
    output_of(suite(name).args(arguments).args(["--binary", env!("CARGO_BIN_EXE_wavetrap")]))
}

fn assert_passes(name: &str, arguments: &[&str]) {
    let summary = summary_of(name, arguments);
    assert!(summary.starts_with("0 wrong of "), "{summary}");
}

/// Every kernel of `tests/kernels`, each file for another target. They are correct, so no check may find anything.
#[test]
fn the_corpus_agrees_with_pocl_and_raises_no_alarm() {
    assert_passes("pocl", &["--sample", "--check", "all"]);
}

/// Most test kernels are too short to be compiled otherwise.
#[test]
fn compiled_code_agrees_with_pocl_and_the_host() {
    assert_passes("pocl", &["--sample", "--check", "none", "--engine", "eager"]);
    assert_passes(
        "random-programs",
        &["--sample", "--count", "16", "--batch", "4", "--levels", "O2", "--engine", "eager"],
    );
}

#[test]
fn siblings_and_generic_targets_agree_with_pocl() {
    let targets = "gfx810,gfx9-generic,gfx9-4-generic,gfx1013,gfx10-3-generic,gfx11-generic,gfx1150,gfx12-generic";
    assert_passes("pocl", &["grids", "--levels", "O2", "--check", "all", "--targets", targets]);
}

#[test]
fn bugs_are_found_after_many_of_each_thing() {
    assert_passes("scale", &["--untimed", "--counts", "1000"]);
}

#[test]
fn generated_programs_agree_with_the_host() {
    assert_passes("random-programs", &["--sample", "--count", "16", "--batch", "4", "--levels", "O2"]);
    assert_passes("random-programs", &["--sample", "--catalogue", "--levels", "O2"]);
}

#[test]
fn instructions_agree_with_constant_folding() {
    assert_passes("folding", &["--targets", "gfx942", "--selectors", "dag"]);
}

#[test]
fn typed_buffers_convert_as_pocl_does_images() {
    assert_passes("typed-buffers", &["--targets", "gfx942,gfx1201"]);
}

#[test]
fn images_agree_with_pocl_and_piglit() {
    assert_passes("images", &["--sample", "60", "--targets", "gfx900,gfx1201"]);
    assert_passes("piglit", &["image-*", "sampler.cl", "--targets", "gfx1030"]);
}

#[test]
fn a_sample_of_piglit_passes() {
    assert_passes("piglit", &["--sample", "24"]);
}

#[test]
fn a_sample_of_gccs_tests_passes() {
    let summary = summary_of("gcc", &["--sample", "10"]);
    assert_eq!(summary.matches("pass (100.0%)").count(), 2, "{summary}");
}
