//! Works out where a variable is from its DWARF expression. What is not understood is missing, never guessed.
//!
//! clang ends every location with `litN, swap, xderef`, whatever it is. After `fbreg` that means private memory, in
//! HIP too, where N says otherwise. After a register or a constant it means nothing: that is the value itself,
//! unless the variable is a structure that a caller made room for. Then it is its private address.

use std::sync::Arc;

use wavetrap_code::variables::{Entries, Entry, Formula, Kind, Place, Step, Type, attribute, register};
use wavetrap_isa::op::Register;

use super::Module;
use super::frames::Frame;
use super::lane::LaneState;
use super::number::Number;
use super::value::{Piece, Source, Value, Word};
use crate::space::Space;

/// Finds variables for one lane. A global has no frame.
pub struct Locator<'a> {
    pub module: &'a Module,
    pub frame: Option<&'a Frame>,
    pub lane: &'a dyn LaneState,
}

impl Locator<'_> {
    pub fn variable(&self, variable: &Entry) -> Value {
        let entries = self.module.entries();
        let ty = self.module.entries().source_type_of(variable);
        let address = self.frame.map_or(0, |frame| frame.code_address().wrapping_sub(self.module.base));
        let mut locations = entries.origins(variable).flat_map(|entry| &entry.locations);
        let (range, steps) =
            locations.find(|it| it.0.contains(&address)).map_or((0..0, &[][..]), |it| (it.0.clone(), &it.1));
        let in_lds = || match self.module.lds_place(variable, self.lane)? {
            Place::Sure(address) => Some((Space::Local, Word::Known(address))),
            Place::Likely(_) | Place::Unknown => None,
        };
        if let Some((space, address)) = self.indirect(&ty, steps).or_else(in_lds) {
            return Value::new(ty, Source::at(space, address));
        }
        let is_sure = |source: &Source| match (source, self.frame) {
            (&Source::Register { register, .. }, Some(frame)) if self.module.is_from_gcc() => {
                let scope = entries.ancestors(variable).map(|outer| &outer.ranges[..]).find(|it| !it.is_empty());
                let pc = frame.pc.wrapping_sub(self.module.base);
                range.end != u64::MAX || self.module.holds_one_value(register, pc, scope.unwrap_or_default())
            }
            // clang keeps one bit of it for each lane there.
            (Source::Register { register: Register::Scalar(_), .. }, _) => !matches!(ty.kind, Kind::Bool),
            _ => true,
        };
        let mut pieces = Vec::new();
        let mut left = ty.size;
        for part in steps.split_inclusive(|step| matches!(step, Step::Piece(_))) {
            let (part, size) = match part {
                [part @ .., Step::Piece(size)] => (part, left.min(*size)),
                whole => (whole, left),
            };
            pieces.push(Piece { size, source: self.source(part, size).filter(is_sure).unwrap_or(Source::Missing) });
            left -= size;
        }
        pieces.extend((left > 0 || pieces.is_empty()).then_some(Piece { size: left, source: Source::Missing }));
        Value { ty, pieces }
    }

    /// The elements of an array whose type is [`Kind::Dynamic`]. `object` is the array, or else its descriptor.
    pub fn dynamic_array(&self, entries: &Arc<Entries>, id: usize, object: (Space, u64)) -> Option<Value> {
        let array = entries.get(id)?;
        let solve = |formula: &Formula| self.solve(formula, object);
        for (name, word) in [(gimli::DW_AT_allocated, "allocated"), (gimli::DW_AT_associated, "associated")] {
            if attribute(array, name, &solve)? == Some(0) {
                let ty = Type::new(entries.type_name(Some(id), 0), 0, Kind::Absent(word));
                return Some(Value::of_bits(ty, 0));
            }
        }
        let data = attribute(array, gimli::DW_AT_data_location, &solve)?;
        let (space, address) = data.map_or(object, |address| (Space::Global, address as u64));
        Some(Value::new(entries.array(array, 0, &solve)?, Source::Memory(space, address)))
    }

    /// The address of a structure that is passed or returned through memory.
    fn indirect(&self, ty: &Type, steps: &[Step]) -> Option<(Space, Word)> {
        let convention = ty.underlying().filter(|_| matches!(ty.kind, Kind::Struct(_)))?.1;
        let is_by_reference =
            convention.number(gimli::DW_AT_calling_convention) == Some(gimli::DW_CC_pass_by_reference.0.into());
        let word = match steps {
            _ if ty.size <= 8 && !is_by_reference => return None,
            [Step::RegisterPlus(number, 0), Step::SpaceMark] => {
                self.lane.register(register(*number).filter(|it| matches!(it, Register::Vector(_)))?)?
            }
            [slot, Step::Load(_), Step::SpaceMark] | [slot, Step::SpaceMark, Step::Load(_)] => {
                let (space, address) = self.run(std::slice::from_ref(slot), true, None)?;
                self.lane.load(space, address, 4).filter(|_| space == Space::Private)?
            }
            _ => return None,
        };
        Some((Space::Private, word))
    }

    fn solve(&self, formula: &Formula, object: (Space, u64)) -> Option<i64> {
        let id = match formula {
            Formula::Steps(steps) => return Some(self.run(steps, true, Some(object))?.1.known()? as i64),
            Formula::Variable(id) => *id,
        };
        // In a copy of a function, the variable with the location is a copy too.
        let entries = self.module.entries();
        let scopes = entries.scopes_at(self.frame?.code_address() - self.module.base).into_iter();
        let mut in_scope = scopes.filter_map(|id| entries.get(id)).flat_map(|scope| entries.children(scope));
        let value = self.variable(in_scope.find(|(own, entry)| *own == id || entry.origin == Some(id))?.1);
        let bits = match value.pieces[..] {
            [Piece { source: Source::Memory(space, at), size: size @ ..=8 }] => {
                self.lane.load(space, Word::Known(at), size as u8)?
            }
            [Piece { source: Source::Register { register, .. }, .. }] => self.lane.register(register)?,
            _ => return None,
        };
        Some(Number::of_bits(&value.ty, bits.known()?.into())?.integer() as i64)
    }

    fn source(&self, steps: &[Step], size: u64) -> Option<Source> {
        match steps {
            [Step::Bytes(bytes)] => Some(Source::Bytes(bytes.get(..size as usize)?.into())),
            [Step::Register(number)] | [Step::RegisterPlus(number, 0), Step::SpaceMark]
                if matches!(steps[0], Step::Register(_)) || !is_frame_register(*number) =>
            {
                let register = register(*number).filter(|_| size <= 4)?;
                self.lane.has_register(register).then_some(Source::Register { register, byte: 0, lane: None })
            }
            _ => {
                let (space, top) = self.run(steps, true, None)?;
                let is_address = matches!(steps[0], Step::FramePlus(_) | Step::Address(_)) || space == Space::Private;
                let is_value =
                    |step: &Step| matches!(step, Step::IsValue) || !is_address && matches!(step, Step::SpaceMark);
                if !steps.iter().any(is_value) {
                    return Some(Source::at(space, top));
                }
                // One register cannot hold a wider value.
                let is_too_narrow =
                    size > 4 && matches!(steps[0], Step::RegisterPlus(..)) && !self.module.is_from_gcc();
                (size <= 8 && !is_too_narrow).then(|| match top {
                    Word::Known(top) => Source::Bytes(top.to_le_bytes()[..size as usize].into()),
                    Word::Row(row) => Source::Row { row, byte: 0 },
                })
            }
        }
    }

    /// The top of the stack, with the space that it points into if it is an address.
    fn run(&self, steps: &[Step], may_use_frame: bool, object: Option<(Space, u64)>) -> Option<(Space, Word)> {
        let mut stack = Vec::<Word>::new();
        let plus = |word, offset: i64| match offset {
            0 => Some(word),
            _ => self.lane.combine(|a, b| Some(a.wrapping_add(b)), word, Word::Known(offset as u64)),
        };
        let mut space = Space::Global;
        for step in steps {
            let value = match *step {
                Step::Constant(value) => Word::Known(value),
                // The linker gives 0 for what it has dropped, and for what is in LDS.
                Step::Address(address) if address != 0 => Word::Known(self.module.base.wrapping_add(address)),
                Step::RegisterPlus(number, offset) if is_frame_register(number) && !self.module.is_from_gcc() => {
                    space = Space::Private;
                    plus(self.private_offset(number)?, offset)?
                }
                Step::RegisterPlus(number, offset) => plus(self.lane.register(register(number)?)?, offset)?,
                Step::FramePlus(offset) if may_use_frame => {
                    let base;
                    (space, base) = self.frame_base()?;
                    plus(base, offset)?
                }
                Step::FrameAddress if may_use_frame => self.frame_address()?,
                Step::ObjectAddress => {
                    space = object?.0;
                    Word::Known(object?.1)
                }
                Step::Load(bytes) => {
                    self.lane.load(std::mem::replace(&mut space, Space::Global), stack.pop()?, bytes)?
                }
                Step::Swap => stack.remove(stack.len().checked_sub(2)?),
                Step::Duplicate => *stack.last()?,
                Step::Drop => stack.pop().and_then(|_| stack.pop())?,
                Step::Unary(function) => self.lane.map(function, stack.pop()?)?,
                Step::Binary(function) => {
                    stack.pop().and_then(|second| self.lane.combine(function, stack.pop()?, second))?
                }
                Step::SpaceMark | Step::IsValue => continue,
                _ => return None,
            };
            stack.push(value);
        }
        Some((space, stack.pop()?))
    }

    fn frame_base(&self) -> Option<(Space, Word)> {
        let frame = self.frame.filter(|frame| !self.module.is_in_prologue(frame.code_address()))?;
        let entries = self.module.entries();
        let address = frame.code_address() - self.module.base;
        let function = entries.function_at(address)?;
        match &function.locations.iter().find(|(range, _)| range.contains(&address))?.1[..] {
            [Step::Register(number)] => Some((Space::Private, self.private_offset(*number)?)),
            [Step::FrameAddress] => Some((Space::Global, self.frame_address()?)),
            // A kernel with no frame pointer has its frame at the start of private memory.
            [Step::Constant(0)] | [Step::Constant(0), Step::IsValue] => Some((Space::Private, Word::Known(0))),
            steps => self.run(steps, false, None),
        }
    }

    fn frame_address(&self) -> Option<Word> {
        let steps = self.module.entries().frame_address(self.frame?.code_address() - self.module.base)?;
        Some(self.run(&steps, false, None)?.1)
    }

    /// Code that reaches its stack through a buffer counts the bytes of all lanes in its stack registers.
    fn private_offset(&self, number: u16) -> Option<Word> {
        let mut kernels = self.module.code.kernels().iter();
        let is_scaled = kernels.any(|kernel| kernel.descriptor.user_sgprs.private_segment_buffer);
        let offset = self.lane.register(register(number)?)?;
        if is_scaled {
            self.lane.combine(u64::checked_div, offset, Word::Known(self.lane.lanes() as u64))
        } else {
            Some(offset)
        }
    }
}

/// clang's stack and frame pointers, SGPR32 and SGPR33.
fn is_frame_register(number: u16) -> bool {
    matches!(number, 64 | 65)
}
