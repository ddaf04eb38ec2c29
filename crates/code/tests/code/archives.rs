//! kpack archives.

use proptest::prelude::*;
use serde_json::{Value, json};
use wavetrap_code::kpack::{Archive, Reference};
use wavetrap_code::{Error, find_images, load, target_ids};
use wavetrap_testkit::{Build, kpack};

use crate::{HIP, OPENCL};

/// Two targets of one library, and one of another.
pub fn sample(is_compressed: bool, edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let [first, second] = ["gfx90a", "gfx1100"].map(|target| Build::hip(HIP).bytes(target));
    let other = Build::opencl(OPENCL).bytes("gfx942");
    let objects = [("blas#0", "gfx90a", &*first), ("blas#0", "gfx1100", &*second), ("blas2#0", "gfx942", &*other)];
    kpack::archive_with(&objects, is_compressed, edit)
}

fn found(file: &[u8]) -> Vec<(String, Vec<u8>)> {
    find_images(file).map(Result::unwrap).map(|image| (image.target_id.clone(), image.bytes().to_vec())).collect()
}

#[test]
fn an_archive_gives_back_its_objects() {
    for is_compressed in [false, true] {
        let file = sample(is_compressed, |_| {});
        let (ids, objects): (Vec<_>, Vec<_>) = found(&file).into_iter().unzip();
        assert_eq!(ids, ["gfx90a", "gfx1100", "gfx942"]);
        assert!(objects[1] == Build::hip(HIP).bytes("gfx1100"));
        assert_eq!(target_ids(&file), ["gfx1100", "gfx90a", "gfx942"]);
        assert_eq!(load(&file, "gfx942".parse().ok()).unwrap().kernels().len(), 2);
    }
}

#[test]
fn a_librarys_code_is_gathered_once_from_all_of_its_archives() {
    let later = Build::opencl(OPENCL).bytes("gfx1201");
    let files = [sample(false, |_| {}), sample(true, |_| {}), kpack::archive(&[("blas#1", "gfx1201", &later)], true)];
    let archives: Vec<_> = files.iter().map(|file| Archive::parse(file).unwrap()).collect();
    let gathered = Reference { library: "blas".into(), patterns: Vec::new() }.gather(&archives).unwrap();
    let expected = [&found(&files[0])[..2], &[("gfx1201".into(), later)]].concat();
    assert!(found(&gathered) == expected);
}

#[test]
fn a_table_that_lies_is_refused_before_anything_large_is_made() {
    let problem = |is_compressed, edit: fn(&mut Value)| {
        find_images(&sample(is_compressed, edit)).find_map(Result::err).unwrap().to_string()
    };
    type Edit = fn(&mut Value);
    let cases: [(bool, Edit, &str); 7] = [
        (true, |table| table["toc"]["blas#0"]["gfx90a"]["original_size"] = json!(1u64 << 40), "above the limit"),
        (true, |table| table["toc"]["blas#0"]["gfx90a"]["original_size"] = json!(1u64 << 31), "too much for so small"),
        (true, |table| table["toc"]["blas#0"]["gfx90a"]["ordinal"] = json!(3), "object 3, which it lacks"),
        (true, |table| table["toc"]["blas#0"]["gfx90a"]["ordinal"] = json!(1), "its objects overlap"),
        (true, |table| table["zstd_offset"] = json!(0), "objects (the limit is"),
        (true, |table| table["compression_scheme"] = json!("lz4"), "scheme lz4 is unknown"),
        (false, |table| table["blobs"][0]["size"] = json!(u64::MAX), "cut short"),
    ];
    for (is_compressed, edit, expected) in cases {
        let problem = problem(is_compressed, edit);
        assert!(problem.contains(expected), "{problem}");
    }
    let mut file = sample(true, |_| {});
    file.resize(65 << 20, 0);
    assert!(matches!(Archive::parse(&file), Err(Error::TooLarge { .. })));
    file[4] = 2;
    assert!(matches!(Archive::parse(&file), Err(Error::UnsupportedArchive(2))));
}

proptest! {
    #[test]
    fn any_table_is_read_or_refused(table in prop::collection::vec(any::<u8>(), 0..200)) {
        let file = [&b"KPAK\x01\0\0\0\x10\0\0\0\0\0\0\0"[..], &table].concat();
        prop_assert!(find_images(&file).all(|image| image.is_err()));
    }
}
