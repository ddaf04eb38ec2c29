//! Works out where a variable is from its DWARF expression. What is not understood is missing, never guessed.
//!
//! clang ends every location with `litN, swap, xderef`, whatever it is. After `fbreg` that means private memory, in
//! HIP too, where N says otherwise. After a register or a constant it means nothing: that is the value itself.

use gimli::{Operation, Reader};
use wavetrap_isa::op::Register;
use wavetrap_isa::{Sreg, Vreg};

use super::entries::{Entry, Slice};
use super::{Frame, Module};
use crate::expression::{Piece, Source};
use crate::inferior::Space;

#[derive(Clone, Debug)]
pub enum Step {
    Constant(u64),
    /// An address in the file.
    Address(u64),
    Register(u16),
    RegisterPlus(u16, i64),
    FramePlus(i64),
    FrameAddress,
    Load(u8),
    Swap,
    Duplicate,
    Drop,
    Unary(fn(u64) -> u64),
    Binary(fn(u64, u64) -> Option<u64>),
    /// clang's `litN, swap, xderef`.
    SpaceMark,
    IsValue,
    Bytes(Vec<u8>),
    Piece(u64),
    Unknown,
}

/// What locations are computed from: one lane, in one frame.
pub trait Machine {
    fn lanes(&self) -> usize;
    fn register(&self, register: Register) -> Option<u32>;
    fn load(&self, space: Space, address: u64, bytes: u8) -> Option<u64>;
}

pub(super) fn steps<'a>(
    expression: gimli::Expression<Slice<'a>>,
    encoding: gimli::Encoding,
    unit: Option<gimli::UnitRef<Slice<'a>>>,
) -> Vec<Step> {
    let (mut steps, mut operations) = (Vec::new(), expression.operations(encoding));
    while let Some(operation) = operations.next().transpose() {
        let step = match operation {
            Ok(Operation::Deref { space: true, .. }) if matches!(steps[..], [.., Step::Constant(_), Step::Swap]) => {
                steps.truncate(steps.len() - 2);
                Step::SpaceMark
            }
            Ok(Operation::PlusConstant { value }) => {
                steps.push(Step::Constant(value));
                Step::Binary(|a, b| Some(a.wrapping_add(b)))
            }
            Ok(Operation::AddressIndex { index }) => {
                unit.and_then(|unit| unit.address(index).ok()).map_or(Step::Unknown, Step::Address)
            }
            Ok(operation) => plain_step(operation),
            Err(_) => return vec![Step::Unknown],
        };
        steps.push(step);
    }
    steps
}

fn plain_step(operation: Operation<Slice>) -> Step {
    match operation {
        Operation::UnsignedConstant { value } => Step::Constant(value),
        Operation::SignedConstant { value } => Step::Constant(value as u64),
        Operation::Address { address } => Step::Address(address),
        Operation::Register { register } => Step::Register(register.0),
        Operation::RegisterOffset { register, offset, .. } => Step::RegisterPlus(register.0, offset),
        Operation::FrameOffset { offset } => Step::FramePlus(offset),
        Operation::CallFrameCFA => Step::FrameAddress,
        Operation::Deref { size: size @ ..=8, space: false, .. } => Step::Load(size),
        Operation::Swap => Step::Swap,
        Operation::Pick { index: 0 } => Step::Duplicate,
        Operation::Drop => Step::Drop,
        Operation::Neg => Step::Unary(u64::wrapping_neg),
        Operation::Not => Step::Unary(|a| !a),
        Operation::Plus => Step::Binary(|a, b| Some(a.wrapping_add(b))),
        Operation::Minus => Step::Binary(|a, b| Some(a.wrapping_sub(b))),
        Operation::Mul => Step::Binary(|a, b| Some(a.wrapping_mul(b))),
        Operation::And => Step::Binary(|a, b| Some(a & b)),
        Operation::Or => Step::Binary(|a, b| Some(a | b)),
        Operation::Xor => Step::Binary(|a, b| Some(a ^ b)),
        Operation::Shl => Step::Binary(|a, b| a.checked_shl(b.try_into().ok()?)),
        Operation::StackValue => Step::IsValue,
        Operation::ImplicitValue { data } => data.to_slice().map_or(Step::Unknown, |bytes| Step::Bytes(bytes.into())),
        Operation::Piece { size_in_bits, bit_offset: None | Some(0) } if size_in_bits % 8 == 0 => {
            Step::Piece(size_in_bits / 8)
        }
        // That includes division and right shifts, which would need a register's sign.
        _ => Step::Unknown,
    }
}

fn register(number: u16) -> Option<Register> {
    Some(match number {
        1 | 17 => Register::Scalar(Sreg::EXEC),
        32..96 => Register::Scalar(Sreg((number - 32) as u8)),
        1088..1130 => Register::Scalar(Sreg((number - 1024) as u8)),
        1536..1792 | 2560..2816 => Register::Vector(Vreg(number % 256)),
        2048..2304 | 3072..3328 => Register::Vector(Vreg(Vreg::FIRST_AGPR.0 + number % 256)),
        _ => return None,
    })
}

