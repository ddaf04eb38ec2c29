//! Which values of an instruction are floats, and which sources reach which results. The `nan` check and the debugger
//! follow NaNs by it.
//!
//! A *field* is one value in an operand, such as the upper half of a register. A *formula* gives one field of the result
//! from fields of the sources, by a *rule*. A result that no formula covers has nothing of a float left in it.

mod field;
mod formulas;
mod product;

use wavetrap_isa::Instruction;
use wavetrap_isa::op::{Effects, Op, Register, Routing, Use};

pub use field::{Field, Registers, Spot, integer, is_nan_top};
pub use formulas::{Formula, Rule};
pub use product::Product;

pub struct Lineage {
    pub(crate) formulas: Vec<Formula>,
    pub(crate) product: Option<Product>,
    pub effects: Effects,
    /// The sources that are gone once the instruction has run.
    pub(crate) overwritten: Vec<Register>,
    pub computes_floats: bool,
    pub compares_floats: bool,
}

impl Lineage {
    pub(crate) fn of(instruction: &Instruction, op: &Op) -> Lineage {
        let effects = Effects::of(instruction, op);
        let is_read = |register: &Register| effects.reads.iter().flat_map(Use::registers).any(|own| own == *register);
        let overwritten = effects.writes.iter().flat_map(Use::registers).filter(is_read).collect();
        let formulas = formulas::of(instruction, op);
        let computes_floats = formulas.iter().any(|formula| formula.rule == Rule::Arithmetic);
        let compares_floats = formulas.iter().any(Formula::compares_floats);
        let product = if let Op::Matrix(matrix) = op { Some(Product::new(*instruction, *matrix)) } else { None };
        Lineage { formulas, product, effects, overwritten, computes_floats, compares_floats }
    }

    pub fn sets_to_constant(&self, register: Register) -> bool {
        let mut copies = self.formulas.iter().filter(|formula| formula.rule == Rule::Copy);
        copies.any(|copy| copy.result.register() == Some(register) && copy.sources[0].register().is_none())
    }

    /// The result and the sources of a scalar instruction that may copy or combine lane masks.
    pub fn scalar_logic(&self) -> Option<(Register, impl Iterator<Item = Register>)> {
        let Formula { result, sources, rule, .. } = self.formulas.first()?;
        let is_logic = self.effects.routing == Routing::Scalar && matches!(rule, Rule::Copy | Rule::InPlace);
        Some((result.register().filter(|_| is_logic)?, sources.iter().filter_map(Field::register)))
    }
}
