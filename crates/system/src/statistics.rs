//! Records dispatches for `--stats`, and profiles them for `--profile`.

use std::path::PathBuf;

use wavetrap_machine::Dispatch;
use wavetrap_stats::{Recorder, Recording, Run};

use crate::Device;

/// Where an AQL dispatch packet has its number of dimensions, in two bits.
const PACKET_SETUP_OFFSET: u64 = 2;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct StatisticsOptions {
    /// For the caller to give to [`Run::save`].
    pub files: Vec<PathBuf>,
    pub profile: bool,
}

impl StatisticsOptions {
    pub(crate) fn recorder(&self) -> Option<Recorder> {
        (self.profile || !self.files.is_empty()).then(|| Recorder::new(self.profile))
    }
}

impl Device {
    pub(crate) fn begin_recording(&self, dispatch: &Dispatch) -> Option<Recording> {
        let recorder = self.recorder.as_ref()?;
        // SAFETY: the call has no arguments and cannot fail.
        let thread = self.history().submitters.remove(&dispatch.queue).unwrap_or(unsafe { libc::gettid() } as u64);
        Some(recorder.begin(dispatch, self.dimensions_of(dispatch), thread, self.pointer_arguments(dispatch).collect()))
    }

    /// As its packet states, and at least as many as its grid uses.
    pub(crate) fn dimensions_of(&self, dispatch: &Dispatch) -> u8 {
        let (address, mut setup) = (dispatch.packet.wrapping_add(PACKET_SETUP_OFFSET), [0]);
        let stated =
            self.memory.find(address).and_then(|packet| packet.read(address, &mut setup)).map(|()| setup[0] & 3);
        let used = dispatch.grid_size.iter().rposition(|&size| size > 1).map_or(1, |axis| axis as u8 + 1);
        stated.unwrap_or(0).max(used)
    }

    /// Says which of the program's threads asked for the next dispatch of a queue. By default, the one that runs it.
    pub fn name_submitter(&self, queue: u64, thread: u64) {
        self.history().submitters.insert(queue, thread);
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
