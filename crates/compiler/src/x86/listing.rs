//! Host instructions on virtual registers, of which there are any number and each is written once.
//!
//! A listing is straight code but for jumps to exits, skips, and loops within which nothing is carried in a register.

use iced_x86::{Code, OpKind, Register};
use smallvec::SmallVec;
use wavetrap_semantics::value::Width;

use crate::image::Link;
use crate::request::Assumption;

/// The registers that keep one meaning throughout.
pub(super) const SCALARS: Register = Register::RDI;
pub(super) const VECTORS: Register = Register::RSI;
pub(super) const FRAME: Register = Register::RDX;
pub(super) const CONSTANTS: Register = Register::RCX;
/// In a loop, the strip's first lane, and the byte of a mask that has its bit.
pub(super) const LANE: Register = Register::R8;
pub(super) const MASK_BYTE: Register = Register::R9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    General,
    Vector,
    /// AVX-512's.
    Mask,
}

/// Which part of a register an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// A whole vector, or 32 bits of a general register, whose high bits are then zero.
    Usual,
    Byte,
    Wide,
    HalfVector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Virtual {
    pub number: usize,
    pub view: View,
}

impl Virtual {
    pub fn byte(self) -> Virtual {
        Virtual { view: View::Byte, ..self }
    }

    pub fn wide(self) -> Virtual {
        Virtual { view: View::Wide, ..self }
    }

