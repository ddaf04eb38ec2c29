//! Loads that the work-groups of a cluster share.
//!
//! Each work-group that is to get the data asks for it itself, and requests that differ are served one by one. So such a
//! load is a plain one here, and all that can be wrong with it is a mask that leaves out the work-group that asks.

use wavetrap_isa::Sreg;
use wavetrap_machine::{Fault, Wave};

use crate::code::{Context, Next, Uop};

/// The number of the work-group in its cluster, if it has one.
fn own_number(context: &Context) -> Option<u32> {
    Some(context.core.dispatch.clusters()?.numbers_of(context.group.id).1)
}

/// For the mask of a tensor copy, which must be empty outside a cluster.
pub(super) fn fault_for(mask: u16, context: &Context) -> Option<Fault> {
    let own = own_number(context);
    let is_right = mask == 0 || own.is_some_and(|own| u32::from(mask) >> own & 1 != 0);
    (!is_right).then_some(Fault::BadMulticast { mask, own })
}

/// Outside a cluster, M0 means nothing.
pub(super) fn require_own_bit(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let matters = wave.exec() != 0 && own_number(context).is_some();
    match fault_for(wave.scalar(Sreg::M0) as u16, context).filter(|_| matters) {
        Some(fault) => context.fault(wave, uop, fault),
        None => uop.next(),
    }
}
