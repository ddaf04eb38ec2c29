//! `wavetrap stats`

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wavetrap_testkit::Build;

use crate::wavetrap;

const HOARD: &str = "\
ATTRIBUTE kernel void hoard(global volatile int *data) {
    local int tile[1000];
    int kept[40], own = get_local_id(0);
    _Pragma(\"unroll\") for (int k = 0; k < 40; k++)
        kept[k] = data[own];
    tile[own] = own;
    _Pragma(\"unroll\") for (int k = 0; k < 40; k++)
        data[own] = kept[k] + tile[k];
}
kernel void small(global int *out) { *out = 1; } // </td><script>document.title = 'run'</script>
";

fn build(spills: bool, target: &str) -> PathBuf {
    let attribute = if spills { "-DATTRIBUTE=__attribute__((amdgpu_num_vgpr(24)))" } else { "-DATTRIBUTE=" };
    Build::opencl(HOARD).flag(attribute).compile(target)
}

/// The exit status, and the two streams.
fn stats(options: &str, files: &[&Path]) -> (i32, String, String) {
    let output = wavetrap().arg("stats").args(options.split_whitespace()).args(files).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn kernels(options: &str, files: &[&Path]) -> Vec<Value> {
    let (status, out, errors) = stats(&format!("--format json {options}"), files);
    let mut document: Value = serde_json::from_str(&out).unwrap_or_else(|_| panic!("{errors}"));
    assert_eq!((status, &document["version"]), (0, &json!(1)));
    serde_json::from_value(document["kernels"].take()).unwrap()
}

#[test]
fn kernels_are_listed_chosen_and_sorted() {
    let files: [&Path; 2] = [&build(false, "gfx900"), &build(true, "gfx1100")];
    let listed = |options| {
        let name = |kernel: &Value| format!("{} {}", kernel["name"], kernel["target"]).replace('"', "");
        kernels(options, &files).iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(listed(""), ["hoard gfx900", "small gfx900", "hoard gfx1100", "small gfx1100"]);
    assert_eq!(listed("--spilling"), ["hoard gfx1100"]);
    assert_eq!(listed("--sort vgprs --top 2"), ["hoard gfx900", "hoard gfx1100"]);
    assert_eq!(listed("--kernel s*ll --target gfx1100"), ["small gfx1100"]);
    assert_eq!(listed("--kernel s?al --target gfx1100"), ["small gfx1100"]);
    assert!(stats("--kernel absent", &files).2.contains("none of the 4 kernels"));
    let (_, text, _) = stats("--registers --spilling", &files);
    assert!(
        text.contains("kernel.cl:5") && text.contains("kept[k] = data[own];") && text.contains("spill saves"),
        "{text}"
    );
}

#[test]
fn a_launch_can_be_supposed() {
    let hoard = kernels("--block 8,8 --lds 9100", &[&build(false, "gfx900")]).remove(0);
    assert_eq!([&hoard["lds_bytes"], &hoard["scratch_bytes"], &hoard["agprs"]], [4000, 0, 0]);
    let occupancy = &hoard["occupancy"];
    assert_eq!([&occupancy["waves_per_simd"], &occupancy["limited_by"]], [&json!(1), &json!("lds")]);
    assert_eq!(occupancy["next_step"]["save_lds_bytes"], 13_100 - 12_800);
    assert_eq!(stats("--block 2000", &[&build(false, "gfx900")]).0, 2);
}

#[test]
fn a_triton_cache_gives_the_launch_and_damage_hides_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let code = Build::opencl("kernel void add(global int *out) { *out += 1; }").bytes("gfx942");
    fs::create_dir(cache.path().join("A1")).unwrap();
    fs::write(cache.path().join("A1/add.hsaco"), &code).unwrap();
    fs::write(cache.path().join("A1/add.json"), r#"{"name": "add", "shared": 32768, "num_warps": 2}"#).unwrap();
    fs::write(cache.path().join("A1/add.ttir"), "module {}").unwrap();
    fs::write(cache.path().join("0-cut.hsaco"), &code[..300]).unwrap();
    std::os::unix::fs::symlink(cache.path(), cache.path().join("loop")).unwrap();
    let found = kernels("", &[cache.path()]);
    assert_eq!((found.len(), &found[0]["occupancy"]["waves_per_simd"]), (1, &json!(1)));
    assert!(stats("", &[cache.path()]).2.contains("0-cut.hsaco: code object 1: the"));
    let (status, _, errors) = stats("", &[Path::new("/bin/sh")]);
    assert!(status == 1 && errors.contains("no AMD GPU code"), "{errors}");
}

#[test]
fn the_gate_fails_on_new_spills_until_it_is_updated() {
    let folder = tempfile::tempdir().unwrap();
    let baseline = folder.path().join("baseline.csv");
    let gate =
        |options: &str, spills, target| stats(&format!("{options} --baseline"), &[&baseline, &build(spills, target)]);
    assert!(gate("", false, "gfx1100").2.contains("add --update"));
    assert_eq!(gate("--update", false, "gfx1100").0, 0);
    assert_eq!(gate("--strict", false, "gfx1100").0, 0);
    let (status, text, _) = gate("", true, "gfx1100");
    assert!(
        status == 3 && text.starts_with("worse    hoard on gfx1100") && text.contains("vgpr_spills 0 -> "),
        "{text}"
    );
    assert_eq!(gate("", false, "gfx900").0, 1, "nothing was compared");
    // An update of some kernels keeps the others.
    assert_eq!(gate("--update --kernel hoard", true, "gfx1100").0, 0);
    assert_eq!([gate("--strict", true, "gfx1100").0, gate("", false, "gfx1100").0], [0, 0]);
    assert_eq!(gate("--strict", false, "gfx1100").0, 3);
    fs::write(&baseline, "my notes").unwrap();
    assert_eq!((gate("--update", true, "gfx1100").0, fs::read_to_string(&baseline).unwrap()), (1, "my notes".into()));
}

#[test]
fn saved_output_stands_for_a_build() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), build(false, "gfx1100"), build(true, "gfx1100"));
    let direct = stats("--diff", &[&old, &new]);
    assert!(direct.0 == 0 && direct.1.ends_with("1 worse, 0 better, 0 changed, 0 added, 0 removed, 1 unchanged\n"));
    for name in ["old.json", "old.csv"] {
        let saved = folder.path().join(name);
        assert_eq!(stats("-o", &[&saved, &old]).0, 0);
        assert_eq!(stats("--diff", &[&saved, &new]), direct);
    }
    assert_eq!(stats("-o", &[&old, &old]).0, 2);
}

