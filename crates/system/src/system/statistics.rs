//! Records dispatches for `--stats`, and profiles them for `--profile`.

use wavetrap_machine::Dispatch;
use wavetrap_stats::{Recording, Run};

use super::System;

/// Where an AQL dispatch packet has its number of dimensions, in two bits.
const PACKET_SETUP_OFFSET: u64 = 2;

impl System {
    pub(crate) fn begin_recording(&self, dispatch: &Dispatch) -> Option<Recording> {
        let recorder = self.recorder.as_ref()?;
        let submitter = self.submitters.lock().remove(&dispatch.queue);
        let thread = submitter.unwrap_or_else(|| rustix::thread::gettid().as_raw_pid() as u64);
        Some(recorder.begin(dispatch, self.dimensions_of(dispatch), thread, self.pointer_arguments(dispatch).collect()))
    }

    /// As its packet states, and at least as many as its grid uses.
    pub(super) fn dimensions_of(&self, dispatch: &Dispatch) -> u8 {
        let address = dispatch.packet.wrapping_add(PACKET_SETUP_OFFSET);
        let mut setup = [0];
        let stated =
            self.memory.find(address).and_then(|packet| packet.read(address, &mut setup)).map(|()| setup[0] & 3);
        let used = dispatch.grid_size.iter().rposition(|&size| size > 1).map_or(1, |axis| axis as u8 + 1);
        stated.unwrap_or(0).max(used)
    }

    /// Says which of the program's threads asked for the next dispatch of a queue. By default, the one that runs it.
    pub fn name_submitter(&self, queue: u64, thread: u64) {
        self.submitters.lock().insert(queue, thread);
    }

    /// Says, before its first dispatch, what tells this kernel from others of its name.
    pub fn name_configuration(&self, kernel: &wavetrap_machine::Kernel, configuration: &str) {
        self.recorder.iter().for_each(|recorder| recorder.name_configuration(kernel, configuration));
    }

    pub(crate) fn end_recording(&self, recording: Option<&Recording>, instructions: u64) {
        if let Some((recorder, recording)) = self.recorder.as_ref().zip(recording) {
            recorder.end(recording, instructions);
        }
    }

    /// Of all dispatches so far, if the options ask for any.
    pub fn statistics(&self) -> Option<Run> {
        let command = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        Some(self.recorder.as_ref()?.run(command.collect()))
    }
}
