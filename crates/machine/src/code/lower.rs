//! Turns one instruction into micro-operations: operands, temporaries, and the choice of the module that knows it.

use std::cell::Cell;
use std::ops::Range;

use wavetrap_isa::op::{Op, Type};
use wavetrap_isa::{InlineFloat, Operand, Special, Sreg, Vreg};

use super::{CodeCache, Context, Handler, Next, Row, Site, Source, Uop};
use crate::program::RegisterFile;
use crate::wave::{Announced, HIDDEN_ROWS, hidden};
use crate::{
    Fault, Flow, PRIVATE_APERTURE, SHARED_APERTURE, SimdLevel, Wave, access, alu, control, cross_lane, scalar,
};

/// An error becomes a micro-operation that faults, since the instruction may never be reached.
pub(crate) type Lowered<T = ()> = Result<T, Fault>;

pub(crate) struct Lowering<'a> {
    pub site: &'a Site,
    /// The MODE register. An instruction that sets it to a constant changes it here.
    pub mode: u32,
    pub simd: SimdLevel,
    pub announces_accesses: bool,
    /// The lane mask of the micro-operations that are added from now on.
    pub exec: u8,
    /// Set by an instruction after which the next one does not run.
    pub ends_block: bool,
    pub file: RegisterFile,
    uops: &'a mut Vec<Uop>,
    position: u16,
    free_rows: Range<u16>,
    free_scalars: Range<u8>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(
        site: &'a Site,
        uops: &'a mut Vec<Uop>,
        position: u16,
        mode: u32,
        cache: &CodeCache,
    ) -> Lowering<'a> {
        let (file, simd) = (cache.file, cache.simd);
        let announces_accesses = cache.interests.iter().any(|interest| interest.accesses);
        let (free_rows, free_scalars) = (file.rows + 1..file.rows + HIDDEN_ROWS, hidden::TEMPORARIES);
        let exec = Sreg::EXEC.0;
        Lowering {
            site,
            mode,
            simd,
            announces_accesses,
            exec,
            ends_block: false,
            file,
            uops,
            position,
            free_rows,
            free_scalars,
        }
    }

    /// Lowers the site's instruction. Gives false if it has closed the block.
    pub(super) fn instruction(&mut self, is_announced: bool, may_go_on: bool) -> bool {
        if is_announced {
            self.emit(announce, &[]);
        }
        let (start, instruction) = (self.uops.len(), &self.site.instruction);
        let lowered = match &self.site.op {
            Op::Scalar(op) => scalar::lower(self, op),
            Op::Alu(op) => alu::lower(self, instruction, op),
            Op::Dual(first, second) => alu::lower_pair(self, first, second),
            Op::Lane(op) => cross_lane::lower(self, *op),
            Op::Convert(op) => alu::small_floats::lower(self, op),
            Op::Matrix(op) => crate::matrix::lower(self, op),
            Op::Memory(op) => access::lower(self, op),
            Op::Control(op) => control::lower(self, *op),
            Op::Unsupported => Err(Fault::Unsupported("this instruction")),
        };
        if let Err(fault) = lowered {
            self.uops.truncate(start);
            self.site.refusal.get_or_init(|| fault);
            self.emit(refuse, &[]);
            return false;
        }
        if !self.ends_block && !may_go_on {
            self.emit(|wave, uop, context| context.branch(wave, uop, || uop.site().next_pc()), &[]);
        }
        !self.ends_block && may_go_on
    }

    pub fn emit(&mut self, handler: Handler, sources: &[Source]) -> &mut Uop {
        self.uops.push_mut(Uop {
            handler,
            src: std::array::from_fn(|index| sources.get(index).copied().unwrap_or(Source::ZERO)),
            dst: self.row_at(self.file.rows + 1),
            scalar_dst: hidden::SINK,
            exec: self.exec,
            hint: Cell::new(0),
            position: self.position,
            extra: [0; 2],
            plan: access::Plan::NONE,
            link: Cell::new((0, Next::LEAVE)),
            site: self.site,
            stretch: std::ptr::null(),
        })
    }

    /// The micro-operation before, if it is the last of an earlier instruction of the block and `is_wanted` accepts
    /// it. It is taken out, for the caller to fuse with its own. An announcement in between prevents this.
    pub fn take_previous(&mut self, is_wanted: impl FnOnce(&Uop) -> bool) -> Option<Uop> {
        self.uops.pop_if(|previous| previous.position < self.position && is_wanted(previous))
    }

    /// Runs `handler` into `count` new temporary registers, and gives them as a source.
    pub fn compute(&mut self, handler: Handler, sources: &[Source], count: u16) -> Lowered<Source> {
        let row = self.temporary(count)?;
        self.emit(handler, sources).to(row);
        Ok(Source::vector(row))
    }

    /// Vector registers that last until the end of the instruction.
    pub fn temporary(&mut self, count: u16) -> Lowered<Row> {
        let first = self.free_rows.start;
        self.free_rows.nth(usize::from(count) - 1).ok_or(Fault::Unsupported("this mix of modifiers"))?;
        Ok(self.row_at(first))
    }

    /// Calls `steps`, and frees the temporaries that it took.
    pub fn scoped<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let free_rows = self.free_rows.clone();
        let result = steps(self);
        self.free_rows = free_rows;
        result
    }

    /// A scalar pair that lasts until the end of the instruction.
    pub fn temporary_pair(&mut self) -> Lowered<u8> {
        Ok(self.free_scalars.nth(1).ok_or(Fault::Unsupported("this mix of modifiers"))? - 1)
    }

    /// A register that holds each lane's number.
    pub fn lane_numbers(&self) -> Source {
        Source::vector(self.row_at(self.file.rows))
    }

    fn row_at(&self, row: u16) -> Row {
        Row(row * self.file.halves)
    }

    /// The register `count` places after `row`, which must belong to the same operand or temporary.
    pub fn after(&self, row: Row, count: u16) -> Row {
        Row(row.0 + count * self.file.halves)
    }

    /// The first of `count` vector registers.
    pub fn row(&self, operand: Operand, count: u16) -> Lowered<Row> {
        let Operand::Vector { first, .. } = operand else { return Err(Fault::Unsupported("this kind of operand")) };
        self.register(first, count)
    }

    fn register(&self, first: Vreg, count: u16) -> Lowered<Row> {
        Ok(self.row_at(self.file.row(first, count).ok_or(Fault::UnallocatedRegister)?))
    }

    /// The place in the scalar file for a result of `count` registers.
    pub fn scalar_dst(&self, operand: Operand, count: u8) -> Lowered<u8> {
        match operand {
            Operand::None | Operand::Scalar { first: Sreg::NULL, .. } => Ok(hidden::SINK),
            // A run of registers must reach neither `null` nor the emulator's own places.
            Operand::Scalar { first, .. } if first.0 + count <= if first < Sreg::NULL { 125 } else { 128 } => {
                Ok(first.0)
            }
            _ => Err(Fault::Unsupported("this kind of destination")),
        }
    }

    /// An operand that is read as `ty`, before any modifier. A 16-bit value is in the low half.
    pub fn source(&mut self, operand: Operand, ty: Type) -> Lowered<Source> {
        let is_wide = ty.bits() == 64;
        let wide_or_low = |value: u64| Source::constant(if is_wide { value } else { value & 0xffff_ffff });
        Ok(match operand {
            Operand::None | Operand::Scalar { first: Sreg::NULL, .. } => Source::ZERO,
            Operand::Scalar { first, .. } => Source::scalar(first.0),
            Operand::Vector { first, .. } => Source::vector(self.register(first, 1 + u16::from(is_wide))?),
            Operand::Int(value) => Source::constant(i64::from(value) as u64),
            Operand::Float(value) => Source::constant(float_bits(value, ty)),
            Operand::Literal(bits) => Source::constant(match ty {
                Type::F64 => u64::from(bits) << 32,
                Type::I64 => i64::from(bits as i32) as u64,
                _ => bits.into(),
            }),
            Operand::Special(Special::Scc) => Source::scalar(hidden::SCC),
            Operand::Special(Special::SharedBase) => wide_or_low(SHARED_APERTURE),
            Operand::Special(Special::SharedLimit) => wide_or_low(SHARED_APERTURE | 0xffff_ffff),
            Operand::Special(Special::PrivateBase) => wide_or_low(PRIVATE_APERTURE),
            Operand::Special(Special::PrivateLimit) => wide_or_low(PRIVATE_APERTURE | 0xffff_ffff),
            Operand::Special(flag @ (Special::Vccz | Special::Execz)) => {
                let (mask, at) = (if flag == Special::Vccz { Sreg::VCC } else { Sreg::EXEC }, self.temporary_pair()?);
                self.emit(is_mask_empty, &[Source::scalar(mask.0)]).to_scalar(at);
                Source::scalar(at)
            }
            Operand::Special(_) => return Err(Fault::Unsupported("this graphics operand")),
        })
    }

    /// As [`Self::source`], where a vector register makes no sense.
    pub fn scalar_source(&mut self, operand: Operand, ty: Type) -> Lowered<Source> {
        let source = self.source(operand, ty)?;
        if source.is_vector { Err(Fault::Unsupported("this kind of operand")) } else { Ok(source) }
    }
}

