//! Containers, ELF, metadata, DWARF, markers, the disassembly and liveness.
#![no_main]

use wavetrap_report::{ListedFunction, ListingOptions, write_listing};
use wavetrap_stats::Listing;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    wavetrap_code::target_ids(file);
    for code in wavetrap_code::find_images(file).flatten().filter_map(|image| image.parse().ok()) {
        for kernel in code.kernels() {
            code.debug_info().frames(kernel.entry_address);
            code.debug_info().nearest_line(kernel.entry_address + 8);
            Listing::of(&code, kernel).spill_lines();
        }
        wavetrap_print::find_markers(&code);
        let options = ListingOptions { encodings: true, source: true, ..ListingOptions::default() };
        write_listing(&mut std::io::sink(), &ListedFunction::all(&code), options).unwrap();
        if code.image_size() < 1 << 24 {
            let _ = code.write_image(1 << 32, &mut vec![0; code.image_size() as usize], |_| Some(0));
        }
    }
});