/// The pieces of a variable of `size` bytes. A global has no frame.
pub fn locate(module: &Module, frame: Option<&Frame>, variable: &Entry, size: u64, lane: &dyn Machine) -> Vec<Piece> {
    let address = frame.map_or(0, |frame| frame.code_address().wrapping_sub(module.base));
    let mut locations = module.entries().origins(variable).flat_map(|entry| &entry.locations);
    let steps = locations.find(|(range, _)| range.contains(&address)).map_or(&[][..], |(_, steps)| steps);
    let locator = Locator { module, frame, lane };
    let (mut pieces, mut left) = (Vec::new(), size);
    for part in steps.split_inclusive(|step| matches!(step, Step::Piece(_))) {
        let (part, size) = match part {
            [part @ .., Step::Piece(size)] => (part, left.min(*size)),
            whole => (whole, left),
        };
        pieces.push(Piece { size, source: locator.source(part, size).unwrap_or(Source::Missing) });
        left -= size;
    }
    pieces.extend((left > 0).then_some(Piece { size: left, source: Source::Missing }));
    pieces
}

struct Locator<'a> {
    module: &'a Module,
    frame: Option<&'a Frame>,
    lane: &'a dyn Machine,
}

impl Locator<'_> {
    fn source(&self, steps: &[Step], size: u64) -> Option<Source> {
        match steps {
            [Step::Bytes(bytes)] => Some(Source::Bytes(bytes.get(..size as usize)?.into())),
            [Step::Register(number)] | [Step::RegisterPlus(number, 0), Step::SpaceMark]
                if matches!(steps[0], Step::Register(_)) || !is_frame_register(*number) =>
            {
                let register = register(*number).filter(|_| size <= 4)?;
                self.lane.register(register).map(|_| Source::Register { register, byte: 0, lane: None })
            }
            _ => {
                let (space, top) = self.run(steps, true)?;
                let is_address = matches!(steps[0], Step::FramePlus(_) | Step::Address(_)) || space == Space::Private;
                let is_value =
                    |step: &Step| matches!(step, Step::IsValue) || !is_address && matches!(step, Step::SpaceMark);
                if !steps.iter().any(is_value) {
                    return Some(Source::Memory(space, top));
                }
                // One register cannot hold a wider value.
                let is_too_narrow =
                    size > 4 && matches!(steps[0], Step::RegisterPlus(..)) && !self.module.is_from_gcc();
                Some(Source::Bytes(top.to_le_bytes().get(..size as usize).filter(|_| !is_too_narrow)?.into()))
            }
        }
    }

    /// The top of the stack, with the space that it points into if it is an address.
    fn run(&self, steps: &[Step], may_use_frame: bool) -> Option<(Space, u64)> {
        let (mut stack, mut space) = (Vec::<u64>::new(), Space::Global);
        for step in steps {
            let value = match *step {
                Step::Constant(value) => value,
                Step::Address(address) => self.module.base.wrapping_add(address),
                Step::RegisterPlus(number, offset) if is_frame_register(number) && !self.module.is_from_gcc() => {
                    space = Space::Private;
                    self.private_offset(number)?.wrapping_add_signed(offset)
                }
                Step::RegisterPlus(number, offset) => {
                    u64::from(self.lane.register(register(number)?)?).wrapping_add_signed(offset)
                }
                Step::FramePlus(offset) if may_use_frame => {
                    let base;
                    (space, base) = self.frame_base()?;
                    base.wrapping_add_signed(offset)
                }
                Step::FrameAddress if may_use_frame => self.frame_address()?,
                Step::Load(bytes) => {
                    self.lane.load(std::mem::replace(&mut space, Space::Global), stack.pop()?, bytes)?
                }
                Step::Swap => stack.remove(stack.len().checked_sub(2)?),
                Step::Duplicate => *stack.last()?,
                Step::Drop => stack.pop().and_then(|_| stack.pop())?,
                Step::Unary(function) => function(stack.pop()?),
                Step::Binary(function) => stack.pop().and_then(|second| function(stack.pop()?, second))?,
                Step::SpaceMark | Step::IsValue => continue,
                _ => return None,
            };
            stack.push(value);
        }
        Some((space, stack.pop()?))
    }

    fn frame_base(&self) -> Option<(Space, u64)> {
        let frame = self.frame.filter(|frame| !self.module.is_in_prologue(frame.code_address()))?;
        let (entries, address) = (self.module.entries(), frame.code_address() - self.module.base);
        let function = entries.get(*entries.scopes_at(address).first()?)?;
        match &function.locations.iter().find(|(range, _)| range.contains(&address))?.1[..] {
            [Step::Register(number)] => Some((Space::Private, self.private_offset(*number)?)),
            [Step::FrameAddress] => Some((Space::Global, self.frame_address()?)),
            // A kernel with no frame pointer has its frame at the start of private memory.
            [Step::Constant(0)] | [Step::Constant(0), Step::IsValue] => Some((Space::Private, 0)),
            steps => self.run(steps, false),
        }
    }

    fn frame_address(&self) -> Option<u64> {
        let steps = self.module.entries().frame_address(self.frame?.code_address() - self.module.base)?;
        Some(self.run(&steps, false)?.1)
    }

    /// Code that reaches its stack through a buffer counts the bytes of all lanes in its stack registers.
    fn private_offset(&self, number: u16) -> Option<u64> {
        let mut kernels = self.module.code.kernels().iter();
        let is_scaled = kernels.any(|kernel| kernel.descriptor.user_sgprs.private_segment_buffer);
        Some(u64::from(self.lane.register(register(number)?)?) / if is_scaled { self.lane.lanes() as u64 } else { 1 })
    }
}

/// clang's stack and frame pointers, SGPR32 and SGPR33.
fn is_frame_register(number: u16) -> bool {
    matches!(number, 64 | 65)
}
