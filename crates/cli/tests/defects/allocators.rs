//! Defects inside an allocation: in a kernel's own heap, in a host's pool, and across a multiple of 4 GiB.

use std::path::Path;

use wavetrap_testkit::Build;
use wavetrap_testkit::harness::{Failed, Trial};

use crate::wavetrap;

const BLOCK: &str = "a block from the kernel's `malloc`";
const ALLOCATED: &str = "the block was allocated here";
const FREED: &str = "the block was freed here";

struct Program {
    name: &'static str,
    source: &'static str,
    /// A name for each build, and its command.
    builds: &'static [(&'static str, &'static str)],
    /// Each defect, and what its output must contain. A second argument mends it.
    defects: &'static [(&'static str, &'static [&'static str])],
    correct: &'static [&'static str],
}

const PROGRAMS: &[Program] = &[
    Program {
        name: "heap",
        source: "tests/programs/heap.hip",
        builds: &[
            ("gcn", "hipcc -O2 -g -w --offload-arch=gfx900"),
            ("cdna", "hipcc -O2 -g -w --offload-arch=gfx90a"),
            ("rdna_unoptimised", "hipcc -O0 -g -w --offload-arch=gfx1030"),
        ],
        defects: &[
            ("overrun", &["error[out-of-bounds]", "0 bytes past", BLOCK, "(20 bytes)", ALLOCATED, " 1 finding"]),
            ("long-overrun", &["error[out-of-bounds]", "(16 bytes)", " 1 finding"]),
            ("underrun", &["error[out-of-bounds]", "4 bytes before", ALLOCATED]),
            ("large-overrun", &["error[out-of-bounds]", "(280000 bytes)", ALLOCATED]),
            ("new-overrun", &["error[out-of-bounds]", "(13 bytes)", "in fill_new"]),
            ("constant-overrun", &["error[out-of-bounds]", "(8000 bytes)", ALLOCATED]),
            ("stale", &["error[use-after-free]", ALLOCATED, FREED, " 1 finding"]),
            ("large-stale", &["error[use-after-free]", ALLOCATED, FREED]),
            ("stale-in-next-kernel", &["error[use-after-free]", "in walk", "in build", "in tear_down"]),
            ("freed-under-others", &["error[use-after-free]", "wave 1", FREED]),
            ("freed-by-all", &["error[use-after-free]", "is freed a second time", FREED, " 1 finding"]),
            ("free-inside", &["error[out-of-bounds]", "4 bytes after the start", "in free_inside"]),
            ("free-of-buffer", &["error[out-of-bounds]", "which no kernel's `malloc` gave", "allocated on the host"]),
            ("unwritten", &["error[uninitialized]", "in sum_half"]),
            ("leak", &["error[leak]", "16384 bytes in 1024 blocks", "in build", " 1 finding"]),
            ("constant-leak", &["error[leak]", "32000 bytes in 4 blocks", "in use_constant"]),
        ],
        correct: &["lists", "churn", "hand-on"],
    },
    Program {
        name: "heap",
        source: "tests/programs/heap.c",
        builds: &[("gcc", "gcc-12 -O2 -g -no-pie -fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march=gfx900")],
        defects: &[
            ("overrun", &["error[out-of-bounds]", BLOCK, "(20 bytes)", ALLOCATED]),
            ("stale-after-realloc", &["error[use-after-free]", ALLOCATED, FREED]),
            ("freed-twice", &["error[use-after-free]", "is freed a second time"]),
            ("unwritten-after-realloc", &["error[uninitialized]"]),
            ("leak", &["error[leak]", "24 bytes in 1 block", " 1 finding"]),
        ],
        correct: &["strings"],
    },
    Program {
        name: "pieces",
        source: "tests/programs/pieces.hip",
        builds: &[
            ("gcn", "hipcc -O2 -g -w --offload-arch=gfx900"),
            ("cdna", "hipcc -O2 -g -w --offload-arch=gfx90a"),
            ("rdna", "hipcc -O2 -g -w --offload-arch=gfx1030"),
        ],
        defects: &[
            (
                "into-next",
                &["error[out-of-bounds]", "past `sums` (argument 0, a piece of a pool, 256 bytes)", " 1 finding"],
            ),
            ("over-the-end", &["error[out-of-bounds]", "0 bytes past `to`", "lane 20", "marked on the host"]),
            ("by-the-next-wave", &["error[out-of-bounds]", "0 bytes past `to`"]),
            ("into-previous", &["error[out-of-bounds]", "4 bytes before `to`"]),
            ("released", &["error[use-after-free]", "which was released", "released on the host"]),
            ("unwritten-again", &["error[uninitialized]", "seen 16 times"]),
            ("through-table", &["error[out-of-bounds]", "past a piece of a pool (16 bytes)"]),
            ("overlap", &["error[out-of-bounds]", "overlaps the piece of 512 bytes at byte 0", " 1 finding"]),
            ("too-large", &["error[out-of-bounds]", "100 bytes is marked at byte 4000", "does not fit"]),
            ("released-twice", &["error[use-after-free]", "was released before"]),
            ("released-in-part", &["error[out-of-bounds]", "only a part of the piece of 32 bytes"]),
            ("never-marked", &["error[out-of-bounds]", "where none is marked"]),
            ("host-memory", &["error[out-of-bounds]", "no memory that kernels can use"]),
        ],
        correct: &["cached", "idioms"],
    },
];

