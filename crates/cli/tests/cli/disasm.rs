//! `wavetrap disasm`, against `llvm-objdump`.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use wavetrap_isa::{Encoded, Encoding, Target, WaveSize};
use wavetrap_testkit::{Build, TARGETS, output_of, repository};

use crate::wavetrap;

fn disasm(file: &Path, options: &[&str]) -> String {
    output_of(wavetrap().arg("disasm").arg(file).args(options))
}

fn functions(file: &Path, options: &[&str]) -> Vec<Value> {
    let mut document: Value = serde_json::from_str(&disasm(file, &[&["--format", "json"], options].concat())).unwrap();
    assert_eq!(document["version"], 1);
    serde_json::from_value(document["functions"].take()).unwrap()
}

fn field(functions: &[Value], name: &str) -> Vec<String> {
    functions.iter().map(|function| function[name].as_str().unwrap().to_owned()).collect()
}

/// Gives the number of lines that were compared.
fn assert_equals_objdump(file: &Path, target: Target, wave_size: WaveSize, options: &[&str]) -> usize {
    let true16 = if target.has_true16() { ",+real-true16" } else { "" };
    let features = format!("--mattr=+wavefrontsize{}{true16}", wave_size.lanes());
    let listing = output_of(Command::new("llvm-objdump-22").args(["-d", &features]).arg(file));
    let theirs: Vec<(u64, &str)> = listing
        .lines()
        .filter_map(|line| line.strip_prefix('\t')?.rsplit_once("// "))
        .map(|(text, comment)| (u64::from_str_radix(&comment[..12], 16).unwrap(), text.trim()))
        .collect();
    let functions = functions(file, options);
    let ours: Vec<(u64, &str)> = functions
        .iter()
        .flat_map(|function| function["instructions"].as_array().unwrap())
        .map(|it| {
            (u64::from_str_radix(&it["address"].as_str().unwrap()[2..], 16).unwrap(), it["text"].as_str().unwrap())
        })
        .collect();
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs, "{target} in {}", file.display());
    }
    assert_eq!(ours.len(), theirs.len());
    ours.len()
}

/// Every form of every opcode as it was probed, then with some of its bits inverted.
fn every_opcode(target: Target, wave_size: WaveSize) -> String {
    const WIDE_LITERAL: u8 = 254;
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let mut text = String::from(".text\n.type all,@function\nall:\n");
    for sample in Encoded::samples(target, wave_size) {
        let mut bytes = [0x21; 24];
        bytes[..sample.size()].copy_from_slice(sample.bytes());
        (0..3).map(|_| below(8 * sample.size())).for_each(|bit| bytes[bit / 8] ^= 1 << (bit % 8));
        // Leaves out the words that docs/disasm.md lists as misprinted by LLVM, and those that may crash it.
        let is_sound = |varied: &Encoded| {
            let text = varied.to_string();
            let has_huge_register =
                text.split(|c: char| !c.is_ascii_digit()).any(|n| n.parse().is_ok_and(|n: u32| n > 255));
            let is_odd_image = text.starts_with("image_") && (has_huge_register || target.has_unified_vgprs());
            let has_constant = ["fmamk", "fmaak", "madmk", "madak"].iter().any(|kin| text.contains(kin));
            let is_like_inline = has_constant && (0x80..=0xff).any(|value| text.contains(&format!("{value:#x}")));
            let has_wide_source =
                varied.bytes().iter().take(5).any(|&byte| byte == WIDE_LITERAL) || varied.size() >= sample.size() + 8;
            let has_wide_literal = target.has_banks() && has_wide_source;
            !(is_odd_image
                || has_wide_literal
                || is_like_inline
                || text.contains(",0,0,0,0,0]")
                || text.contains("Invalid"))
        };
        for encoded in [Some(sample), Encoded::read(target, wave_size, &bytes).ok().filter(is_sound)].iter().flatten() {
            for word in encoded.bytes().as_chunks().0 {
                writeln!(text, ".long {}", u32::from_le_bytes(*word)).unwrap();
            }
            // LLVM's banks are not always a wave's.
            if target.has_banks() && matches!(encoded.encoding(), Encoding::Sopp | Encoding::Sopk) {
                text += "s_set_vgpr_msb 0\n";
            }
        }
    }
    text
}

#[test]
fn every_opcode_prints_as_in_llvm() {
    for target in Target::all() {
        for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
            if if wave_size == WaveSize::Wave64 { target.has_wave64() } else { target.has_wave32() } {
                let file = Build::assembly(&every_opcode(target, wave_size)).compile(target.name());
                let options = ["--wave-size", &wave_size.lanes().to_string()];
                assert!(assert_equals_objdump(&file, target, wave_size, &options) > 3000);
            }
        }
    }
}

