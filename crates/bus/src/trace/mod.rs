//! AXI ports in a waveform.
//!
//! [`find`] works on names, so that only the signals of ports are loaded, and then settles clocks and aliases from
//! their values. [`check`] replays each port cycle by cycle.

mod check;
mod diagram;
pub(crate) mod ending;
mod find;
mod options;
mod timeline;
mod wire;

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;
use wellen::{FileFormat, LoadOptions, SignalRef, viewers};

pub use options::Options;

use crate::error::{Error, Result};
use crate::model::{Port, Report, Source};
use crate::rules::Rule;
use timeline::{Timeline, Times};
use wire::{Sampler, Signals};

/// Smaller files load at once on one thread, where `wellen` does not have to guess where a time step starts.
const THREADED_BYTES: u64 = 16 << 20;

pub(crate) fn damaged(cause: &str) -> Error {
    let cause: String = cause.replace('\n', " ").chars().take(200).collect();
    Error::Damaged(format!(
        "the trace is damaged or cut short ({cause}): write it again and let the simulator close it, or \
         convert it to VCD if a viewer can open it"
    ))
}

fn load_error(error: wellen::WellenError) -> Error {
    match error {
        // For an FST file without its last blocks, `wellen` looks for a side file and fails to open that.
        wellen::WellenError::Io(_) | wellen::WellenError::UnknownFileFormat => damaged("parts of it are missing"),
        wellen::WellenError::FailedToLoad(_, cause) => damaged(&cause),
    }
}

/// Checks every AXI port in a VCD, FST or GHW file.
///
/// A damaged file can crash the process. See [`crate::contain`].
pub fn check(path: &Path, options: &Options) -> Result<Report> {
    let is_a_rule = |pattern: &&String| Rule::all().any(|rule| options::matches(pattern, &rule.name(), '_'));
    if let Some(pattern) = options.ignored.iter().find(|pattern| !is_a_rule(pattern)) {
        return Err(Error::Options(format!("no rule is named `{pattern}`: --rules lists them")));
    }
    let multi_thread = path.metadata().map_err(Error::reading(path))?.len() > THREADED_BYTES;
    let load = LoadOptions { multi_thread, remove_scopes_with_empty_name: true };
    let header = viewers::read_header_from_file(path, &load).map_err(load_error)?;
    let hierarchy = header.hierarchy;
    let found = find::by_name(&hierarchy, options)?;
    let no_values = || damaged("it declares signals but holds no values");
    if header.file_format == FileFormat::Vcd && header.body_len < 2 {
        return Err(no_values());
    }
    let mut body = viewers::read_body(header.body, &hierarchy, None).map_err(load_error)?;
    if body.time_table.is_empty() {
        return Err(no_values());
    }
    let wanted: Vec<SignalRef> = found.ports.iter().flat_map(find::Found::signals).collect();
    let loaded = body.source.load_signals(&wanted, &hierarchy, multi_thread);
    let signals: Signals = loaded.into_iter().map(|signal| (signal.signal_ref(), signal)).collect();

    let times = Times { table: &body.time_table, scale: hierarchy.timescale() };
    let mut report = Report::new(Source::Waveform);
    report.timescale = times.scale.map(|_| times.text(1));
    report.ports = check_ports(find::without_aliases(found.ports, &signals), &signals, times, options);
    report.notes = found.notes;
    if !report.ports.iter().any(|port| port.checked) {
        let reasons = report.ports.iter().take(10).map(|port| format!("\n  {}: {}", port.name, port.notes.join("; ")));
        return Err(Error::NothingFound(format!("no port could be checked:{}", reasons.collect::<String>())));
    }
    Ok(report.concluded())
}

fn check_ports(ports: Vec<find::Found>, signals: &Signals, times: Times<'_>, options: &Options) -> Vec<Port> {
    let clocks: Vec<_> = ports.par_iter().map(|port| find::choose_clock(port, signals, times.table)).collect();
    let mut edges = HashMap::new();
    for clock in clocks.iter().flatten() {
        let list = || wire::edges(&Sampler::new(&clock.wire, signals), clock.level).collect::<Vec<_>>();
        edges.entry((&clock.wire.slices, clock.level)).or_insert_with(list);
    }
    let check_one = |(port, clock): (&find::Found, &Option<&find::Control>)| {
        let Some(clock) = clock else {
            let note = "no clock that ticks was found: name it with --clock".into();
            return Port { unreadable: true, notes: vec![note], ..port.blank() };
        };
        let timeline = Timeline { times, edges: &edges[&(&clock.wire.slices, clock.level)] };
        check::port(port, clock, signals, timeline, options)
    };
    ports.par_iter().zip(&clocks).map(check_one).collect()
}
