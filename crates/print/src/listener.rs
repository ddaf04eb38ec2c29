//! Overhears HIP's `assert` where the program's own runtime answers the hostcalls.
//!
//! That runtime takes a packet as soon as it is on the ready stack, and the wave then uses it again. So each packet is
//! read just before the compare-and-swap that pushes it. Nothing is written.

use std::collections::{BTreeSet, HashMap};

use wavetrap_code::{Symbol, SymbolKind, ValueKind};
use wavetrap_isa::{Operand, Vreg};
use wavetrap_machine::{At, Dispatch, Memory, Program, WaveId, lanes_of};

use crate::Assertion;
use crate::host::{argument_offset, compare_swap_bytes, places_in, pointer_argument};
use crate::hostcall::{self, BEGIN, CONTROL, END, HEADER_BYTES, INDEX_MASK, LANE_BYTES, LANES, PAYLOAD_BYTES, SERVICE};
use crate::region::Region;

/// Far more than a file name, a template's signature and a condition take.
const LONGEST_ASSERTION: usize = 1 << 16;

/// One worker's view of a dispatch's hostcall buffer.
#[derive(Clone)]
pub struct Listener {
    headers: Region,
    payloads: Region,
    index_mask: u64,
    /// By wave and lane.
    open_messages: HashMap<(WaveId, usize), Vec<u8>>,
    /// What each wave is pushing, which may take several tries.
    pushed: HashMap<WaveId, u64>,
}

impl Listener {
    /// The instructions before which [`Listener::hear`] is due. There are none in code with no `assert`.
    pub fn places(program: &Program) -> BTreeSet<u64> {
        let code = &program.code;
        // The push is in the device library's C functions, or inlined into `__assert_fail`.
        let kernels: BTreeSet<_> = code.kernels().iter().map(|kernel| kernel.entry_address).collect();
        let is_library = |symbol: &Symbol| !symbol.name.starts_with("_Z") && !kernels.contains(&symbol.address);
        let has_assert = code.symbol("__assert_fail").is_some();
        let functions = code.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Data);
        let functions = functions.filter(|symbol| has_assert && is_library(symbol));
        let is_swap = |op| compare_swap_bytes(op) == Some(8);
        let Some(wave_size) = code.kernels().first().map(|kernel| kernel.descriptor.wave_size) else {
            return BTreeSet::new();
        };
        functions.flat_map(|symbol| places_in(program, wave_size, symbol.address, symbol.size, is_swap)).collect()
    }

    /// `None` if the dispatch has no hostcall buffer.
    pub fn new(memory: &Memory, dispatch: &Dispatch) -> Option<Listener> {
        let offset = argument_offset(&dispatch.kernel, ValueKind::HiddenHostcallBuffer)?;
        let buffer = Region::find(memory, pointer_argument(memory, dispatch, offset)?, INDEX_MASK + 8)?;
        Some(Listener {
            headers: Region::find(memory, buffer.load_long(0), HEADER_BYTES)?,
            payloads: Region::find(memory, buffer.load_long(8), PAYLOAD_BYTES)?,
            index_mask: buffer.load_long(INDEX_MASK) & u64::from(u32::MAX),
            open_messages: HashMap::new(),
            pushed: HashMap::new(),
        })
    }

    /// Gives the assertions whose last words the wave is about to send.
    pub fn hear(&mut self, at: At) -> Vec<Assertion> {
        let Some(link) = self.link_to_push(at) else {
            self.pushed.remove(&at.wave.id);
            return Vec::new();
        };
        let index = link & self.index_mask;
        let is_repeat = self.pushed.insert(at.wave.id, link) == Some(link);
        if is_repeat || self.headers.load(index * HEADER_BYTES + SERVICE) != hostcall::PRINTF {
            return Vec::new();
        }
        let lanes = lanes_of(self.headers.load_long(index * HEADER_BYTES + LANES));
        let messages = lanes.filter_map(|lane| self.extend_message(at.wave.id, lane, index));
        messages.filter_map(|message| Assertion::parse(&hostcall::text_of(&message)?.1)).collect()
    }

    /// A push swaps in a packet that awaits the host, and that links to the value with which it compares.
    fn link_to_push(&self, At { wave, site, .. }: At) -> Option<u64> {
        let Operand::Vector { first, .. } = site.instruction.src[0] else { return None };
        let lane = lanes_of(wave.exec()).next()?;
        let word = |number: u16| wave.vector(Vreg(first.0 + number)).map(|words| u64::from(words[lane]));
        let link = word(1)? << 32 | word(0)?;
        let expected = word(3)? << 32 | word(2)?;
        let header = (link & self.index_mask) * HEADER_BYTES;
        (self.headers.load(header + CONTROL) & 1 != 0 && self.headers.load_long(header) == expected).then_some(link)
    }

    /// Gives the message once it is whole.
    fn extend_message(&mut self, wave: WaveId, lane: usize, packet: u64) -> Option<Vec<u8>> {
        let place = packet * PAYLOAD_BYTES + lane as u64 * LANE_BYTES;
        let descriptor = self.payloads.load_long(place);
        if descriptor & BEGIN != 0 {
            self.open_messages.insert((wave, lane), Vec::new());
        }
        let message = self.open_messages.get_mut(&(wave, lane))?;
        if message.len() < LONGEST_ASSERTION {
            message.extend(self.payloads.read(place + 8, hostcall::bytes_in_part(descriptor)));
        }
        (descriptor & END != 0).then(|| self.open_messages.remove(&(wave, lane)))?
    }
}
