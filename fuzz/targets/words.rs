//! The words of a command line: a kernel's arguments, places, probes, filters and cards.
#![no_main]

use wavetrap_code::CodeObject;
use wavetrap_fuzz::{ARGUMENTS, ROW_SUMS, launch};
use wavetrap_system::printing::PrintOptions;
use wavetrap_system::{Device, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<wavetrap_amdgpu::CardName>();
    let _ = text.parse::<wavetrap_amdgpu::Commands>();
    let _ = text.parse::<wavetrap_bus::card::Kind>();
    let _ = text.parse::<wavetrap_system::Checks>();
    let _ = text.parse::<wavetrap_report::NumberFormat>();
    let _ = text.parse::<wavetrap_report::RegisterFilter>();
    let _ = text.parse::<wavetrap_report::WaveFilter>();
    let _ = text.parse::<wavetrap_stats::SortKey>();
    let print = PrintOptions { registers: text.parse().into_iter().collect(), buffer_bytes: None };
    let breakpoints = text.parse().into_iter().collect();
    let device = Device::new(Options { breakpoints, print, threads: Some(1), ..Options::default() });
    // An argument that names a file is the business of the target `array`.
    let own = launch(text).filter(|launch| launch.arguments.iter().all(|argument| argument.input().is_none()));
    let _ =
        own.or_else(|| launch(ARGUMENTS)).unwrap().prepare(&device, "fuzz", CodeObject::parse(ROW_SUMS).unwrap(), 0);
});
