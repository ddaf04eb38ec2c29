//! What one process has in flight and has allocated, as far as its log has come.

use std::collections::{BTreeMap, HashMap, VecDeque};

use wavetrap_model::{Address, Allocation, Dispatch, DispatchArguments, Passed, counted};

use super::calls::{Call, Purpose, Stream, groups_of};
use crate::collector::Collector;

/// Earlier ones are only counted. A queue holds few enough packets that they have most likely ended.
const MOST_IN_FLIGHT: usize = 1024;
const MOST_ARGUMENTS: usize = 512;
/// Of threads, events and allocations.
const MOST_KNOWN: usize = 1 << 16;

/// A device's number, and a stream on it.
type Place = (u32, Stream);

struct Flight {
    /// Counts the process's kernels.
    number: u64,
    place: Place,
    dispatch: Dispatch,
    arguments: Vec<Passed>,
}

#[derive(Default)]
struct Thread {
    device: u32,
    /// The call that has not returned, and how many kernels were launched before it.
    call: Option<(Call, u64)>,
    /// The kernel that this call has started last, and whether a line has named it.
    kernel: Option<(u64, bool)>,
    /// They are logged before their kernel's name.
    arguments: Vec<Passed>,
}

#[derive(Default)]
pub struct Process {
    threads: BTreeMap<u64, Thread>,
    in_flight: VecDeque<Flight>,
    launched: u64,
    forgotten: u64,
    /// Where each was recorded, and after how many kernels.
    events: HashMap<u64, (Place, u64)>,
    allocations: BTreeMap<u64, Allocation>,
    /// By address: after how many kernels each is to be freed.
    later_frees: HashMap<u64, u64>,
    /// The streams that are being captured, each with the one that began its capture.
    captured: HashMap<Stream, Stream>,
}

impl Process {
    fn thread(&mut self, id: u64) -> &mut Thread {
        if self.threads.len() > MOST_KNOWN {
            self.threads.clear();
        }
        self.threads.entry(id).or_default()
    }

    fn launch(&mut self, thread: u64, stream: Stream, dispatch: Dispatch) {
        let number = self.launched;
        let thread = self.thread(thread);
        thread.kernel = Some((number, false));
        let place = (thread.device, stream);
        self.launched += 1;
        self.in_flight.push_back(Flight { number, place, dispatch, arguments: Vec::new() });
        if self.in_flight.len() > MOST_IN_FLIGHT {
            self.in_flight.pop_front();
            self.forgotten += 1;
        }
    }

    fn latest_of(&mut self, thread: u64) -> Option<&mut Flight> {
        let (number, _) = self.thread(thread).kernel?;
        self.in_flight.iter_mut().rfind(|flight| flight.number == number)
    }

    pub fn begin_call(&mut self, thread: u64, call: Call) {
        let launched = self.launched;
        self.thread(thread).kernel = None;
        match call.purpose {
            Purpose::Launch { function, grid, block, stream } if !self.captured.contains_key(&stream) => {
                let kernel = format!("function {function:#x}");
                self.launch(thread, stream, Dispatch { kernel, grid, block, ..Dispatch::default() });
            }
            // It stands for its kernels, which only the higher levels of the log name.
            Purpose::LaunchGraph { graph, stream } if !self.captured.contains_key(&stream) => {
                self.launch(thread, stream, Dispatch { kernel: format!("graph {graph:#x}"), ..Dispatch::default() });
            }
            _ => {}
        }
        let thread = self.thread(thread);
        thread.arguments.clear();
        thread.call = Some((call, launched));
    }

    /// A structure has a part for each pointer in it.
    pub fn add_argument(&mut self, thread: u64, parts: Vec<Passed>) {
        let arguments = &mut self.thread(thread).arguments;
        // HIP logs the pointers and the values in two rounds.
        let is_again = |known: &Passed| parts.iter().any(|part| part.position == known.position);
        if arguments.len() >= MOST_ARGUMENTS || arguments.iter().any(is_again) {
            arguments.clear();
        }
        arguments.extend(parts);
    }

    pub fn name_kernel(&mut self, thread: u64, name: &str) -> Option<()> {
        let own = self.thread(thread);
        let mut arguments = std::mem::take(&mut own.arguments);
        arguments.sort_by_key(|argument| argument.position);
        let stream = match own.call.as_ref().map(|(call, _)| &call.purpose) {
            Some(&Purpose::PrepareGraph) => return None,
            Some(&(Purpose::Launch { stream, .. } | Purpose::LaunchGraph { stream, .. })) => stream,
            Some(&(Purpose::Other(stream) | Purpose::WaitForStream(stream))) => stream,
            _ => 0,
        };
        // Within a launch, the runtime may first run a kernel of its own.
        let awaited = own.kernel.filter(|(_, is_named)| !is_named);
        if awaited.is_some() && name.starts_with("__amd_rocclr_") {
            return None;
        } else if awaited.is_none() {
            self.launch(thread, stream, Dispatch::default());
        }
        self.thread(thread).kernel.as_mut()?.1 = true;
        let flight = self.latest_of(thread)?;
        flight.dispatch.kernel = crate::scan::squeezed(name);
        flight.arguments = arguments;
        Some(())
    }