pub fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for program in PROGRAMS {
        for (build, command) in program.builds {
            let name = |case: &str| format!("{}::{build}::{}", program.name, case.replace('-', "_"));
            let built = move || Build::file(program.source).program(command);
            for (defect, phrases) in program.defects {
                tests.push(Trial::test(name(defect), move || {
                    run(&built(), &[], &[defect], 3, phrases)?;
                    run(&built(), &[], &[defect, "mended"], 0, &["0 findings"])
                }));
            }
            for case in program.correct {
                tests.push(Trial::test(name(case), move || run(&built(), &["--strict"], &[case], 0, &["0 findings"])));
            }
        }
    }
    for buffer in ["device", "pinned", "after-many"] {
        tests.push(Trial::test(format!("carries::in_program::{}", buffer.replace('-', "_")), move || {
            let program = Build::file("tests/programs/carries.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a");
            run(&program, &[], &[buffer], 0, &["0 findings"])?;
            run(&program, &["--strict"], &[buffer], 3, &["error[out-of-bounds]", "the address lost a carry"])?;
            run(&program, &["--strict"], &[buffer, "mended"], 0, &["0 findings"])
        }));
    }
    tests.push(Trial::test("pieces::need_no_wavetrap_and_no_library", need_no_wavetrap_and_no_library));
    tests
}

fn need_no_wavetrap_and_no_library() -> Result<(), Failed> {
    let header = wavetrap_testkit::repository().join("include/wavetrap.h");
    let text = format!(
        "#include <dlfcn.h>\n#include \"{}\"\n\
         int main(void) {{ char pool[8] = {{0}}; wavetrap_mark_piece(pool, 4); wavetrap_release_piece(pool, 8); return pool[0]; }}\n",
        header.display()
    );
    for compiler in ["gcc-12 -std=c89 -no-pie -fno-pic", "gcc-12 -xc++", "clang-22 -std=c99", "clang-22 -xc++"] {
        let program = Build::named("pool.c", &text).program(&format!("{compiler} -Wall -Wextra -pedantic -Werror"));
        if !std::process::Command::new(program).status()?.success() {
            return Err(format!("the program from {compiler} has failed").into());
        }
    }
    Ok(())
}

fn run(program: &Path, options: &[&str], arguments: &[&str], status: i32, phrases: &[&str]) -> Result<(), Failed> {
    let mut command = wavetrap();
    command.args(["run", "--leak-check", "full"]).args(options).arg("--").arg(program).args(arguments);
    crate::programs::expect_of(command, status, phrases)
}
