//! gfx11's WMMA needs A and B once in every 16 lanes. Products use the first copy, and observers hear if another differs.

use wavetrap_machine::{Chunk, Wave};

use super::parts;
use crate::code::{Context, Next, Uop, Workspace};
use crate::simd::{Routine, Simd};

/// A and B are the sources. `extra` has the number of registers of each, or 0 for one that is in its slot already.
pub(super) struct Compare;

impl Routine for Compare {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((_, layout)) = parts(uop) else { return uop.next() };
        let mut are_unequal = false;
        for input in 0..2 {
            let slot = layout.slot(&mut Workspace::of(&mut context.state.matrix).inputs, input);
            let chunks = &wave.vectors[uop.src[input].at.into()..][..uop.extra[input] as usize * wave.halves()];
            if !chunks.is_empty() {
                slot.has_unequal_copies = has_unequal_copies(chunks, wave.halves());
            }
            are_unequal |= slot.has_unequal_copies;
        }
        if are_unequal {
            let (observers, at) = context.announce(wave, uop);
            observers.each(|observer| observer.unequal_copies(at));
        }
        uop.run_next(wave, context)
    }
}

#[inline(always)]
fn has_unequal_copies(chunks: &[Chunk], halves: usize) -> bool {
    for chunk in chunks {
        if chunk.0[..16] != chunk.0[16..] {
            return true;
        }
    }
    halves == 2 && chunks.as_chunks().0.iter().any(|[low, high]| low != high)
}
