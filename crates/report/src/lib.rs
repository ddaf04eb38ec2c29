//! Every rendering of the model.
//!
//! Text from users' files (symbols, paths, source and dump lines) passes through [`clean`] or [`html::escape`] on its
//! way out, so that it can drive neither a terminal nor a browser.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod atomic;
mod content;
mod disasm;
mod finding;
pub mod html;
mod numbers;
mod report_page;
mod sarif;
mod save;
mod split_library;
mod text;
mod waves;

pub use atomic::{standard_stream_at, write_atomically};
pub use content::Content;
pub use disasm::{ListedFunction, ListingOptions, keep_named, left_out, write_listing, write_listing_json};
pub use finding::{
    Remark, other_kernels, remarks, sampling, write_finding, write_notes, write_omission, write_report, write_tally,
};
pub use numbers::{NumberFormat, write_lanes};
pub use save::{save_report, save_snapshot, snapshot_contents, with_process_id};
pub use split_library::installed_target_ids;
pub use text::{Colours, Style, Tone, clean, short_path, with_short_names};
pub use waves::{Format, RegisterFilter, View, WaveFilter, write_waves};
