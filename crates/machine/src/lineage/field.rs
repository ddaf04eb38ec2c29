//! Where a value lies in registers, and whether it is a NaN.

use wavetrap_isa::op::{Format, Register, Type};
use wavetrap_isa::{Operand, Sreg, Vreg};
use wavetrap_semantics::numbers::formats::FloatFormat;
use wavetrap_semantics::places::float_bits;

use crate::wave::{Wave, lanes_of};

/// One byte of a register in one lane. A float is known by the spot of its highest byte, which stays with it when it
/// is packed or cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub register: Register,
    pub lane: usize,
    pub byte: usize,
}

impl Spot {
    /// In the place of a byte: the lane's bit of the mask that starts at the register.
    pub const TRUTH: usize = 4;

    /// `byte` may lie in a later register. All lanes share the bytes of a scalar register.
    pub fn new(first: Register, lane: usize, byte: usize) -> Spot {
        let lane = if matches!(first, Register::Vector(_)) { lane } else { 0 };
        Spot { register: after(first, byte / 4), lane, byte: byte % 4 }
    }

    pub fn of_operand(operand: Operand, lane: usize, byte: usize) -> Option<Spot> {
        Some(Spot::new(first_register(operand)?, lane, byte))
    }

    /// Whether a NaN of this format ends here.
    pub fn holds_nan(self, wave: &Wave, format: Format) -> bool {
        let word = Registers::of(wave).word(self.register, self.lane);
        is_nan_top((word << (24 - 8 * self.byte) >> 16) as u16, format)
    }
}

/// Whether a float that starts with these bits is a NaN. The rest do not count, so an f32 may have become a bf16.
pub fn is_nan_top(top: u16, format: Format) -> bool {
    FloatFormat::of(format).decode(u64::from(top) << 48 >> (64 - format.bits())).is_nan()
}

fn first_register(operand: Operand) -> Option<Register> {
    match operand {
        Operand::Scalar { first, .. } if first != Sreg::NULL => Some(Register::Scalar(first)),
        Operand::Vector { first, .. } => Some(Register::Vector(first)),
        _ => None,
    }
}

fn after(register: Register, count: usize) -> Register {
    match register {
        Register::Scalar(Sreg(number)) => Register::Scalar(Sreg(number.saturating_add(count as u8))),
        Register::Vector(Vreg(number)) => Register::Vector(Vreg(number + count as u16)),
        Register::Scc => Register::Scc,
    }
}

/// A wave's registers, of which some may be replaced by earlier contents.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub wave: &'a Wave,
    pub earlier: &'a [(Register, [u32; 64])],
}

impl Registers<'_> {
    pub fn of(wave: &Wave) -> Registers<'_> {
        Registers { wave, earlier: &[] }
    }

    pub fn word(self, register: Register, lane: usize) -> u32 {
        match (self.earlier.iter().find(|(own, _)| *own == register), register) {
            (Some((_, words)), _) => words[lane],
            (None, Register::Vector(number)) => *self.wave.vector(number).and_then(|row| row.get(lane)).unwrap_or(&0),
            (None, Register::Scalar(number)) => self.wave.scalar(number),
            (None, Register::Scc) => self.wave.scc().into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Home {
    Register(Register),
    Constant(u64),
}

/// A value that an instruction reads or writes in each lane.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    home: Home,
    /// Counted from the first register.
    first_bit: usize,
    pub format: Format,
    /// Each lane reads it from the lane that the instruction routes to it.
    pub is_routed: bool,
}

pub const fn integer(bits: u32) -> Format {
    Format::Integer { bits: bits as u8, signed: false }
}

pub fn format_of(ty: Type) -> Format {
    match ty {
        Type::F16 => Format::F16,
        Type::Bf16 => Format::Bf16,
        Type::F32 => Format::F32,
        Type::F64 => Format::F64,
        Type::Mask => integer(64),
        _ => integer(ty.bits()),
    }
}

impl Field {
    pub const SCC: Field =
        Field { home: Home::Register(Register::Scc), first_bit: 0, format: integer(8), is_routed: false };

    pub fn new(operand: Operand, first_bit: usize, format: Format) -> Field {
        let ty = match format {
            Format::F16 => Type::F16,
            Format::Bf16 => Type::Bf16,
            _ if format.bits() == 64 => Type::F64,
            _ => Type::F32,
        };
        let constant = match operand {
            Operand::Int(value) => i64::from(value) as u64,
            Operand::Float(value) => float_bits(value, ty),
            Operand::WideLiteral([low, high]) => u64::from(high) << 32 | u64::from(low),
            Operand::Literal(bits) => u64::from(bits) << if format == Format::F64 { 32 } else { 0 },
            _ => 0,
        };
        let home = first_register(operand).map_or(Home::Constant(constant), Home::Register);
        Field { home, first_bit, format, is_routed: false }
    }

    pub fn routed_if(self, is_routed: bool) -> Field {
        Field { is_routed, ..self }
    }

    pub fn bytes(&self) -> usize {
        self.format.bits().div_ceil(8)
    }

    /// The register in which it starts. `None` for a constant.
    pub fn register(&self) -> Option<Register> {
        Some(self.spot(0, 0)?.register)
    }

    pub fn spot(&self, lane: usize, byte: usize) -> Option<Spot> {
        let Home::Register(first) = self.home else { return None };
        (byte < self.bytes()).then(|| Spot::new(first, lane, self.first_bit / 8 + byte))
    }

    pub fn top(&self, lane: usize) -> Option<Spot> {
        self.spot(lane, self.bytes() - 1)
    }

    /// Of a lane mask.
    pub fn truth(&self, lane: usize) -> Option<Spot> {
        Some(Spot { register: self.register()?, lane, byte: Spot::TRUTH })
    }

    pub fn bits(&self, registers: Registers, lane: usize) -> u64 {
        let from_first_bit = match self.home {
            Home::Constant(bits) => bits.checked_shr(self.first_bit as u32).unwrap_or(0),
            Home::Register(first) => {
                let word = |index: usize| u64::from(registers.word(after(first, self.first_bit / 32 + index), lane));
                let shift = self.first_bit % 32;
                let high = if shift + self.format.bits() > 32 { word(1) } else { 0 };
                (high << 32 | word(0)) >> shift
            }
        };
        from_first_bit & u64::MAX >> (64 - self.format.bits())
    }

    /// Of a float, before any `abs` or `neg`.
    pub fn value(&self, registers: Registers, lane: usize) -> f64 {
        FloatFormat::of(self.format).decode(self.bits(registers, lane))
    }

    /// Those of `lanes` in which it is a NaN.
    pub fn nan_lanes(&self, wave: &Wave, lanes: u64) -> u64 {
        // Nearly all results are numbers. A NaN of 16 bits or more starts with five ones, which is quick to rule out.
        if let Some(Spot { register: Register::Vector(register), byte, .. }) = self.top(0).filter(|_| self.bytes() > 1)
        {
            let ones = 0x7c << (8 * byte);
            let words = wave.vector(register).unwrap_or_default();
            if !words.iter().fold(false, |any, word| any | (word & ones == ones)) {
                return 0;
            }
        }
        let is_nan = |&lane: &usize| self.value(Registers::of(wave), lane).is_nan();
        lanes_of(lanes).filter(is_nan).fold(0, |all, lane| all | 1 << lane)
    }
}