/// Each source on one target. `python3 -m suites disasm-code` does all on all.
#[test]
fn compiled_code_prints_as_in_llvm() {
    let mut sources: Vec<_> =
        fs::read_dir(repository().join("tests/kernels")).unwrap().flatten().map(|it| it.path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
    sources.sort();
    assert!(sources.len() >= TARGETS.len());
    for (source, name) in sources.iter().zip(TARGETS) {
        let target = Target::from_name(name).unwrap();
        assert!(
            assert_equals_objdump(&Build::file(source).compile(name), target, target.default_wave_size(), &[]) > 50
        );
    }
}

const LOOP: &str = "__attribute__((noinline)) int twice(int x) { return x < 7 ? 2 * x : 1; }
kernel void sum(global int *data, int count) {
  for (int i = get_global_id(0); i < count; i++)
    data[i] += twice(data[i + 1]);
}
kernel void clear(global int *data) { *data = 0; }
";

#[test]
fn the_descriptor_gives_the_wave_size() {
    let file = Build::opencl(LOOP).flag("-mwavefrontsize64").compile("gfx1100");
    assert_equals_objdump(&file, Target::from_name("gfx1100").unwrap(), WaveSize::Wave64, &[]);
    assert!(functions(&file, &[]).iter().all(|function| function["wave_size"] == 64));
}

#[test]
fn every_sibling_is_recognised_by_its_elf_flags() {
    // LLVM 22 has dropped these two.
    for target in Target::all_with_siblings().filter(|target| !["gfx940", "gfx941"].contains(&target.name())) {
        let functions = functions(&Build::assembly("start: s_endpgm").compile(target.name()), &[]);
        assert_eq!(field(&functions, "target"), [target.name()]);
        assert_eq!(functions[0]["instructions"][0]["text"], "s_endpgm");
    }
}

#[test]
fn text_has_labels_and_source_lines_and_no_padding() {
    let file = Build::opencl(LOOP).compile("gfx1100");
    let text = disasm(&file, &["--kernel", "sum"]);
    assert!(text.contains("\nsum:  ; kernel, wave32, ") && !text.contains("clear:"), "{text}");
    assert!(text.contains("kernel.cl:4  data[i] += twice(data[i + 1]);\n"), "{text}");
    assert!(!text.contains("s_code_end") && !text.contains('\x1b'), "{text}");

    let branch = text.lines().find(|line| line.contains("s_cbranch")).unwrap();
    let [address, _, distance, ";", "->", label] = branch.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{branch}")
    };
    let target =
        i64::from_str_radix(&address[2..], 16).unwrap() + 4 + 4 * i64::from(distance.parse::<u16>().unwrap() as i16);
    let after_label = text.split_once(&format!("\n{label}:\n")).unwrap().1;
    assert!(after_label.lines().find(|line| line.starts_with("    0x")).unwrap().contains(&format!("{target:#x} ")));

    let bare = disasm(&file, &["--function", "twice", "--no-source", "--encodings"]);
    assert!(bare.contains("twice:  ; function") && bare.contains("; be80481e\n") && !bare.contains(".cl:"), "{bare}");
}

#[test]
fn labels_data_and_gaps_print_as_in_llvm() {
    let source = "s_nop 1\n.globl first\n.type first,@function\nfirst:\n\"a\\\"b\":\n.long 0xffffffff\nagain: s_nop 2\n\
        s_cbranch_scc0 again\nds_swizzle_b32 v1, v2 offset:swizzle(BITMASK_PERM,\"01pip\")\n.long 0xbe8000ff\n\
        inside: s_branch 65530\n.size first, .-first\n.zero 32\n.type last,@function\nlast: s_endpgm\n.byte 1, 2";
    let file = Build::assembly(source).compile("gfx900");
    assert_eq!(assert_equals_objdump(&file, Target::from_name("gfx900").unwrap(), WaveSize::Wave64, &[]), 9);
    assert_eq!(field(&functions(&file, &[]), "name"), [".text", "first", "last"]);
    let text = disasm(&file, &[]);
    assert!(text.contains("\nagain:\n") && text.contains("s_cbranch_scc0 again\n"), "{text}");
}

#[test]
fn a_host_library_shows_one_target_and_names_the_others() {
    let source =
        "template <class T> __global__ void fill(T *out) { *out = 1; }\ntemplate __global__ void fill(float *);";
    let library = Build::hip(source).host_library(&["gfx1100", "gfx942"]);
    let note = String::from_utf8(wavetrap().arg("disasm").arg(&library).output().unwrap().stderr).unwrap();
    assert_eq!(note, "note: showing gfx1100; --target can choose gfx942\n");
    let chosen = functions(&library, &["--target", "gfx942", "--kernel", "fill"]);
    assert_eq!([field(&chosen, "name"), field(&chosen, "target")], [["_Z4fillIfEvPT_"], ["gfx942"]]);
}

#[test]
fn bad_input_gets_an_error_and_no_listing() {
    let file = Build::opencl(LOOP).compile("gfx1100");
    let folder = tempfile::tempdir().unwrap();
    let cut = folder.path().join("cut.hsaco");
    fs::write(&cut, &fs::read(&file).unwrap()[..500]).unwrap();
    let cases: [(&Path, &[&str], i32, &str); 6] = [
        (&folder.path().join("absent"), &[], 1, "cannot read"),
        (&cut, &[], 1, "cut.hsaco"),
        (&repository().join("Cargo.toml"), &[], 1, "looks like text"),
        (&file, &["--kernel", "summ"], 1, "sum"),
        (&file, &["--target", "gfx942"], 1, "gfx1100"),
        (&file, &["--target", "gfx5"], 2, "not supported"),
    ];
    for (file, options, status, message) in cases {
        let output = wavetrap().arg("disasm").arg(file).args(options).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && error.contains(message) && output.stdout.is_empty(), "{error}");
    }
}
