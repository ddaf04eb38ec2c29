//! Defects that need a host program. Its first argument names the defect, and a second one mends it.

use std::path::Path;
use std::process::Command;

use wavetrap_testkit::Build;
use wavetrap_testkit::harness::{Failed, Trial};

use crate::wavetrap;

const HIPCC: &str = "hipcc -O2 -g -w --offload-arch=gfx90a";
const GCC: &str = "gcc-12 -O2 -g -no-pie -fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march=gfx900";

struct Program {
    name: &'static str,
    source: &'static str,
    compiler: &'static str,
    /// What the output of every defect must contain.
    common: &'static [&'static str],
    /// Each defect, and what else its output must contain.
    defects: &'static [(&'static str, &'static [&'static str])],
}

const PROGRAMS: &[Program] = &[
    Program {
        name: "hip_program",
        source: "tests/programs/defects.hip",
        compiler: HIPCC,
        common: &[],
        defects: &[
            ("streams", &["error[race]", "by another dispatch"]),
            ("after-you", &["error[deadlock]", "the wave polls"]),
            ("short-copy", &["error[uninitialized]", "lanes 16-63", "allocated on the host"]),
            ("freed", &["error[use-after-free]", "freed on the host"]),
        ],
    },
    Program {
        name: "gcc_program",
        source: "tests/programs/defects.c",
        compiler: GCC,
        common: &[],
        defects: &[
            ("short-map", &["error[out-of-bounds]"]),
            ("not-copied", &["error[uninitialized]"]),
            ("no-reduction", &["error[race]"]),
        ],
    },
    Program {
        name: "streams",
        source: "tests/programs/streams.hip",
        compiler: HIPCC,
        common: &["error[race]", " 1 finding"],
        defects: &[
            ("kernels", &["by another dispatch"]),
            ("long-ago", &["by another dispatch"]),
            ("wrong-stream-waits", &["by another dispatch"]),
            ("many-readers", &["by another dispatch"]),
            ("fill-then-kernel", &["a copy or fill"]),
            ("kernel-then-fill", &["races with a copy or fill that writes it"]),
            ("kernel-and-copy", &["a copy or fill"]),
            ("sum-and-copy", &["races with a copy or fill that reads it"]),
            ("sum-and-device-copy", &["races with a copy or fill that reads it"]),
            ("fill-and-copy", &["races with another one's"]),
        ],
    },
];

pub fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for program in PROGRAMS {
        for (defect, phrases) in program.defects {
            let name = format!("{}::{}", program.name, defect.replace('-', "_"));
            tests.push(Trial::test(name, move || {
                let built = Build::file(program.source).program(program.compiler);
                expect(&built, &[defect], 3, &[program.common, phrases].concat())?;
                expect(&built, &[defect, "mended"], 0, &["0 findings"])
            }));
        }
    }
    tests
}

fn expect(program: &Path, arguments: &[&str], status: i32, phrases: &[&str]) -> Result<(), Failed> {
    let mut command = wavetrap();
    command.args(["run", "--"]).arg(program).args(arguments);
    expect_of(command, status, phrases)
}

pub fn expect_of(mut command: Command, status: i32, phrases: &[&str]) -> Result<(), Failed> {
    let output = command.output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    if output.status.code() == Some(status) && phrases.iter().all(|phrase| text.contains(phrase)) {
        return Ok(());
    }
    Err(format!("{command:?}: wanted status {status} and {phrases:?}, and got {}\n{text}", output.status).into())
}
