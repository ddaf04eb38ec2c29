//! What kernels print: through their runtime's protocol, through the markers of `wavetrap.h`, and through `--print`.
//!
//! Under `launch` we are the host, and a [`Host`] is attached. Under `run` the program's own runtime serves its
//! kernels; we overhear its assertions, and a [`Guest`] saves what it would lose. Markers then go to standard
//! error, as findings do.
//!
//! Waves print from the workers' threads, so the text goes to an [`Output`] and not to the console. A dispatch with
//! nothing to print gets no observer.

mod finishing;
mod grid;
mod output;
mod probe;
mod stops;
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use serde::{Deserialize, Serialize};
use wavetrap_machine::{Dispatch, Kernel, Program};
use wavetrap_print::{Assertion, Ending, Guest, Listener, Marker, Transcript, find_markers};
use wavetrap_report::Style;

pub use output::{Output, end_line, has_printed};
pub use probe::Probe;
pub use stops::MarkerStop;
pub(crate) use watcher::Watcher;
pub use wavetrap_print::{HEADER, Host, Stream, hostcall_ready_stack};

use crate::{Device, Job};

pub const DEFAULT_BUFFER_BYTES: u32 = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PrintOptions {
    pub probes: Vec<Probe>,
    /// The size of the printf buffer, where we are the host.
    pub buffer_bytes: Option<u32>,
}

/// By device address.
type Markers = Arc<BTreeMap<u64, Marker>>;

/// What a program's code holds.
struct Searched {
    program: Weak<Program>,
    markers: Markers,
    /// Found when a dispatch first needs them.
    listening_places: Option<Arc<BTreeSet<u64>>>,
}

/// One device's printing. Its lock keeps each print whole.
#[derive(Default)]
pub struct Printer(Mutex<State>);

#[derive(Default)]
struct State {
    host: Option<Host>,
    serving_places: Arc<BTreeSet<u64>>,
    /// `None` for the process's own streams.
    output: Option<Box<dyn Output>>,
    is_muted: bool,
    failure: Option<std::io::Error>,
    problems: BTreeSet<String>,
    /// By the id of a program's image, so that each is searched once.
    searched: HashMap<u64, Searched>,
    /// The assertions that were sent to the program's own runtime.
    overheard: Vec<Assertion>,
    shown_breaks: BTreeSet<u64>,
    reached_probes: BTreeSet<usize>,
}

impl Printer {
    /// From now on, serves the kernels of `kernel`'s program.
    pub(crate) fn attach(&self, host: Host, kernel: &Kernel) {
        let mut state = self.state();
        state.serving_places = Arc::new(host.serving_places(kernel));
        state.host = Some(host);
    }

    pub fn redirect(&self, output: Box<dyn Output>) {
        self.state().output = Some(output);
    }

    /// While muted, waves are served and their text is dropped.
    pub fn set_muted(&self, is_muted: bool) {
        self.show();
        self.state().is_muted = is_muted;
    }

    /// Writes the prints that are complete. No kernel can tell when this is called.
    pub fn show(&self) {
        self.state().with_host(Host::show);
    }

    /// The host's state, which belongs to a checkpoint along with the runtime's allocations.
    pub fn checkpoint(&self) -> Option<Host> {
        self.show();
        self.state().host.clone()
    }

    pub fn restore(&self, checkpoint: &Option<Host>) {
        self.state().host.clone_from(checkpoint);
    }

    /// The first failure to write, other than a reader that has gone.
    pub fn take_failure(&self) -> Option<std::io::Error> {
        self.state().failure.take()
    }

    pub(crate) fn exit(&self) -> Option<wavetrap_print::Exit> {
        self.state().host.as_ref()?.exit()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl State {
    fn search(&mut self, program: &Arc<Program>) -> &mut Searched {
        if !self.searched.contains_key(&program.image.id) {
            self.searched.retain(|_, searched| searched.program.strong_count() > 0);
        }
        self.searched.entry(program.image.id).or_insert_with(|| {
            let markers = find_markers(&program.code).into_iter().map(|marker| (program.base + marker.address, marker));
            Searched { program: Arc::downgrade(program), markers: Arc::new(markers.collect()), listening_places: None }
        })
    }

    fn markers_of(&mut self, program: &Arc<Program>) -> Markers {
        self.search(program).markers.clone()
    }

    fn listening_places_of(&mut self, program: &Arc<Program>) -> Arc<BTreeSet<u64>> {
        self.search(program).listening_places.get_or_insert_with(|| Arc::new(Listener::places(program))).clone()
    }

    /// Those that have failed so far, the latest last.
    fn assertions(&self) -> &[Assertion] {
        self.host.as_ref().map_or(&self.overheard, Host::assertions)
    }

    fn with_host(&mut self, action: impl FnOnce(&mut Host, &mut Transcript)) {
        let mut transcript = Transcript::default();
        if let Some(host) = &mut self.host {
            action(host, &mut transcript);
        }
        self.publish(transcript);
    }

    fn publish(&mut self, transcript: Transcript) {
        self.problems.extend(transcript.problems);
        transcript.pieces.iter().for_each(|(stream, text)| self.write(*stream, text, false));
    }

    fn own_stream(&self) -> Stream {
        if self.host.is_some() { Stream::Out } else { Stream::Error }
    }

    fn style(&self) -> Style {
        if self.output.is_some() { Style::PLAIN } else { output::style(self.own_stream()) }
    }

    /// Writes lines of ours, after all that the kernel printed before.
    fn remark(&mut self, text: &[u8]) {
        self.with_host(Host::show);
        self.write(self.own_stream(), text, true);
    }

    fn write(&mut self, stream: Stream, text: &[u8], is_ours: bool) {
        let written = match &mut self.output {
            _ if self.is_muted => Ok(()),
            Some(output) => output.write(stream, text),
            None => output::write(stream, text, is_ours, self.host.is_some()),
        };
        let failure = written.err().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe);
        self.failure = self.failure.take().or(failure);
    }
}

impl Device {
    /// `None` where we are the host.
    pub(crate) fn guest_for(&self, dispatch: &Dispatch) -> Option<Guest> {
        let has_host = self.printer.state().host.is_some();
        (!has_host).then(|| Guest::new(&self.memory, dispatch))
    }

    pub(crate) fn printing_notes(&self) -> Vec<String> {
        let (state, probes) = (self.printer.state(), self.options.print.probes.iter().enumerate());
        let unreached = probes.filter(|(index, _)| !state.reached_probes.contains(index));
        let unreached = unreached.map(|(_, probe)| format!("no wave reached `--print {probe}`"));
        state.problems.iter().cloned().chain(unreached).collect()
    }
}

impl Job {
    /// For each pulse of a dispatch that goes on.
    pub(crate) fn show_guests_prints(&mut self) {
        let mut transcript = Transcript::default();
        self.guest.iter_mut().for_each(|guest| guest.show(&mut transcript));
        self.device.printer.state().publish(transcript);
    }

    /// Writes all that is left, once the dispatch will run no further.
    pub(crate) fn finish_printing(&mut self) {
        let (dispatch, mut state) = (self.execution.dispatch(), self.device.printer.state());
        let is_complete = self.execution.groups_finished() == dispatch.group_count();
        let ending = if is_complete { Ending::Completed } else { Ending::CutShort };
        if let Some(guest) = &mut self.guest {
            let mut transcript = Transcript::default();
            guest.finish(&self.device.memory, dispatch, ending, &mut transcript);
            state.publish(transcript);
        }
        state.with_host(|host, transcript| host.finish(ending, transcript));
    }
}
