//! Defects on the host's side. A program's first argument names the case, and a second one mends it.
//!
//! A case with a defect has a line that ends in a comment with its name, and must give one finding there. Any other case
//! is correct.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Output;

use wavetrap_testkit::Build;
use wavetrap_testkit::harness::{Failed, Trial};

use crate::wavetrap;

/// A tail call leaves no frame, and so no line.
const HIPCC: &str = "hipcc -g -w -std=c++17 -fno-optimize-sibling-calls --offload-arch=gfx90a --offload-arch=gfx1030";
const OPTIMISED: Variant = Variant { name: "", flags: "-O2", target: "gfx90a", only: &[] };

struct Program {
    name: &'static str,
    /// Empty if the cases differ in that.
    kind: &'static str,
    options: &'static [&'static str],
    variants: &'static [Variant],
    /// What else the output of some cases must contain.
    phrases: &'static [(&'static str, &'static str)],
}

struct Variant {
    name: &'static str,
    flags: &'static str,
    target: &'static str,
    /// Empty for every case.
    only: &'static [&'static str],
}

const PROGRAMS: &[Program] = &[
    Program {
        name: "refusals",
        kind: "api-error",
        options: &[],
        variants: &[
            OPTIMISED,
            Variant {
                name: "::per_thread",
                flags: "-O0 -fgpu-default-stream=per-thread",
                target: "gfx1030",
                only: &["launch-bounds", "long-copy", "long-memset"],
            },
        ],
        phrases: &[
            ("launch-bounds", "`bounded`: a block of 512 threads exceeds the kernel's launch bounds of 256"),
            ("launch-bounds", "last error: hipErrorLaunchFailure"),
            ("large-block", "64 x 32 = 2048 threads exceeds the limit of 1024"),
            ("empty-grid", "its grid of 0 blocks is empty"),
            ("huge-grid", "4294967296 threads on x"),
            ("lds", "200000 bytes of dynamic LDS, and gfx90a has 65536"),
            ("module", "32 x 16 = 512 threads exceeds the kernel's launch bounds"),
            ("ext-module", "`hipExtModuleLaunchKernel` returned"),
            ("cooperative", "each multiprocessor holds"),
            ("cooperative", "last error: hipErrorCooperativeLaunchTooLarge"),
            ("long-copy", "8196 bytes at byte 0 does not fit the source, a buffer of 8192 bytes"),
            ("narrow-pitch", "rows of 64 bytes are wider than the target's pitch of 32"),
            ("cuboid", "1280 bytes at byte 0 does not fit the target"),
            ("symbol", "at byte 16 does not fit the target, a variable of 256 bytes"),
            ("symbol", "last error: hipErrorInvalidValue"),
            ("memset-of-words", "4096 bytes at byte 0"),
            ("freed-twice", "freed on the host"),
            ("async-freed-twice", "was freed before"),
            ("free-inside", "byte 16 of a buffer of 1024 bytes"),
        ],
    },
    Program {
        name: "gpus",
        kind: "",
        options: &["--gpus", "2"],
        variants: &[OPTIMISED],
        phrases: &[
            ("peer-read", "error[out-of-bounds]: read of 4 bytes"),
            ("peer-read", "read_peer, GPU 1, work-group"),
            ("peer-one-way", "which is on GPU 1: peer access is not enabled"),
            ("device-not-set", "a `hipSetDevice` is missing"),
            ("peer-variable", "which is on GPU 0: peer access is not enabled"),
            ("no-event", "races with a write by another GPU"),
            ("wrong-gpu-awaited", "no event or wait of the host"),
            ("early-peer-copy", "races with a copy or fill that reads it"),
            ("narrow-release", "its release has device scope"),
            ("narrow-acquire", "its acquire has device scope"),
            ("late-fence", "its release has device scope"),
            ("flag-before-data", "by another GPU"),
            ("slot-reused", "by another GPU"),
            ("flag-before-kernel", "by another GPU"),
            ("each-waits-first", "`meet` waits too: it polls byte 0 of `own` (argument 0, 256 bytes) on GPU 1"),
            ("rank-never-joins", "GPU 1 runs no kernel"),
            ("peer-exits", "which shared memory, has ended"),
            ("processes-wait-first", "`meet_process` waits too"),
            ("exporter-frees", "error[use-after-free]: `fill` gets another process's buffer"),
        ],
    },
    Program {
        name: "unwritten_copies",
        kind: "uninitialized",
        options: &["--strict"],
        variants: &[OPTIMISED],
        phrases: &[
            ("short-grid", "unwritten: bytes 256-399"),
            ("to-pinned", "unwritten: bytes 256-259"),
            ("rows", "unwritten: bytes 256-319, 384-447"),
            ("padding", "they repeat every 8 bytes"),
            ("in-pieces", "unwritten: bytes 0-7, 9437176-9437183"),
        ],
    },
    Program {
        name: "host_races",
        kind: "race",
        options: &[],
        variants: &[
            OPTIMISED,
            Variant {
                name: "::unoptimised",
                flags: "-O0",
                target: "gfx1030",
                only: &[
                    "sum",
                    "wrong-stream",
                    "until-converged",
                    "flag-not-polled",
                    "polled-flags",
                    "polled-results",
                    "polled-by-helper",
                ],
            },
        ],
        phrases: &[
            ("copy-back", "the host reads byte 36 of a pinned buffer of 16384 bytes before it has waited for the copy"),
            ("input-changed", "of a managed buffer of 16384 bytes before it has waited for the kernel that reads it"),
            ("sum", "the launch of `add_up"),
        ],
    },
    Program {
        name: "textures_and_unified",
        kind: "",
        options: &[],
        variants: &[
            OPTIMISED,
            Variant { name: "::gfx1030", target: "gfx1030", only: &["textures", "pitched-texture"], ..OPTIMISED },
        ],
        phrases: &[
            ("past-surface", "error[out-of-bounds]: write of texel (20, 0), outside an image of 20 x 3 texels"),
            ("same-texel", "error[race]"),
            ("unwritten-texels", "error[uninitialized]"),
            ("long-fetch", "error[out-of-bounds]"),
            ("destroyed-texture", "error[use-after-free]"),
            ("sampled-buffer", "is that of a buffer"),
            (
                "xnack-short-block",
                "0 bytes past `data` (argument 0, a block from the host's `malloc` or `new`, 236 bytes)",
            ),
            ("xnack-freed-block", "error[use-after-free]"),
            ("block-without-xnack", "the host's own memory"),
        ],
    },
];