fn hostile_name() -> PathBuf {
    let source =
        r#"extern "C" __global__ void k() __asm("=cmd|<img src=x onerror=alert(1)>\x1b[2J"); __global__ void k() {}"#;
    Build::hip(source).compile("gfx900")
}

#[test]
fn a_name_is_never_a_formula_or_a_control_code() {
    assert!(stats("--format csv", &[&hostile_name()]).1.lines().nth(1).unwrap().starts_with("'=cmd|"));
    let text = stats("--listing", &[&hostile_name()]).1;
    assert!(text.contains("=cmd|") && !text.contains('\x1b'));
}

#[test]
fn the_page_works_in_a_browser() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    assert_eq!(stats("-o", &[&page, &build(true, "gfx1100"), &build(false, "gfx900"), &hostile_name()]).0, 0);
    let user = r#"<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        all("section th").find((th) => th.textContent === "VGPRs").click();
        const input = all("input")[0];
        input.value = "hoard";
        input.dispatchEvent(new Event("input", { bubbles: true }));
        const targets = all("section tbody tr").filter((row) => !row.hidden).map((row) => row.cells[1].textContent);
        all(".source tr").find((row) => row.textContent.includes("kept[k] = data")).click();
        const loads = all(".assembly .chosen").filter((row) => row.textContent.includes("global_load")).length;
        document.title += `: ${targets} ${loads} ${all("img").length} ${all("details[open] svg").length}`;
        </script></body>"#;
    fs::write(&page, fs::read_to_string(&page).unwrap().replace("</body>", user)).unwrap();
    let shown = wavetrap_testkit::page_after_scripts(&page);
    assert!(shown.contains("<title>Kernel statistics: gfx900,gfx1100 40 0 4</title>"), "{}", &shown[..600]);
}