pub(crate) fn float_bits(constant: InlineFloat, ty: Type) -> u64 {
    use InlineFloat::*;
    let value: f64 = match constant {
        Half => 0.5,
        MinusHalf => -0.5,
        One => 1.0,
        MinusOne => -1.0,
        Two => 2.0,
        MinusTwo => -2.0,
        Four => 4.0,
        MinusFour => -4.0,
        // The hardware's constant is one unit short of the nearest double.
        InverseTwoPi => f64::from_bits(0x3fc4_5f30_6dc9_c882),
    };
    match ty {
        Type::F64 | Type::U64 | Type::I64 => value.to_bits(),
        Type::F16 => alu::f16_from_f32(value as f32).into(),
        Type::Bf16 => ((value as f32).to_bits() >> 16).into(),
        _ => (value as f32).to_bits().into(),
    }
}

fn announce(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let (observers, at) = context.announce(wave, uop);
    if wave.announced == Announced::Nothing && observers.instruction(at) == Flow::Stop {
        return context.hold(wave, uop, Announced::Instruction);
    }
    uop.run_next(wave, context)
}

fn is_mask_empty(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    wave.set_scalar_pair(uop.scalar_dst, (wave.mask(Sreg(uop.src[0].at as u8)) == 0).into());
    uop.next()
}

fn refuse(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.fault(wave, uop, uop.site().refusal.get().cloned().unwrap_or(Fault::Unsupported("this instruction")))
}