pub fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for program in PROGRAMS {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(program.source());
        let text = fs::read_to_string(path).unwrap();
        let cases = text.lines().filter_map(|line| line.split_once("(name == \"").or(line.split_once("    {\"")));
        for case in cases.filter_map(|(_, rest)| rest.split('"').next()) {
            let line = text.lines().position(|line| line.ends_with(&format!("// {case}"))).map(|index| index + 1);
            for variant in program.variants.iter().filter(|it| it.only.is_empty() || it.only.contains(&case)) {
                let name = format!("{}::{}{}", program.name, case.replace('-', "_"), variant.name);
                let case = case.to_owned();
                tests.push(Trial::test(name, move || program.test(variant, &case, line)));
            }
        }
    }
    tests.push(Trial::test("refusals::can_be_switched_off", refusals_can_be_switched_off));
    tests
}

impl Program {
    fn source(&self) -> String {
        format!("tests/programs/{}.hip", self.name)
    }

    fn run(&self, variant: &Variant, options: &[&str], arguments: &[&str]) -> Result<Output, Failed> {
        let build = |flags: &str| Build::file(self.source()).program(&format!("{HIPCC} {flags}"));
        let mut command = wavetrap();
        if arguments[0].contains("module") {
            command.env("CODE_OBJECT", build("--genco"));
        }
        command.env("HSA_XNACK", if arguments[0].starts_with("xnack") { "1" } else { "0" });
        command.args(["run", "--target", variant.target]).args(options).arg("--").arg(build(variant.flags));
        Ok(command.args(arguments).output()?)
    }

    fn test(&self, variant: &Variant, case: &str, line: Option<usize>) -> Result<(), Failed> {
        let output = self.run(variant, self.options, &[case])?;
        let Some(line) = line else {
            let is_right = if case == "crash" { output.status.signal() == Some(11) } else { output.status.success() };
            return expect(&output, is_right, &[" 0 findings"]);
        };
        let headline = format!("error[{}", self.kind);
        let place = format!("{}.hip:{line} in", self.name);
        let own = self.phrases.iter().filter(|(name, _)| *name == case).map(|(_, phrase)| *phrase);
        let phrases: Vec<_> = own.chain([&headline, &place, " 1 finding"]).collect();
        expect(&output, output.status.code() == Some(3), &phrases)?;
        let mended = self.run(variant, self.options, &[case, "mended"])?;
        expect(&mended, mended.status.success(), &[" 0 findings"])
    }
}

fn refusals_can_be_switched_off() -> Result<(), Failed> {
    let rules = tempfile::NamedTempFile::new()?;
    fs::write(&rules, "api-error:bounded*\n")?;
    for options in [["--suppressions", rules.path().to_str().unwrap()], ["--check", "none"]] {
        let output = PROGRAMS[0].run(&OPTIMISED, &options, &["launch-bounds"])?;
        expect(&output, output.status.success(), &["hipErrorLaunchFailure"])?;
    }
    Ok(())
}

fn expect(output: &Output, has_right_status: bool, phrases: &[&str]) -> Result<(), Failed> {
    let text = String::from_utf8([&output.stdout[..], &output.stderr].concat())?;
    if has_right_status && phrases.iter().all(|phrase| text.contains(phrase)) {
        return Ok(());
    }
    Err(format!("wanted {phrases:?}, and got {}\n{text}", output.status).into())
}
