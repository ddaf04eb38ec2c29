//! What a checked run found: the document behind `--report`.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::{Finding, Gap, Gaps};

/// The `version` of every JSON document that wavetrap writes.
pub const JSON_VERSION: u32 = 1;
const MAX_FINDINGS: usize = 100_000;
/// Dispatches, findings, places and frames.
const MAX_RECORDS: usize = 4_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// What was asked for and went unchecked.
    pub gaps: Gaps,
    pub findings: Vec<Finding>,
    pub dispatches: Vec<Dispatch>,
    /// The code that `lint` has read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linted: Option<Linted>,
    /// The names of the checks that ran. With none, no findings does not mean clean.
    pub checks: Vec<String>,
    /// Instructions that ran and whose results can differ from a card's in the last bits.
    pub approximate_instructions: Vec<String>,
    /// The seed of the schedule, if one was fixed.
    pub seed: Option<u64>,
    /// Whatever else limits what the report shows.
    pub notes: Vec<String>,
    /// The dispatches that were saved to be run again.
    pub captures: Vec<SavedCapture>,
    /// The exceptions that the checks made.
    pub excused: Vec<Excused>,
    /// Where wavetrap was started. Paths below it mean the same in another checkout.
    pub directory: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Linted {
    pub kernels: u64,
    pub instructions: u64,
}

impl Linted {
    pub fn add(&mut self, other: Linted) {
        self.kernels = self.kernels.saturating_add(other.kernels);
        self.instructions = self.instructions.saturating_add(other.instructions);
    }
}

/// How often a check held back because of one rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excused {
    pub rule: String,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedCapture {
    pub file: String,
    pub kernel: String,
    /// The schedule that it ran with.
    pub seed: Option<u64>,
    /// Whether it ran with `--matrix exact`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact_matrices: bool,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    pub kernel: String,
    pub target: Option<String>,
    /// The GPU that ran it, if the machine has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u8>,
    /// In work-groups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    pub wave_size: Option<u8>,
    /// For each work-group, static and dynamic together.
    pub lds_bytes: Option<u32>,
    /// How many waves were started.
    pub waves: Option<u64>,
    /// How many work-groups had more than their bounds checked, if only a sample did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled_groups: Option<u64>,
    /// Wave-instructions executed.
    pub instructions: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("this is not a wavetrap report ({0}); `--report FILE.json` writes one")]
    Malformed(serde_json::Error),
    #[error("this report has version {0}, and this wavetrap reads version {JSON_VERSION}; update wavetrap")]
    UnknownVersion(u32),
    #[error("this report is over the limit of {MAX_FINDINGS} findings or {MAX_RECORDS} records; split the run")]
    TooLarge,
}

/// By hand, so that the cause is in the message and is not shown again as its source.
impl From<serde_json::Error> for ReportError {
    fn from(error: serde_json::Error) -> ReportError {
        ReportError::Malformed(error)
    }
}

impl Report {
    /// Whether any kernel ran, or was read by `lint`.
    pub fn has_kernels(&self) -> bool {
        !self.dispatches.is_empty() || self.linted.is_some_and(|linted| linted.kernels > 0)
    }

    /// The gaps that the report's findings do not account for.
    pub fn unexplained_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| !gap.follows_finding || self.findings.is_empty())
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'a> {
            version: u32,
            complete: bool,
            #[serde(flatten)]
            report: &'a Report,
        }
        let document = Document { version: JSON_VERSION, complete: self.gaps.is_empty(), report: self };
        serde_json::to_writer_pretty(&mut *out, &document)?;
        writeln!(out)
    }

    pub fn from_json(bytes: &[u8]) -> Result<Report, ReportError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
            complete: Option<bool>,
        }
        /// What tells a report from wavetrap's other documents.
        #[derive(Deserialize)]
        struct Shape {
            findings: Vec<serde::de::IgnoredAny>,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Header { version, complete } = serde_json::from_slice(bytes)?;
        if version != JSON_VERSION {
            return Err(ReportError::UnknownVersion(version));
        }
        // They are counted before any is built, since `{}` can stand for a record of hundreds of bytes.
        let records = bytes.iter().filter(|&&byte| byte == b'{').count();
        if records > MAX_RECORDS || serde_json::from_slice::<Shape>(bytes)?.findings.len() > MAX_FINDINGS {
            return Err(ReportError::TooLarge);
        }
        let mut report: Report = serde_json::from_slice(bytes)?;
        if complete == Some(false) && report.gaps.is_empty() {
            report.gaps.add("a report is marked as incomplete, and gives no reason", 1);
        }
        Ok(report)
    }
}
