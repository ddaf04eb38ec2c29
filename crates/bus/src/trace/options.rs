//! What the user can say about a trace: which ports, their clocks and resets, and which rules apply.

use wildmatch::WildMatch;

use crate::rules::Rule;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Patterns for the names of the ports to check. None means all.
    pub ports: Vec<String>,
    /// `[PORT=]SIGNAL[:falling]`
    pub clocks: Vec<String>,
    /// `[PORT=]SIGNAL[:low|:high]`, or `[PORT=]none`
    pub resets: Vec<String>,
    /// `PORT.ROLE=SIGNAL[MSB:LSB]`, where the slice is optional.
    pub signals: Vec<String>,
    /// Patterns for the names of the rules to leave out.
    pub ignored: Vec<String>,
    /// The time limit in clock cycles. Zero turns timeouts and hangs off.
    pub max_wait: Option<u64>,
    /// The longest burst that the link is configured for.
    pub max_burst: Option<u64>,
    pub no_narrow: bool,
    /// Apply AMD's demands on reset, which go beyond the protocol.
    pub xilinx_reset: bool,
}

/// Without `max_wait`, a wait is measured against the longest of its kind that came to an end, times this factor, and
/// against these floors. The one for a hang is low because a test bench often gives up early.
const PATIENCE: u64 = 4;
const MIN_TIMEOUT_CYCLES: u64 = 1024;
const MIN_HANG_CYCLES: u64 = 64;

impl Options {
    /// How long a wait may last before it breaks a rule, if the longest that ended took `usual`.
    pub(super) fn time_limit(&self, usual: u64) -> u64 {
        self.limit(usual, MIN_TIMEOUT_CYCLES)
    }

    /// How long a wait that is open at the end may have lasted without being a hang.
    pub(super) fn hang_limit(&self, usual: u64) -> u64 {
        self.limit(usual, MIN_HANG_CYCLES)
    }

    fn limit(&self, usual: u64, floor: u64) -> u64 {
        match self.max_wait {
            Some(0) => u64::MAX,
            Some(limit) => limit,
            None => usual.saturating_mul(PATIENCE).max(floor),
        }
    }

    pub(super) fn ignores(&self, rule: Rule) -> bool {
        self.ignored.iter().any(|pattern| matches(pattern, &rule.name(), '_'))
    }
}

/// Whether `pattern` is the whole of `name`, or its end after a `separator`. `*` and `?` are wildcards, and case
/// is ignored.
pub(super) fn matches(pattern: &str, name: &str, separator: char) -> bool {
    let pattern = pattern.trim_start_matches(['/', '.']).trim_end_matches('_').replace('/', ".").to_lowercase();
    let name = name.to_lowercase();
    let mut starts = std::iter::once(0).chain(name.match_indices(separator).map(|(at, _)| at + 1));
    let pattern = WildMatch::new(&pattern);
    starts.any(|start| pattern.matches(&name[start..]))
}
