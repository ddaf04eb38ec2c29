//! Every rendering of the model.
//!
//! Text from users' files (symbols, paths, source and dump lines) passes through [`clean`] or [`html::escape`] on its
//! way out, so that it can drive neither a terminal nor a browser.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod disasm;
mod finding;
pub mod html;
mod numbers;
mod report_page;
mod sarif;
mod stored;
mod text;
mod waves;

pub use disasm::{ListedFunction, ListingOptions, keep_named, left_out, write_listing, write_listing_json};
pub use finding::{Remark, other_kernels, remarks, sampling, write_finding, write_omission, write_report, write_tally};
pub use numbers::{NumberFormat, write_lanes};
pub use stored::{snapshot_contents, write_report_file};
pub use text::{Colours, Style, Tone, clean, clean_keeping, short_path, with_short_names};
pub use waves::{Format, RegisterFilter, View, WaveFilter, write_waves};
