//! Sets up the checks for one dispatch.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use wavetrap_code::{is_copy_kernel, is_fill_kernel, is_housekeeping};
use wavetrap_machine::{Dispatch, Instructions, Observer};

use crate::by_type::ByType;
use crate::checkers::uninit::LateFinding;
use crate::checkers::{AllCheckers, Check};
use crate::context::Context;
use crate::findings::Findings;
use crate::heap::{self, StandIn};
use crate::inputs;
use crate::ledger::Ledger;
use crate::monitor::{Monitor, Monitored};
use crate::policy::Rule;
use crate::selection::Checks;
use crate::timeline::Stream;

/// Which checks one dispatch gets.
#[derive(Clone, Copy)]
pub struct Scope {
    pub checks: Checks,
    /// Those of other dispatches, which may read what this one writes.
    pub device_checks: Checks,
    /// Only this many work-groups get more than their bounds checked.
    pub sample_groups: Option<u64>,
}

impl Scope {
    /// A runtime's own kernel has its bounds checked. If it copies or fills, it takes part in races, and unwritten
    /// bytes are followed through it.
    fn for_runtime(self, findings: &Findings, kernel: &str) -> Scope {
        let mut checks = self.checks.only(Check::Bounds);
        if checks != self.checks {
            findings.excuses.count(Rule::RuntimeKernel);
        }
        if is_copy_kernel(kernel) && self.device_checks.has(Check::Uninit) {
            checks = checks.with(Check::Uninit);
        }
        if (is_copy_kernel(kernel) || is_fill_kernel(kernel)) && self.device_checks.has(Check::Races) {
            checks = checks.with(Check::Races);
        }
        Scope { checks, sample_groups: None, ..self }
    }
}

/// The checks of one dispatch.
#[derive(Clone)]
pub struct Checkers(pub(crate) Arc<Monitored>);

impl Checkers {
    /// With no `stream`, the dispatch is ordered after everything.
    pub fn new(
        scope: Scope,
        findings: &Arc<Findings>,
        ledger: &Arc<Ledger>,
        dispatch: &Dispatch,
        stream: Option<&mut Stream>,
    ) -> Checkers {
        let name = &dispatch.kernel.info().name;
        let is_transfer = is_housekeeping(name);
        let scope = if is_transfer { scope.for_runtime(findings, name) } else { scope };
        // The race check makes sure that they are not written after all.
        let finds_inputs = stream.is_none() && scope.checks.iter().any(|check| check == Check::Races);
        let context = Arc::new(Context {
            findings: findings.clone(),
            ledger: ledger.clone(),
            dispatch: dispatch.clone(),
            group_count: dispatch.group_count(),
            checks: scope.checks.iter().map(Check::name).collect(),
            device_checks: scope.device_checks.iter().map(Check::name).collect(),
            compiler: dispatch.kernel.program.code.compiler(),
            is_hosted: stream.is_some(),
            is_transfer,
            inputs: if finds_inputs { inputs::of(findings, dispatch) } else { Vec::new() },
            parameters: OnceLock::new(),
            extras: ByType::default(),
        });
        heap::prepare(&context);
        let checkers = AllCheckers::new(&context, stream);
        let sample = scope.sample_groups.unwrap_or(u64::MAX).max(1);
        Checkers(Arc::new(Monitored { context, checkers, sample, is_muted: AtomicBool::new(false) }))
    }

    /// The observers for one worker.
    pub fn observers(&self) -> Vec<Box<dyn Observer>> {
        let has_work = !self.0.context.checks.is_empty() || self.0.checkers.audience(true, |it| it.accesses) != 0;
        let monitor = has_work.then(|| Box::new(Monitor::new(self.0.clone())) as _);
        monitor.into_iter().chain(StandIn::new(&self.0).map(|stand_in| Box::new(stand_in) as _)).collect()
    }

    pub fn late_finding(&self) -> LateFinding {
        self.0.checkers.uninit.late_finding.clone()
    }

    /// Muted checks ignore every event and keep their state, so a replay can come back to where they were.
    pub fn mute(&self, is_muted: bool) {
        self.0.is_muted.store(is_muted, Relaxed);
    }

    /// How many work-groups get all checks, if that is not all of them.
    pub fn sampled_groups(&self) -> Option<u64> {
        let Monitored { context, checkers, sample, .. } = &*self.0;
        let followers = |is_sampled| checkers.audience(is_sampled, |it| it.instructions != Instructions::None);
        (*sample < context.dispatch.group_count() && followers(true) != followers(false)).then_some(*sample)
    }

    /// Why the dispatch should not go on, after a check has stopped a wave.
    pub fn reason_to_give_up(&self) -> Option<String> {
        self.0.checkers.bounds.reason_to_give_up()
    }
}
