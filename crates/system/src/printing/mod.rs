//! What kernels print: through their runtime's protocol, through the markers of `wavetrap.h`, and through `--print`.
//!
//! Under `launch` we are the host, and a [`Host`] is attached. Under `run` the program's own runtime serves its
//! kernels; we overhear its assertions, and a [`wavetrap_print::Guest`] saves what it would lose. Markers then go to standard
//! error, as findings do.
//!
//! Waves print from the workers' threads, so the text goes to an [`Output`] and not to the console. A dispatch with
//! nothing to print gets no observer.

mod output;
mod registers;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wavetrap_machine::{Kernel, Program};
use wavetrap_print::{Assertion, Listener, Marker, Transcript, find_markers};
use wavetrap_report::Style;

pub use output::{Output, end_line, has_printed};
pub use registers::RegisterPrint;
pub(crate) use registers::Value;
pub use wavetrap_print::{HEADER, Host, Stream, hostcall_ready_stack};

pub const DEFAULT_BUFFER_BYTES: u32 = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PrintOptions {
    pub registers: Vec<RegisterPrint>,
    /// The size of the printf buffer, where we are the host.
    pub buffer_bytes: Option<u32>,
}

/// Why a marker holds a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerStop {
    /// Holds every wave that gets there, until the job has shown it once.
    Break,
    /// It is among the findings.
    FailedAssertion { lanes: u64, line: u64 },
}

/// What the printers of all devices of a system have seen.
#[derive(Default)]
pub(crate) struct PrintRecord {
    problems: BTreeSet<String>,
    /// The addresses of the breaks in the code that have been shown.
    pub shown_breaks: BTreeSet<u64>,
    /// Positions in [`PrintOptions::registers`].
    pub reached_prints: BTreeSet<usize>,
}

impl PrintRecord {
    pub fn notes(&self, options: &PrintOptions) -> Vec<String> {
        let unreached = options.registers.iter().enumerate().filter(|(index, _)| !self.reached_prints.contains(index));
        let unreached = unreached.map(|(_, print)| format!("no wave reached `--print {print}`"));
        self.problems.iter().cloned().chain(unreached).collect()
    }
}

/// By device address.
pub(crate) type Markers = Arc<BTreeMap<u64, Marker>>;

/// What a program's code holds.
struct Searched {
    program: Weak<Program>,
    markers: Markers,
    /// Found when a dispatch first needs them.
    listening_places: Option<Arc<BTreeSet<u64>>>,
}

/// One device's printing. Its lock keeps each print whole.
pub struct Printer {
    pub(crate) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub host: Option<Host>,
    pub serving_places: Arc<BTreeSet<u64>>,
    /// `None` for the process's own streams.
    output: Option<Box<dyn Output>>,
    is_muted: bool,
    failure: Option<std::io::Error>,
    record: Arc<Mutex<PrintRecord>>,
    /// By the id of a program's image, so that each is searched once.
    searched: HashMap<u64, Searched>,
    /// The assertions that were sent to the program's own runtime.
    pub overheard: Vec<Assertion>,
}

impl Printer {
    pub(crate) fn new(record: Arc<Mutex<PrintRecord>>) -> Printer {
        Printer { state: Mutex::new(State { record, ..State::default() }) }
    }

    /// From now on, serves the kernels of `kernel`'s program. It replaces the earlier host, so a device has one
    /// prepared launch at a time.
    pub fn attach(&self, host: Host, kernel: &Kernel) {
        let mut state = self.state.lock();
        state.serving_places = Arc::new(host.serving_places(kernel));
        state.host = Some(host);
    }

    /// Gives the addresses of the host's buffers, which the caller may now free.
    pub fn detach(&self) -> Vec<u64> {
        self.state.lock().host.take().iter().flat_map(Host::buffers).collect()
    }

    /// Sends all text there, and leaves the process's own streams alone.
    pub fn redirect(&self, output: Box<dyn Output>) {
        self.state.lock().output = Some(output);
    }

    /// While muted, waves are served and their text is dropped.
    pub fn set_muted(&self, is_muted: bool) {
        self.show();
        self.state.lock().is_muted = is_muted;
    }

    /// Writes the prints that are complete. No kernel can tell when this is called.
    pub fn show(&self) {
        self.state.lock().with_host(Host::show);
    }

    /// The host's state, which belongs to a checkpoint along with the runtime's allocations.
    pub fn checkpoint(&self) -> Option<Host> {
        self.show();
        self.state.lock().host.clone()
    }

    pub fn restore(&self, checkpoint: &Option<Host>) {
        self.state.lock().host.clone_from(checkpoint);
    }

    /// The first failure to write, other than a reader that has gone.
    pub fn take_failure(&self) -> Option<std::io::Error> {
        self.state.lock().failure.take()
    }

    /// Of a GCC program that has set one.
    pub fn exit_status(&self) -> Option<u8> {
        self.state.lock().host.as_ref()?.exit_status()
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

    pub fn markers_of(&mut self, program: &Arc<Program>) -> Markers {
        self.search(program).markers.clone()
    }

    pub fn listening_places_of(&mut self, program: &Arc<Program>) -> Arc<BTreeSet<u64>> {
        self.search(program).listening_places.get_or_insert_with(|| Arc::new(Listener::places(program))).clone()
    }

    /// Those that have failed so far, the latest last.
    pub fn assertions(&self) -> &[Assertion] {
        self.host.as_ref().map_or(&self.overheard, Host::assertions)
    }

    pub fn with_host(&mut self, action: impl FnOnce(&mut Host, &mut Transcript)) {
        let mut transcript = Transcript::default();
        if let Some(host) = &mut self.host {
            action(host, &mut transcript);
        }
        self.publish(transcript);
    }

    pub fn publish(&mut self, transcript: Transcript) {
        self.record.lock().problems.extend(transcript.problems);
        transcript.pieces.iter().for_each(|(stream, text)| self.write(*stream, text, false));
    }

    fn own_stream(&self) -> Stream {
        if self.host.is_some() { Stream::Out } else { Stream::Error }
    }

    pub fn style(&self) -> Style {
        if self.output.is_some() { Style::PLAIN } else { output::style(self.own_stream()) }
    }

    /// Writes lines of ours, after all that the kernel printed before.
    pub fn remark(&mut self, text: &[u8]) {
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
