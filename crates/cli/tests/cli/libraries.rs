//! What large libraries bring: code in kpack archives, long names, inlined code and no debug information.

use std::fs;
use std::path::Path;

use wavetrap_testkit::{Build, kpack};

use crate::run::{Ran, finish, json, run, source};
use crate::wavetrap;

fn in_folder(folder: &Path, words: &[&str]) -> Ran {
    finish(wavetrap().args(words).current_dir(folder))
}

#[test]
fn a_librarys_archives_are_followed_and_choose_the_chip() {
    let folder = tempfile::tempdir().unwrap();
    let go = |line: &str| in_folder(folder.path(), &line.split(' ').collect::<Vec<_>>());
    let host = Build::named("host.c", "int hsa_init(void); int main(void) { return hsa_init(); }");
    let host = host.program("gcc -Wl,--no-as-needed -lhsa-runtime64");
    kpack::add_reference(&host, &folder.path().join("host"), "bin/host", ".kpack/app_@GFXARCH@.kpack");
    go("stats host").expect(1, &["moved to kpack archives", ".kpack/app_@GFXARCH@.kpack; install the package"]);

    let [own, other] = ["fill", "other"]
        .map(|name| Build::opencl(&format!("kernel void {name}(global int *out) {{ *out = 1; }}")).bytes("gfx1201"));
    let archive = kpack::archive(&[("bin/host#0", "gfx1201", &own), ("lib/other.so#0", "gfx1201", &other)], true);
    fs::create_dir(folder.path().join(".kpack")).unwrap();
    fs::write(folder.path().join(".kpack/app_gfx1201.kpack"), archive).unwrap();
    go("run --allow-no-dispatch ./host").expect(0, &["target: gfx1201, for the code in host;"]);
    for command in ["stats --registers host", "disasm host"] {
        let shown = go(command).expect(0, &[]).stdout;
        assert!(shown.contains("fill") && !shown.contains("other"), "{shown}");
    }
    for command in ["stats .", "disasm .kpack/app_gfx1201.kpack"] {
        let shown = go(command).expect(0, &[]).stdout;
        assert!(shown.contains("fill") && shown.contains("other"), "{shown}");
    }
    go("launch host fill --grid 1 --block 1 i32[1]").expect(0, &[]);

    fs::rename(folder.path().join(".kpack/app_gfx1201.kpack"), folder.path().join("moved")).unwrap();
    finish(wavetrap().args(["stats", "host"]).env("ROCM_KPACK_PATH", "moved").current_dir(&folder)).expect(0, &[]);
}

/// Two instances, whose names differ only at their ends. The second reads too far.
const LONG_NAMES: &str = "
#define LONG(name) name##_with_a_name_that_goes_on_and_on_as_generated_names_do
template <class, class> struct LONG(pair);
typedef LONG(pair)<LONG(pair)<int, int>, LONG(pair)<float, float>> Config;
template <class, int Step> __global__ void gather(int *values) { values[0] = values[Step]; }
void start(int *values) { gather<Config, 0><<<1, 1>>>(values); gather<Config, 1><<<1, 1>>>(values); }
";

#[test]
fn a_long_name_is_shown_in_short_and_still_selects_its_kernel() {
    let main = "int main() { int *one; hipMalloc(&one, 4); hipMemset(one, 0, 4); start(one); hipDeviceSynchronize(); }";
    let text = format!("#include <hip/hip_runtime.h>\n{LONG_NAMES}{main}");
    for debug_flag in ["-g", "-g0"] {
        let program = Build::hip(&text).program(&format!("hipcc -O1 -w {debug_flag} --offload-arch=gfx900"));
        let program = program.to_str().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let go = |words: &[&str]| in_folder(folder.path(), words);
        let shown = go(&["run", "--report", "report.json", program]).expect(3, &[]).stderr;
        let start = shown.find("gather<pair_").unwrap();
        let name = &shown[start..start + shown[start..].find('@').unwrap() + 9];
        assert!(name.len() < 110 && name.contains("<...>, 1>@"), "{shown}");
        assert!(json(&folder.path().join("report.json"))["findings"][0]["kernel"].as_str().unwrap().len() > 200);

        go(&["run", "--kernel", name, program]).expect(3, &["3 dispatches run, 2 not checked"]);
        go(&["launch", program, name, "--grid", "1", "--block", "1", "i32[1]"]).expect(3, &[]);
        let listing = go(&["disasm", "--kernel", name, program]).expect(0, &[]).stdout;
        assert!(listing.matches("; kernel,").count() == 1 && listing.contains("Li1EEvPi:"), "{listing}");
        let table = go(&["stats", "--kernel", name, program]).expect(0, &[]).stdout;
        assert!(table.contains("<...>, 1>@") && !table.contains("<...>, 0>@"), "{table}");
    }
}

/// As in Triton's code, the inlined function has the kernel's name.
#[test]
fn a_finding_in_a_librarys_inlined_code_shows_both_lines() {
    let source = "#line 314 \"site/triton/language/standard.py\"\n__device__ int k(int *x, int i) { return x[i]; }\n\
                  #line 6 \"model.py\"\n__global__ void k(int *out) { out[0] = k(out, 1); }";
    let code = Build::hip(source).flag("-fdebug-compilation-dir=.").compile("gfx942");
    let ran = finish(wavetrap().arg("launch").arg(code).args("k --grid 1 --block 1 i32[1]".split(' ')));
    let shown = ran.expect(3, &[]).stdout;
    assert!(shown.contains("--> model.py:6 in k,"), "{shown}");
    assert!(shown.contains("= inside site/triton/language/standard.py:314\n"), "{shown}");
}

#[test]
fn a_stripped_hosts_frames_have_the_file_and_the_offset() {
    let whole = source("features.hip").program("hipcc -O2 -g --offload-arch=gfx900 --offload-arch=gfx1030");
    let folder = tempfile::tempdir().unwrap();
    let stripped = folder.path().join("stripped");
    wavetrap_testkit::output_of(std::process::Command::new("strip").arg(&whole).arg("-o").arg(&stripped));
    let shown = run("", &stripped, &["stale"]).expect(3, &["#0 hipFree\n"]).stderr;
    assert!(!shown.contains("libc"), "{shown}");
    let offset = shown.lines().find_map(|line| line.split_once("/stripped+")).unwrap().1;
    let mut look_up = std::process::Command::new("llvm-addr2line-22");
    let place = wavetrap_testkit::output_of(look_up.arg("-ife").arg(whole).arg(offset));
    assert!(place.lines().any(|line| line == "main") && place.contains("features.hip:"), "{place}");
}

#[test]
fn rocblas_sees_no_search_path_that_the_user_has_not_set() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("librocblas.so.5");
    fs::copy(Build::named("empty.c", "").program("gcc -shared"), &library).unwrap();
    let printed = |variables: &[(&str, &Path)]| {
        let mut command = wavetrap();
        command.args(["run", "--allow-no-dispatch", "printenv", "LD_LIBRARY_PATH"]).env_remove("LD_LIBRARY_PATH");
        finish(command.envs(variables.iter().copied())).stdout
    };
    assert!(printed(&[]).contains("wavetrap-"));
    assert_eq!(printed(&[("LD_PRELOAD", &library)]), "");
    assert!(printed(&[("LD_PRELOAD", &library), ("LD_LIBRARY_PATH", Path::new("/own"))]).ends_with(":/own\n"));
}
