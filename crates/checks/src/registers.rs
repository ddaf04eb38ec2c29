//! One numbering for all of a wave's registers, so that a check keeps them in one table.

use std::ops::Range;

use wavetrap_isa::op::{Register, Use};
use wavetrap_isa::{Operand, Sreg, Vreg};

/// Scalar registers keep their own numbers, below this.
pub const SCC: usize = 128;
/// Stands in for a constant: nothing writes it.
pub const CONSTANT: usize = 129;
pub const UNUSED: usize = 130;
/// Four vector registers that hold the data of a load to LDS on its way.
pub const TRANSIT: usize = 132;
pub const FIRST_VECTOR: usize = 136;
/// A power of two above every number, so that a remainder replaces a bounds check.
pub const COUNT: usize = 2048;

pub fn number(register: Register) -> usize {
    match register {
        Register::Scalar(Sreg(number)) => number.into(),
        Register::Scc => SCC,
        Register::Vector(Vreg(number)) => FIRST_VECTOR + usize::from(number),
    }
}

pub fn numbers(usage: &Use) -> Range<usize> {
    let first = number(usage.first);
    let end = if first < SCC { SCC } else { COUNT };
    first..end.min(first + usize::from(usage.count))
}

/// The first register of an operand that is one.
pub fn of_operand(operand: Operand) -> Option<usize> {
    match operand {
        Operand::Scalar { first, .. } if first != Sreg::NULL => Some(number(Register::Scalar(first))),
        Operand::Vector { first, .. } => Some(number(Register::Vector(first))),
        _ => None,
    }
}

#[inline(always)]
pub fn is_vector(number: usize) -> bool {
    number >= TRANSIT
}

pub fn name_of(register: Register) -> String {
    name(number(register))
}

pub fn name(number: usize) -> String {
    match number {
        FIRST_VECTOR.. => Vreg((number - FIRST_VECTOR) as u16).to_string(),
        SCC.. => "scc".into(),
        _ => match Sreg(number as u8) {
            Sreg::M0 => "m0".into(),
            Sreg(pair) if pair & !1 == Sreg::VCC.0 => "vcc".into(),
            Sreg(pair) if pair & !1 == Sreg::EXEC.0 => "exec".into(),
            _ => format!("s{number}"),
        },
    }
}
