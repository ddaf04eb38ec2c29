use std::fs;
use std::path::Path;
use std::process::Command;

use wavetrap_code::{Error, find_images, load, load_all, load_kernel, target_ids};
use wavetrap_testkit::{Build, output_of};

use crate::{HIP, OPENCL};

const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];

fn objects() -> [Vec<u8>; 2] {
    TARGETS.map(|target| Build::hip(HIP).bytes(target))
}

/// `version` is that of the compressed header.
pub fn bundle(version: Option<u32>) -> Vec<u8> {
    bundle_with(Path::new("/dev/null"), version)
}

fn bundle_with(host_code: &Path, version: Option<u32>) -> Vec<u8> {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut bundler = Command::new("clang-offload-bundler-22");
    let ids = TARGETS.map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}")).join(",");
    bundler.args(["--type=o", &format!("--targets=host-x86_64-unknown-linux-gnu,{ids}")]);
    bundler.arg("--input").arg(host_code);
    for target in TARGETS {
        bundler.arg("--input").arg(Build::hip(HIP).compile(target));
    }
    if let Some(version) = version {
        bundler.arg("--compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", version.to_string());
    }
    output_of(bundler.arg("--output").arg(output.path()));
    fs::read(output.path()).unwrap()
}

/// LLVM 22 writes neither the first header version nor, when it has zstd, zlib.
fn first_version_with_zlib() -> Vec<u8> {
    let plain = bundle(None);
    let header = [&b"CCOB\x01\0\0\0"[..], &(plain.len() as u32).to_le_bytes(), &[0; 8]].concat();
    let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, &plain).unwrap();
    encoder.finish().unwrap()
}

fn contents(file: &[u8]) -> Vec<Vec<u8>> {
    find_images(file).map(|image| image.unwrap().bytes().to_vec()).collect()
}

#[test]
fn every_kind_of_bundle_gives_back_its_objects() {
    let bundles = [bundle(None), first_version_with_zlib(), bundle(Some(2)), bundle(Some(3))];
    assert_eq!([&bundles[2][..6], &bundles[3][..6]], [b"CCOB\x02\0", b"CCOB\x03\0"]);
    for bundle in &bundles {
        assert!(contents(bundle) == objects());
        assert_eq!(target_ids(bundle), TARGETS);
    }
    // A library's section holds one bundle after another, at any distance from the search window's edge.
    for padding in [1, 4090, 4095, 4096] {
        let section = [vec![0; padding], bundles.concat()].concat();
        assert!(contents(&section) == [objects(), objects(), objects(), objects()].concat());
    }
}

#[test]
fn host_libraries_give_their_device_code() {
    for flags in [&[][..], &["--offload-compress"], &["--offload-new-driver"]] {
        let library = fs::read(Build::hip(HIP).flags(flags.iter().copied()).host_library(&TARGETS)).unwrap();
        let mut found: Vec<_> = find_images(&library).map(|image| image.unwrap().target_id).collect();
        found.sort();
        assert_eq!(found, ["gfx1100", "gfx90a"], "{flags:?}");
        let mut listed = target_ids(&library);
        listed.sort();
        assert_eq!(listed, found, "{flags:?}");
        assert_eq!(load(&library, "gfx90a".parse().ok()).unwrap().kernels().len(), 4);
    }
}

/// GCC's `mkoffload` writes the linked device code as an array in a C file.
#[test]
fn an_array_in_a_gcc_executable_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let object = Build::opencl(OPENCL).bytes("gfx906");
    let numbers: Vec<_> = object.iter().map(u8::to_string).collect();
    let source = format!("const unsigned char code[] = {{{}}};\nint main(void) {{}}\n", numbers.join(","));
    fs::write(folder.path().join("main.c"), source).unwrap();
    output_of(Command::new("gcc").current_dir(&folder).arg("main.c"));
    let executable = fs::read(folder.path().join("a.out")).unwrap();
    assert!(contents(&executable) == [object]);
    assert_eq!(target_ids(&executable), ["gfx906"]);
}

