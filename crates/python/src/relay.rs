//! The console of a launch.

use pyo3::prelude::*;
use wavetrap_model::{Snapshot, StopReason};
use wavetrap_run::Message;
use wavetrap_run::client::messages;
use wavetrap_system::{Console, Progress};

#[derive(Default)]
pub struct Relay {
    pub is_in_session: bool,
    /// What a signal's handler has raised, such as `KeyboardInterrupt`.
    pub interruption: Option<PyErr>,
}

impl Console for Relay {
    fn stopped(&mut self, snapshot: &Snapshot) {
        let is_interrupted = snapshot.stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Interrupted);
        if self.is_in_session && !is_interrupted {
            messages::show(Message::Stopped(snapshot.clone().into()));
        }
    }

    fn progress(&mut self, Progress { kernel, groups_finished, groups, instructions, elapsed }: Progress) -> bool {
        if self.is_in_session {
            messages::send(Message::Progress { kernel: kernel.into(), groups_finished, groups, instructions, elapsed });
        }
        self.interruption = Python::attach(|py| py.check_signals()).err();
        self.interruption.is_none()
    }
}
