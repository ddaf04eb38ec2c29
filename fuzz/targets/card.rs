//! A scan of a simulated card that gives some wrong words: in its configuration, waves, rings, page tables and code.
//!
//! The first byte chooses the family. Each eight after it change one word of one of the reads that are not all zeros.
#![no_main]

use std::cell::Cell;
use std::rc::Rc;

use wavetrap_amdgpu::{Options, scan};
use wavetrap_model::Family;
use wavetrap_simcard::{Driver, Gpu, example};

#[path = "../../crates/amdgpu/tests/live/simulated.rs"]
mod simulated;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&family, changes)) = input.split_first() else { return };
    let family = Family::ALL[usize::from(family) % Family::ALL.len()];
    let (changes, reads) = (changes.as_chunks::<8>().0.to_vec(), Cell::new(0u8));
    let tamper = move |bytes: &mut [u8]| {
        if bytes.len() >= 4 && bytes.iter().any(|&byte| byte != 0) {
            let (read, words) = (reads.replace(reads.get().wrapping_add(1)), bytes.as_chunks_mut::<4>().0);
            for &[_, _, low, high, ref mask @ ..] in changes.iter().filter(|change| change[0] % 64 == read) {
                let word = &mut words[usize::from(u16::from_le_bytes([low, high])) % words.len()];
                *word = (u32::from_le_bytes(*word) ^ u32::from_le_bytes(*mask)).to_le_bytes();
            }
        }
    };
    let driver = Driver::new(Gpu::from_snapshot(&example(family, 2)));
    let scanned = simulated::open(&driver, Rc::new(tamper)).and_then(|card| scan(&card, &Options::default()));
    if let Ok(scanned) = scanned {
        wavetrap_fuzz::show_in_some_format(&scanned.snapshot, input.len());
    }
});
