//! What a checked run found: the document behind `--report`.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::Finding;

/// The `version` of every JSON document that wavetrap writes.
pub const JSON_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub dispatches: Vec<Dispatch>,
    /// The names of the checks that ran. With none, no findings does not mean clean.
    pub checks: Vec<String>,
    /// Instructions that ran and whose results can differ from a card's in the last bits.
    pub approximate_instructions: Vec<String>,
    /// The seed of the schedule, if one was fixed.
    pub seed: Option<u64>,
    /// Whatever else limits what the report shows.
    pub notes: Vec<String>,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    pub kernel: String,
    pub target: Option<String>,
    /// In work-groups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    pub wave_size: Option<u8>,
    /// For each work-group, static and dynamic together.
    pub lds_bytes: Option<u32>,
    /// How many waves were started.
    pub waves: Option<u64>,
    /// Wave-instructions executed.
    pub instructions: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("this is not a wavetrap report ({0}); `--report FILE.json` writes one")]
    Malformed(#[from] serde_json::Error),
    #[error("this report has version {0}, and this wavetrap reads version {JSON_VERSION}; update wavetrap")]
    UnknownVersion(u32),
}

impl Report {
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'a> {
            version: u32,
            #[serde(flatten)]
            report: &'a Report,
        }
        serde_json::to_writer_pretty(&mut *out, &Document { version: JSON_VERSION, report: self })?;
        writeln!(out)
    }

    pub fn from_json(bytes: &[u8]) -> Result<Report, ReportError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        /// What tells a report from wavetrap's other documents.
        #[derive(Deserialize)]
        struct Shape {
            #[serde(rename = "findings")]
            _findings: serde::de::IgnoredAny,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice::<Header>(bytes)?.version {
            JSON_VERSION => Ok(serde_json::from_slice::<Shape>(bytes).and_then(|_| serde_json::from_slice(bytes))?),
            other => Err(ReportError::UnknownVersion(other)),
        }
    }
}
