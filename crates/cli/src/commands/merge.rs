//! `wavetrap merge`

use std::path::PathBuf;

use anyhow::Context;
use wavetrap_files::Content;
use wavetrap_model::Report;
use wavetrap_system::Suppressions;

use super::emulation;
use crate::console::Status;
use crate::overwriting::check_outputs;

const MAX_REPORT_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// JSON files that --report wrote, in any process or on any machine
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Save the merged report as JSON, or as SARIF or HTML by the file's ending
    #[arg(long, value_name = "FILE", value_parser = crate::values::output())]
    report: Option<PathBuf>,
    #[command(flatten)]
    gate: emulation::Gate,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let inputs = args.files.iter().map(PathBuf::as_path).chain(args.gate.inputs());
    check_outputs(inputs, args.report.as_deref().into_iter().chain(args.gate.output()))?;
    let read = |path: &PathBuf| {
        let report = Content::up_to(MAX_REPORT_BYTES, path).map_err(anyhow::Error::from);
        let report = report.and_then(|bytes| Ok(Report::from_json(&bytes)?));
        report.with_context(|| path.display().to_string())
    };
    let mut reports = args.files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let here = emulation::working_directory();
    let suppressions = args.gate.suppressions();
    let mut suppressed = Vec::new();
    for report in &mut reports {
        // Before the merge, while each finding still has its own kernel and callers.
        let findings = suppressions.apply(report);
        suppressed.push(Report { findings, directory: report.directory.clone(), ..Report::default() });
        here.as_ref().inspect(|here| report.move_to(here));
    }
    let mut report = Report::merge(reports);
    report.notes.extend(Suppressions::note(Report::merge(suppressed).findings.len()));
    args.gate.publish(&report, args.report.as_deref())
}
