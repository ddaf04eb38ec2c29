//! Statistics as text, JSON, CSV and HTML, and dispatches in other tools' formats.
//!
//! `sheets` lays the figures out as tables of plain cells, which text and HTML both print.

mod csv;
mod foreign;
mod html;
pub(crate) mod json;
mod sheets;
mod text;

use std::io::{self, Write};
use std::path::Path;

use wavetrap_files::{with_process_id, write_atomically};
use wavetrap_report::Style;

use crate::compare::Comparison;
use crate::error::Error;
use crate::kernel::KernelStats;
use crate::rocprof::Unjoined;
use crate::run::Run;

/// An HTML page has curves and listings for this many kernels, the first in its order.
pub const MAX_KERNELS_IN_DETAIL: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Csv,
    Html,
}

/// How much text says about each kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Row,
    Resources,
    Instructions,
}

#[derive(Clone, Copy, Default)]
pub struct Statistics<'a> {
    pub kernels: &'a [KernelStats],
    pub unjoined: &'a [Unjoined],
    /// What could not be read.
    pub problems: &'a [Error],
}

impl Statistics<'_> {
    pub fn write(&self, out: &mut dyn Write, format: Format, detail: Detail, style: Style) -> io::Result<()> {
        match format {
            Format::Text => text::write_statistics(out, self, detail, style),
            Format::Json => json::write_statistics(out, self),
            Format::Csv => csv::write_statistics(out, self),
            Format::Html => html::write_statistics(out, self, None),
        }
    }
}

impl Comparison {
    pub fn write(&self, out: &mut dyn Write, format: Format, style: Style) -> io::Result<()> {
        match format {
            Format::Text => text::write_comparison(out, self, style),
            Format::Json => json::write_comparison(out, self),
            Format::Csv => csv::write_comparison(out, self),
            Format::Html => html::write_comparison(out, self),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunFormat {
    Text,
    Json,
    Html,
    CodeXlCsv,
    CodeXlOccupancy,
    KernelTrace,
    Timeline,
}

impl RunFormat {
    /// The first that fits decides.
    const ENDINGS: [(&str, RunFormat); 8] = [
        ("trace.json", RunFormat::Timeline),
        (".pftrace", RunFormat::Timeline),
        (".json", RunFormat::Json),
        ("trace.csv", RunFormat::KernelTrace),
        (".csv", RunFormat::CodeXlCsv),
        (".occupancy", RunFormat::CodeXlOccupancy),
        (".html", RunFormat::Html),
        (".txt", RunFormat::Text),
    ];

    pub fn of(path: &Path) -> Result<RunFormat, String> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let found = Self::ENDINGS.iter().find(|(ending, _)| name.ends_with(ending));
        let endings = || Self::ENDINGS.map(|(ending, _)| ending).join(", ");
        found
            .map(|(_, format)| *format)
            .ok_or_else(|| format!("the ending chooses the format; use one of {}", endings()))
    }
}

impl Run {
    /// The ending chooses the format, and `%p` becomes the process id.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let format = RunFormat::of(path).map_err(io::Error::other)?;
        write_atomically(&with_process_id(path), |out| self.write(out, format))
    }

    /// What `--profile` prints. Without profiles, nothing.
    pub fn write_profiles(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        text::write_profiles(out, self, style)
    }

    fn write(&self, out: &mut dyn Write, format: RunFormat) -> io::Result<()> {
        match format {
            RunFormat::Text => text::write_run(out, self),
            RunFormat::Json => json::write_run(out, self),
            RunFormat::Html => {
                html::write_statistics(out, &Statistics { kernels: &self.kernels, ..Statistics::default() }, Some(self))
            }
            RunFormat::CodeXlCsv => foreign::write_codexl_csv(out, self),
            RunFormat::CodeXlOccupancy => foreign::write_codexl_occupancy(out, self),
            RunFormat::KernelTrace => foreign::write_kernel_trace(out, self),
            RunFormat::Timeline => foreign::write_timeline(out, self),
        }
    }
}