    pub fn half(self) -> Virtual {
        Virtual { view: View::HalfVector, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub base: Place,
    pub index: Option<(Place, u32)>,
    pub displacement: i32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Virtual(Virtual),
    Fixed(Register),
}

impl Address {
    pub fn at(base: Register, displacement: usize) -> Address {
        Address { base: Place::Fixed(base), index: None, displacement: displacement as i32 }
    }

    pub fn behind(pointer: Virtual, displacement: i32) -> Address {
        Address { base: Place::Virtual(pointer.wide()), index: None, displacement }
    }

    pub fn plus(self, bytes: usize) -> Address {
        Address { displacement: self.displacement + bytes as i32, ..self }
    }

    pub fn indexed(self, index: Register, scale: u32) -> Address {
        Address { index: Some((Place::Fixed(index), scale)), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Register(Place),
    Memory(Address),
    Immediate(OpKind, i64),
    /// A 64-bit immediate that each worker fills in.
    Link(Link),
}

impl From<Virtual> for Operand {
    fn from(register: Virtual) -> Operand {
        Operand::Register(Place::Virtual(register))
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(Place::Fixed(register))
    }
}

impl From<Link> for Operand {
    fn from(link: Link) -> Operand {
        Operand::Link(link)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Operand {
        Operand::Memory(address)
    }
}

pub(super) fn byte(value: u8) -> Operand {
    Operand::Immediate(OpKind::Immediate8, value.into())
}

pub(super) fn word(value: u32) -> Operand {
    Operand::Immediate(OpKind::Immediate32, value.into())
}

/// For a 64-bit instruction.
pub(super) fn signed(value: i32) -> Operand {
    Operand::Immediate(OpKind::Immediate32to64, value.into())
}

pub(super) fn pointer<T>(address: *const T) -> Operand {
    Operand::Immediate(OpKind::Immediate64, address.expose_provenance() as i64)
}

/// Where a value can be had again, so that it need not be kept in a register.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    /// The usual view of it.
    Memory(Address),
    /// All 64 bits of a general register.
    Wide(Address),
    /// One element, for every lane.
    Broadcast(Address, Width),
    Constant(u32),
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub code: Code,
    pub result: Option<Virtual>,
    /// The operands after the result.
    pub operands: SmallVec<[Operand; 4]>,
    /// The result takes the place of the first operand, as in most of x86's own instructions.
    pub overwrites_first: bool,
    /// This operand may be read straight from its home.
    pub foldable: Option<usize>,
    pub mask: Option<Virtual>,
}

/// What the code gives back as an [`Exit`](crate::Exit).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Departure {
    pub lines: u32,
    /// The observer has accepted the next line.
    pub is_accepted: bool,
    pub failure: Assumption,
    pub failed_line: u16,
}

impl Departure {
    pub fn after(lines: usize, is_accepted: bool) -> Departure {
        Departure { lines: lines as u32, is_accepted, failure: Assumption::None, failed_line: 0 }
    }

    /// The two registers of the exit.
    pub fn words(self) -> [Operand; 2] {
        let continuation = if self.is_accepted { Link::AcceptedContinuation } else { Link::UsualContinuation };
        let rest = u64::from(self.lines) | (self.failure as u64) << 32 | u64::from(self.failed_line) << 48;
        [continuation(self.lines as usize).into(), Operand::Immediate(OpKind::Immediate64, rest as i64)]
    }
}

/// Where a jump out of a segment leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Exit(Departure),
    /// To the start of the run, if the turn has room for another round. Otherwise to this exit, before the branch.
    Loop(Departure),
    /// The same for another run, whose door must also be open.
    Successor {
        door: Link,
        instructions: u32,
        exit: Departure,
    },
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are instructions")]
pub(super) enum Entry {
    Instruction(Instruction),
    Leave(Code, Target),
    /// Nothing stays in a register past this.
    Flush,
    LoopStart,
    /// To the last start of a loop.
    Repeat(Code),
    /// To the next `SkipEnd`. No value may be in a register at either place.
    Skip(Code),
    SkipEnd,
    /// The value's home is about to be overwritten.
    Evict(Virtual),
}

pub(super) struct Value {
    pub class: Class,
    pub home: Option<Home>,
}

#[derive(Default)]
pub(super) struct Listing {
    pub values: Vec<Value>,
    /// Code that runs once, before the first loop.
    pub prelude: Vec<Entry>,
    pub body: Vec<Entry>,
    /// Where new entries go.
    pub is_in_prelude: bool,
    /// How much of the frame is taken, from its start.
    pub frame_bytes: usize,
}

impl Listing {
    pub fn value(&mut self, class: Class, home: Option<Home>) -> Virtual {
        self.values.push(Value { class, home });
        Virtual { number: self.values.len() - 1, view: View::Usual }
    }

    /// Room in the frame until the end of the segment.
    pub fn slot(&mut self, bytes: usize) -> Address {
        let start = self.frame_bytes.next_multiple_of(bytes.next_power_of_two().min(64));
        self.frame_bytes = start + bytes;
        Address::at(FRAME, start)
    }

    pub fn push(&mut self, entry: Entry) {
        if self.is_in_prelude { self.prelude.push(entry) } else { self.body.push(entry) }
    }

    /// The last instruction, for what the other methods leave out.
    pub fn last(&mut self) -> Option<&mut Instruction> {
        let entries = if self.is_in_prelude { &mut self.prelude } else { &mut self.body };
        if let Some(Entry::Instruction(instruction)) = entries.last_mut() { Some(instruction) } else { None }
    }

    fn add(&mut self, code: Code, result: Option<Virtual>, operands: SmallVec<[Operand; 4]>, overwrites_first: bool) {
        self.push(Entry::Instruction(Instruction {
            code,
            result,
            operands,
            overwrites_first,
            foldable: None,
            mask: None,
        }));
    }

    /// An instruction that writes no virtual register.
    pub fn execute(&mut self, code: Code, operands: &[Operand]) {
        self.add(code, None, SmallVec::from_slice(operands), false);
    }

    /// An instruction whose first operand is a new register.
    pub fn compute(&mut self, class: Class, view: View, code: Code, operands: &[Operand]) -> Virtual {
        let result = self.value(class, None);
        self.add(code, Some(Virtual { view, ..result }), SmallVec::from_slice(operands), false);
        result
    }

    /// An instruction that changes `first`. The old value stays to be had.
    pub fn update(&mut self, code: Code, first: Virtual, others: &[Operand]) -> Virtual {
        let result = self.value(self.values[first.number].class, None);
        let operands = [first.into()].iter().chain(others).copied().collect();
        self.add(code, Some(Virtual { view: first.view, ..result }), operands, true);
        result
    }

    /// Lets the last instruction read its last register operand from memory.
    pub fn may_fold(&mut self) {
        if let Some(last) = self.last() {
            last.foldable = last.operands.iter().rposition(|operand| matches!(operand, Operand::Register(_)));
        }
    }

    pub fn under_mask(&mut self, mask: Virtual) {
        if let Some(last) = self.last() {
            last.mask = Some(mask);
        }
    }
}
