//! What a checked run found: the document behind `--report`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use wavetrap_code::without_template_arguments;

use crate::{Finding, Gaps, Location};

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

/// What stays the same from one process or machine to the next: no address, and no folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    Line(String, u32),
    /// For code with no line information.
    Function(Option<String>),
}

fn place(location: &Location) -> Place {
    match (&location.file, location.line) {
        (Some(file), Some(line)) => Place::Line(file.rsplit('/').next().unwrap_or(file).into(), line),
        _ => Place::Function(location.symbol.as_deref().map(template_name)),
    }
}

/// The same for all instances of a template: `ns::f`, for `void ns::f<int>(int*)`.
fn template_name(kernel: &str) -> String {
    let name = without_template_arguments(kernel).replace("(anonymous namespace)", "");
    name.split('(').next().and_then(|name| name.split_whitespace().next_back()).unwrap_or_default().into()
}

impl Report {
    /// One finding for each cause, with the counts added up. The checks are those that ran everywhere.
    pub fn merge(reports: Vec<Report>) -> Report {
        let (mut merged, mut causes, mut notes) = (Report::default(), HashMap::new(), HashSet::new());
        let mut excused = BTreeMap::new();
        for (number, report) in reports.into_iter().enumerate() {
            if number == 0 {
                (merged.checks, merged.seed) = (report.checks.clone(), report.seed);
            }
            merged.checks.retain(|check| report.checks.contains(check));
            merged.seed = merged.seed.filter(|_| merged.seed == report.seed);
            merged.dispatches.extend(report.dispatches);
            merged.captures.extend(report.captures);
            merged.gaps.extend(report.gaps);
            for Excused { rule, count } in report.excused {
                let total: &mut u64 = excused.entry(rule).or_default();
                *total = total.saturating_add(count);
            }
            merged.approximate_instructions.extend(report.approximate_instructions);
            merged.notes.extend(report.notes.into_iter().filter(|note| notes.insert(note.clone())));
            let mut repeats = HashMap::new();
            for finding in report.findings {
                let others = finding.related.iter().take(1).map(|related| &related.location);
                let mut places: Vec<_> = others.chain([&finding.location]).map(place).collect();
                places.sort();
                // One report may have several findings on a line, such as for two buffers.
                let cause = (finding.kind, finding.kernel.as_deref().map(template_name), places);
                let repeat = *repeats.entry(cause.clone()).and_modify(|count| *count += 1).or_insert(0);
                let index = *causes.entry((cause, repeat)).or_insert(merged.findings.len());
                match merged.findings.get_mut(index) {
                    Some(known) => {
                        known.count = known.count.saturating_add(finding.count);
                        known.wave_count = known.wave_count.saturating_add(finding.wave_count);
                    }
                    None => merged.findings.push(finding),
                }
            }
        }
        merged.excused = excused.into_iter().map(|(rule, count)| Excused { rule, count }).collect();
        merged.approximate_instructions.sort();
        merged.approximate_instructions.dedup();
        merged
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
        }
        /// What tells a report from wavetrap's other documents.
        #[derive(Deserialize)]
        struct Shape {
            findings: Vec<serde::de::IgnoredAny>,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Header { version } = serde_json::from_slice(bytes)?;
        if version != JSON_VERSION {
            return Err(ReportError::UnknownVersion(version));
        }
        // They are counted before any is built, since `{}` can stand for a record of hundreds of bytes.
        let records = bytes.iter().filter(|&&byte| byte == b'{').count();
        if records > MAX_RECORDS || serde_json::from_slice::<Shape>(bytes)?.findings.len() > MAX_FINDINGS {
            return Err(ReportError::TooLarge);
        }
        Ok(serde_json::from_slice(bytes)?)
    }
}