#[test]
fn the_targets_of_a_compressed_bundle_are_read_from_its_start_alone() {
    // Noise does not pack, so the stream has many blocks, and the later ones can be damaged.
    let mut state = 1u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 56) as u8
    });
    let mut host_code = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut host_code, &noise.take(2 << 20).collect::<Vec<_>>()).unwrap();
    let mut file = bundle_with(host_code.path(), Some(3));
    assert!(contents(&file) == objects());
    file[1 << 20..].fill(0xff);
    assert!(find_images(&file).all(|image| image.is_err()));
    assert_eq!(target_ids(&file), TARGETS);
}

#[test]
fn an_offload_binary_gives_its_device_code() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let images = TARGETS.map(|target| {
        let file = Build::hip(HIP).compile(target);
        format!("--image=file={},triple=amdgcn-amd-amdhsa,arch={target},kind=openmp", file.display())
    });
    output_of(Command::new("llvm-offload-binary-22").args(images).arg("-o").arg(output.path()));
    assert!(contents(&fs::read(output.path()).unwrap()) == objects());
}

#[test]
fn one_damaged_object_hides_no_other() {
    let mut file = [bundle(None), bundle(Some(3)), bundle(None)].concat();
    let offsets: Vec<_> = find_images(&file).map(|image| image.unwrap().offset).collect();
    file[offsets[0]] = 0;
    file[offsets[2] + 36..][..8].fill(0xff);
    let found: Vec<_> = find_images(&file).map(|image| image.ok().map(|image| image.target_id)).collect();
    assert_eq!(found, [None, Some("gfx1100"), None, Some("gfx90a"), Some("gfx1100")].map(|id| id.map(String::from)));
}

#[test]
fn signatures_in_strings_are_not_damage() {
    assert_eq!(
        find_images(b"a CCOB\0\0 b __CLANG_OFFLOAD_BUNDLE__\0hipv4-amdgcn-amd-amdhsa\0\x7fELF\x02\x01").count(),
        0
    );
}

#[test]
fn a_kernel_is_found_in_any_object_for_the_target() {
    let file = [bundle(None), Build::opencl(OPENCL).bytes("gfx1100")].concat();
    let target = "gfx1100".parse().ok();
    assert_eq!(load_all(&file, target).unwrap().len(), 2);
    assert_eq!(load(&file, None).unwrap().target().name(), "gfx90a");
    let (code, index) = load_kernel(&file, target, "fill").unwrap();
    assert_eq!(code.kernels()[index].name, "fill");
    let message = load(&file, "gfx900".parse().ok()).unwrap_err().to_string();
    assert!(message.contains("no code for gfx900, only for gfx90a, gfx1100"), "{message}");
}

#[test]
fn only_one_variant_of_a_target_is_loaded() {
    let library = fs::read(Build::hip(HIP).host_library(&["gfx90a:xnack+", "gfx90a:xnack-"])).unwrap();
    let found: Vec<_> = find_images(&library).map(|image| image.unwrap().target_id).collect();
    assert_eq!(found, ["gfx90a:xnack+", "gfx90a:xnack-"]);
    assert_eq!(load_all(&library, None).unwrap().len(), 1);
    let code = load(&library, "gfx90a:sramecc-:xnack-".parse().ok()).unwrap();
    assert_eq!(code.target_id(), "gfx90a:xnack-");
    assert_eq!(code.settings().to_string(), "gfx90a:sramecc-:xnack-");
}

#[test]
fn foreign_files_are_told_apart() {
    let message = |file: &[u8]| load(file, None).unwrap_err().to_string();
    let object = Build::opencl(OPENCL).bytes("gfx1100");
    assert!(message(b"").contains("empty"));
    assert!(message(OPENCL.as_bytes()).contains("compile it first"));
    assert!(message(&fs::read("/bin/sh").unwrap()).contains("host code"));
    assert!(message(&Build::opencl(OPENCL).flags(["-c", "-emit-llvm"]).bytes("gfx1100")).contains("bitcode"));
    assert!(message(b"\x7fELF with hip-spirv64-amd-amdhsa--amdgcnspirv in it").contains("SPIR-V"));
    assert!(message(&object[..object.len() - 1]).contains("cut short"));
    assert!(message(&bundle(Some(3))[..100]).contains("cut short"));
    let old_chip = Build::hip("__global__ void k() {}").bytes("gfx700");
    assert_eq!(load(&old_chip, None).unwrap_err(), Error::UnsupportedTarget("gfx700".into()));
}
