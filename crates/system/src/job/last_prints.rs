//! Lets the waves that are inside a print finish it, after another wave has ended the dispatch.
//!
//! A kernel often prints why it gives up, and then all its waves trap. A HIP print takes several exchanges with the
//! host, so the first trap would cut it off.

use std::time::{Duration, Instant};

use wavetrap_machine::{Stop, WaveId, WaveState};

use super::Job;

/// The device library's functions that make up a print.
const PRINTING: [&str; 4] = ["__ockl_hostcall", "__ockl_printf", "__ockl_fprintf", "__ockl_hsa_signal"];
/// Between two exchanges of one print, a wave runs fewer instructions than this outside those functions.
const LONGEST_PAUSE: u64 = 1000;
/// A wave that prints in a loop is stopped after so many exchanges.
const MOST_EXCHANGES: usize = 64;
/// Fewer instructions than any exchange takes.
const STRIDE: u64 = 16;
/// For all waves together, in case the host does not answer.
const PATIENCE: Duration = Duration::from_secs(5);

impl Job {
    /// The checks hear nothing of this, and the waves are no longer as the stop found them.
    pub(super) fn let_prints_finish(&mut self) {
        if !wavetrap_print::has_hostcalls(&self.execution.dispatch().kernel) {
            return;
        }
        let deadline = Instant::now() + PATIENCE;
        let ready = self.execution.waves().filter(|(_, wave)| wave.state == WaveState::Ready);
        let mut waves: Vec<_> = ready.map(|(_, wave)| wave.id).collect();
        waves.sort();
        self.mute_checks(true);
        let unfinished = waves.into_iter().filter(|&wave| !self.finish_print(wave, deadline)).count();
        self.mute_checks(false);
        if unfinished > 0 {
            self.device
                .system
                .note("a wave was still printing when the kernel was stopped, so some text may be lost".into());
        }
        self.device.printer.show();
    }

    /// Gives false if the wave is left inside a print.
    fn finish_print(&mut self, wave: WaveId, deadline: Instant) -> bool {
        let mut pause = 0;
        let mut exchanges = 0;
        while pause < LONGEST_PAUSE {
            let is_printing = self.is_printing(wave);
            exchanges += usize::from(is_printing && pause > 0);
            pause = if is_printing { 0 } else { pause + STRIDE };
            if exchanges > MOST_EXCHANGES || Instant::now() > deadline {
                return !is_printing;
            } else if !matches!(self.execution.run_wave(wave, STRIDE), Some((Stop::Paused, STRIDE))) {
                break;
            }
        }
        true
    }

    fn is_printing(&self, id: WaveId) -> bool {
        let Some((_, wave)) = self.execution.wave(id) else { return false };
        let program = &self.execution.dispatch().kernel.program;
        let addresses = wave.calls.iter().chain([&wave.pc]).map(|pc| pc.wrapping_sub(program.base));
        let mut functions = addresses.filter_map(|address| program.code.symbol_at(address));
        functions.any(|function| PRINTING.iter().any(|start| function.name.starts_with(start)))
    }
}
