//! The one sentence that a report leads with.
//!
//! A hang comes before a violation, as it is what the user is looking at, but it names the violation that may have
//! caused it. A report that checked nothing is never "clean".

use serde::{Deserialize, Serialize};
use wavetrap_model::counted;

use crate::axi::Side;
use crate::model::{Port, Report, Source, Violation, Wait};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerdictKind {
    Hang,
    Violation,
    StrayAddress,
    /// Part of the input could not be judged.
    Unreadable,
    /// Requests are open, but not for long enough to call it a hang.
    Unfinished,
    Clean,
    #[default]
    Unchecked,
}

impl VerdictKind {
    pub fn is_finding(self) -> bool {
        matches!(self, VerdictKind::Hang | VerdictKind::Violation | VerdictKind::StrayAddress)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub kind: VerdictKind,
    pub message: String,
    pub port: Option<String>,
    pub side: Option<Side>,
    pub since: Option<u64>,
}

impl Verdict {
    pub(crate) fn on(report: &Report) -> Verdict {
        let violation = first_violation(report);
        let stray = report.ports.iter().find_map(|port| Some((port, *port.stray_addresses.first()?)));
        let stray = stray.map(|(port, address)| (port, format!("its last address, {address}, is in no bank in use")));
        let hang = root_wait(report, true).map(|(port, wait)| Verdict::waiting(VerdictKind::Hang, port, wait));
        let hang = hang.or_else(|| {
            let message = "the design's deadlock detector has fired: its kernels wait for each other's streams";
            (report.deadlock == Some(true)).then(|| Verdict::general(VerdictKind::Hang, message.into()))
        });
        if let Some(mut verdict) = hang {
            if let Some((port, violation)) = violation.filter(|(_, violation)| !violation.timeout) {
                verdict.message += &format!(". A likely cause, on {}: {}", port.name, breach(violation));
            } else if let Some((port, text)) = stray {
                verdict.message += &format!(". A likely cause, on {}: {text}", port.name);
            }
            return verdict;
        }
        if let Some((port, violation)) = violation {
            let verdict = Verdict::about(VerdictKind::Violation, port, &breach(violation));
            return Verdict { side: Some(violation.side), since: violation.time, ..verdict };
        }
        if let Some((port, text)) = stray {
            return Verdict { side: Some(Side::Master), ..Verdict::about(VerdictKind::StrayAddress, port, &text) };
        }
        if let Some(port) = report.ports.iter().find(|port| port.unreadable) {
            return Verdict::about(VerdictKind::Unreadable, port, &port.notes.join("; "));
        }
        match root_wait(report, false) {
            Some((port, wait)) => Verdict::waiting(VerdictKind::Unfinished, port, wait),
            None => Verdict::without_findings(report),
        }
    }

    fn without_findings(report: &Report) -> Verdict {
        let ports = |count: usize| counted(count as u64, "port");
        let checked = report.ports.iter().filter(|port| port.checked).count();
        if report.source == Source::Xclbin {
            let message = match report.monitors.len() as u64 {
                0 => "no debug IP: link with `v++ --profile.data` for counters, `--debug.protocol` for checkers".into(),
                count => format!("{} in the design; `--live` reads them on a card", counted(count, "debug core")),
            };
            return Verdict::general(VerdictKind::Unchecked, message);
        }
        if checked == 0 {
            let message = "nothing is seen to be stuck, but no protocol checker was read".into();
            return Verdict::general(VerdictKind::Unchecked, message);
        }
        // A test bench that never leaves reset, or a dump that stops too early, must not pass for a good run.
        if report.source == Source::Waveform && !report.ports.iter().any(has_traffic) {
            let message = format!("no violation, but nothing was transferred on {}", ports(checked));
            return Verdict::general(VerdictKind::Unchecked, message);
        }
        let mut message = format!("no violation on {}", ports(checked));
        if checked < report.ports.len() {
            message += &format!("; {} not checked", ports(report.ports.len() - checked));
        }
        Verdict::general(VerdictKind::Clean, message)
    }

    fn general(kind: VerdictKind, message: String) -> Verdict {
        Verdict { kind, message, ..Verdict::default() }
    }

    fn about(kind: VerdictKind, port: &Port, text: &str) -> Verdict {
        Verdict { port: Some(port.name.clone()), ..Verdict::general(kind, format!("{}: {text}", port.name)) }
    }

    fn waiting(kind: VerdictKind, port: &Port, wait: &Wait) -> Verdict {
        Verdict { side: wait.side, since: wait.since, ..Verdict::about(kind, port, &wait.message) }
    }
}

fn has_traffic(port: &Port) -> bool {
    let beats = port.stream.as_ref().and_then(|stream| stream.beats);
    let counts = [port.write_bytes, port.read_bytes, port.write_transactions, port.read_transactions, beats];
    port.last_write_address.or(port.last_read_address).is_some() || counts.into_iter().flatten().any(|count| count > 0)
}

fn breach(violation: &Violation) -> String {
    let when = violation.time_text.as_ref().map(|time| format!(" at {time}")).unwrap_or_default();
    format!("the {} broke {}{when}", violation.side, violation.rule)
}

fn first_violation(report: &Report) -> Option<(&Port, &Violation)> {
    let all = report.ports.iter().flat_map(|port| port.violations.iter().map(move |violation| (port, violation)));
    all.min_by_key(|(_, violation)| (violation.timeout, violation.time, !violation.first))
}

/// The oldest wait. A request that passes through an interconnect is open on every port along its way, so it is
/// followed to the last port that it reached.
fn root_wait(report: &Report, hang: bool) -> Option<(&Port, &Wait)> {
    let all = report.ports.iter().flat_map(|port| port.waits.iter().map(move |wait| (port, wait)));
    let all = all.filter(|(_, wait)| wait.hang == hang);
    let oldest = all.clone().min_by_key(|(_, wait)| (wait.since, wait.side.is_none()))?;
    let is_further_on = |(port, wait): &(&Port, &Wait)| {
        let is_same_request = wait.address.is_some() && wait.address == oldest.1.address;
        is_same_request && wait.since > oldest.1.since && port.name != oldest.0.name
    };
    let further = all.filter(is_further_on).max_by_key(|(_, wait)| wait.since);
    Some(further.filter(|_| oldest.1.side == Some(Side::Slave)).unwrap_or(oldest))
}