    /// From the dispatch packet, which level 4 logs after the kernel's name.
    pub fn size_kernel(&mut self, thread: u64, items: [u32; 3], block: [u32; 3], lds_bytes: Option<u32>) {
        let is_named = self.thread(thread).kernel.is_some_and(|(_, is_named)| is_named);
        if let Some(Flight { dispatch, .. }) = self.latest_of(thread).filter(|_| is_named) {
            dispatch.grid = groups_of(items, block);
            dispatch.block = block;
            dispatch.lds_bytes = lds_bytes;
        }
    }

    /// `result` is the pointer that the call gave back.
    pub fn end_call(&mut self, thread: u64, name: &str, has_succeeded: bool, result: Option<u64>) -> Option<()> {
        let own = self.thread(thread);
        let (call, before) = own.call.take_if(|(call, _)| call.name == name)?;
        let kernel = own.kernel.take();
        let device = own.device;
        match call.purpose {
            Purpose::Launch { .. } | Purpose::LaunchGraph { .. } if !has_succeeded => {
                self.in_flight.retain(|flight| kernel != Some((flight.number, false)));
            }
            // A capture ends even if it has failed.
            Purpose::EndCapture(stream) => self.captured.retain(|_, origin| *origin != stream),
            _ if !has_succeeded => {}
            Purpose::BeginCapture(stream) => self.capture(stream, stream),
            Purpose::Follow { event, stream } => {
                let ((_, recorded), _) = self.events.get(&event)?;
                self.capture(stream, *self.captured.get(recorded)?);
            }
            Purpose::WaitForStream(stream) => {
                // A copy waits for its own kernel too.
                let end = kernel.map_or(before, |(number, _)| number + 1);
                self.land(end, |place| is_same_stream(place, (device, stream)));
            }
            Purpose::WaitForDevice => self.land(before, |place| place.0 == device),
            Purpose::WaitForEvent(event) => {
                let (recorded, before) = *self.events.get(&event)?;
                self.land(before, |place| is_same_stream(place, recorded));
            }
            Purpose::Record { event, stream } => {
                if self.events.len() > MOST_KNOWN {
                    self.events.clear();
                }
                self.events.insert(event, ((device, stream), before));
            }
            Purpose::SetDevice(device) => self.thread(thread).device = device,
            Purpose::Allocate { size } => self.allocate(result?, size),
            Purpose::Free(address) => {
                self.allocations.get_mut(&address)?.freed = true;
                self.land(before, |place| place.0 == device);
            }
            Purpose::FreeLater(address) if self.allocations.contains_key(&address) => {
                self.later_frees.insert(address, before);
            }
            _ => {}
        }
        Some(())
    }

    pub fn take_from_pool(&mut self, thread: u64, address: u64) {
        if let Some((Call { purpose: Purpose::AllocateFromPool { size }, .. }, _)) = self.thread(thread).call {
            self.allocate(address, size);
        }
    }

    fn capture(&mut self, stream: Stream, origin: Stream) {
        if self.captured.len() < MOST_KNOWN {
            self.captured.insert(stream, origin);
        }
    }

    /// The kernels with numbers below `end` have ended, in the places that were waited for.
    fn land(&mut self, end: u64, was_awaited: impl Fn(Place) -> bool) {
        self.in_flight.retain(|flight| flight.number >= end || !was_awaited(flight.place));
        if self.in_flight.is_empty() {
            self.forgotten = 0;
        }
    }

    fn allocate(&mut self, address: u64, size: u64) {
        let end = address.saturating_add(size);
        while let Some((&start, _)) =
            self.allocations.range(..end).next_back().filter(|(start, old)| start.saturating_add(old.size) > address)
        {
            self.allocations.remove(&start);
            self.later_frees.remove(&start);
        }
        if self.allocations.len() < MOST_KNOWN {
            self.allocations.insert(address, Allocation { address: Address(address), size, ..Allocation::default() });
        }
    }

    pub fn finish(mut self, out: &mut Collector) {
        // A kernel from before the free may still use the block.
        let oldest = self.in_flight.front().map_or(self.launched, |flight| flight.number);
        for (address, allocation) in &mut self.allocations {
            allocation.freed |= self.later_frees.get(address).is_some_and(|&before| before <= oldest);
        }
        if self.forgotten > 0 {
            out.note(format!("the log shows no wait for {} either", counted(self.forgotten, "earlier kernel")));
        }
        for Flight { dispatch, arguments, .. } in self.in_flight {
            out.dispatch(dispatch, DispatchArguments { listed: arguments, ..DispatchArguments::default() });
        }
        for (call, _) in self.threads.into_values().filter_map(|thread| thread.call) {
            out.note(format!("the host was in {}, which had not returned", call.name));
        }
        out.snapshot.allocations.extend(self.allocations.into_values());
    }
}

/// Each device has a default stream of its own. Other streams can be used from any device.
fn is_same_stream(a: Place, b: Place) -> bool {
    a.1 == b.1 && (a.1 != 0 || a.0 == b.0)
}
