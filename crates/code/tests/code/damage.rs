//! No file may cause a panic, a hang or a huge allocation.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wavetrap_code::{find_images, load_kernel};
use wavetrap_testkit::Build;

use crate::{HIP, OPENCL, archives, containers};

/// Uses everything that can be read, and gives the number of objects that parsed.
fn use_everything(file: &[u8]) -> usize {
    let _ = load_kernel(file, None, "scale");
    wavetrap_code::target_ids(file);
    let objects: Vec<_> = find_images(file).filter_map(|image| image.ok()?.parse().ok()).collect();
    for code in &objects {
        if code.image_size() < 1 << 24 {
            let _ = code.write_image(1 << 40, &mut vec![0; code.image_size() as usize], |_| None);
        }
        let info = code.debug_info();
        for kernel in code.kernels() {
            assert_eq!(code.bytes_at(kernel.entry_address, 1).len(), 1);
            for address in (kernel.entry_address..).step_by(16).take(16) {
                let _ = (info.frames(address), info.nearest_line(address), info.prologue_end(address));
                let _ = code.symbol_at(address);
            }
        }
        let _ = (info.addresses_of_line("kernel.cl", 2), code.functions().count());
    }
    objects.len()
}

fn samples() -> [Vec<u8>; 6] {
    let opencl = Build::opencl(OPENCL);
    let [plain, compressed] = [None, Some(3)].map(containers::bundle);
    let archive = archives::sample(true, |_| {});
    [
        opencl.bytes("gfx1100"),
        opencl.flag("-c").bytes("gfx1100"),
        Build::hip(HIP).bytes("gfx90a"),
        plain,
        compressed,
        archive,
    ]
}

#[test]
fn changed_bytes_never_panic() {
    let byte = prop_oneof![Just(0), Just(0xff), Just(0x80), any::<u8>()];
    let changes = prop::collection::vec((any::<Index>(), byte, 1..9usize), 1..6);
    for sample in samples() {
        assert!(use_everything(&sample) > 0);
        let config = Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&changes, |changes| {
            let mut file = sample.clone();
            for (index, byte, length) in changes {
                let start = index.index(file.len());
                file[start..].iter_mut().take(length).for_each(|place| *place = byte);
            }
            use_everything(&file);
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_cut_file_is_reported() {
    for sample in samples() {
        for length in (24..sample.len()).step_by(97) {
            assert!(find_images(&sample[..length]).any(|image| image.is_err()), "cut at {length}");
        }
    }
}
