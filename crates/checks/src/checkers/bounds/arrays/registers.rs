//! Indices past an array that the compiler keeps in registers.
//!
//! The instruction names the array's first register, or a later one for `a[i + 1]`, and M0 is added to its number. So
//! the index is outside if M0 is negative or reaches the array's length. That length is known only if the source names
//! the array. Otherwise the end of the kernel's registers stands in for it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_code::variables::{Named, Placed, Places};
use wavetrap_isa::op::Action;
use wavetrap_isa::{Operand, Sreg, Vreg};
use wavetrap_machine::At;

use super::lines::Ownership;
use super::source::subscript;
use crate::context::Context;
use crate::overruns::{Element, Meant, Overrun, Storage};

/// Of one worker, so that it takes no lock: the array that each instruction reads, and the one that it writes.
#[derive(Default)]
pub struct RegisterArrays(FxHashMap<(u64, bool), Option<Arc<Placed>>>);

impl RegisterArrays {
    /// `register` is the operand to whose number `index` is added.
    pub fn overrun(
        &mut self,
        context: &Context,
        at: At,
        register: Operand,
        index: i64,
        writes: bool,
    ) -> Option<Overrun> {
        let pc = at.site.pc;
        let (room, lanes) = match register {
            Operand::Vector { first, .. } => {
                let (vgprs, agprs) = at.wave.vector_counts();
                let end = if first >= Vreg::FIRST_AGPR { Vreg::agpr(agprs).0 } else { vgprs };
                (i64::from(end) - i64::from(first.0), at.wave.exec())
            }
            Operand::Scalar { first, .. } => (i64::from(Sreg::VCC.0) - i64::from(first.0), at.wave.exec()),
            _ => return None,
        };
        let find = || context.remember([pc, writes.into()], move |context| named_array(context, pc, writes));
        let meant = match self.0.entry((pc, writes)).or_insert_with(find) {
            Some(variable) if (0..variable.size as i64).contains(&(4 * index)) => return None,
            Some(variable) => Meant::Element(Element { variable: variable.clone(), offset: 4 * index }),
            None if index < room => return None,
            None => Meant::Register(index),
        };
        let storage = Storage::Registers;
        (lanes != 0).then_some(Overrun {
            pc,
            storage,
            writes,
            bytes: 4,
            lanes_by_dword: [lanes, 0, 0, 0],
            meant,
            hit: None,
        })
    }
}

fn named_array(context: &Context, pc: u64, writes: bool) -> Option<Arc<Placed>> {
    let action = if writes { Action::Store } else { Action::Load };
    let Named::Elsewhere(array) = subscript(context, pc, &[], action, &Places::default())?.named else { return None };
    (Ownership::of(&context.place(pc)?) != Ownership::Doubtful).then_some(array)
}
