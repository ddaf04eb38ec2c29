//! Traps from clang's `-fsanitize-trap`, which must be named for what they caught.

use std::path::PathBuf;

use wavetrap_testkit::Build;
use wavetrap_testkit::harness::{Failed, Trial};

use crate::programs::expect_of;
use crate::wavetrap;

const CHECKS: &str = "array-bounds,signed-integer-overflow,integer-divide-by-zero";

/// The compiler, the level and the target.
const BUILDS: [(&str, &str, &str); 4] = [
    ("clang-15", "O0", "gfx900"),
    ("clang-15", "O2", "gfx1030"),
    ("clang-22", "O0", "gfx1100"),
    ("clang-22", "O2", "gfx942"),
];

/// The kernel, the value with which it traps, the line and the reason.
const CASES: [(&str, &str, u32, &str); 7] = [
    ("index", "8", 6, "array index out of bounds"),
    ("index_of_each_lane", "2", 11, "array index out of bounds"),
    ("sum", "2000000000", 14, "overflow in"),
    ("product_of_each_lane", "100000000", 16, "overflow in"),
    ("quotient", "0", 18, "division by zero"),
    ("second_of_two_sums", "2000000000", 23, "overflow in"),
    ("own_trap", "2", 28, "an abort, or a failed assertion"),
];

pub fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for (compiler, level, target) in BUILDS {
        for (kernel, value, line, reason) in CASES {
            let name = format!("sanitizers::{}_{level}::{kernel}", compiler.replace('-', "_"));
            tests.push(Trial::test(name, move || {
                let code = built(compiler, level, target);
                let launch = |value: &str, status, phrases: &[&str]| -> Result<(), Failed> {
                    let mut command = wavetrap();
                    command
                        .arg("launch")
                        .arg(&code)
                        .args([kernel, "--check", "bounds", "--grid", "1", "--block", "64"]);
                    command.args(["i32[64]", value]);
                    expect_of(command, status, phrases)
                };
                launch(value, 3, &["error[trap]", reason, &format!("sanitized.cl:{line} in {kernel}, work-group")])?;
                launch("1", 0, &[])
            }));
        }
    }
    tests
}

/// clang's driver refuses these options for a GPU, or passes them only to the host's side.
fn built(compiler: &str, level: &str, target: &str) -> PathBuf {
    Build::file("tests/programs/sanitized.cl").program(&format!(
        "{compiler} -target amdgcn-amd-amdhsa -mcpu={target} -nogpulib -g -{level} \
         -Xclang -fsanitize={CHECKS} -Xclang -fsanitize-trap={CHECKS}"
    ))
}
