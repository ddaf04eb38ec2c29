//! Which of a dispatch's pointer arguments each access goes through.
//!
//! Tensors, and the pieces of a pool, lie close together or even interleaved. So an address does not say which of these
//! *targets* was meant, but the argument from which the code computes it does.

use std::collections::HashMap;
use std::sync::Arc;

use crate::context::Context;
use crate::names;

/// What the code says about the accesses of one dispatch.
#[derive(Default)]
pub struct Meanings {
    base: u64,
    /// By an access's address in the code object: a bit for each word of the arguments that it may be computed from.
    words: Arc<HashMap<u64, u64>>,
    /// By target: the bits of the words that point to it.
    words_of_target: Vec<u64>,
    /// The words that point to no target, and may yet lead into one.
    doubtful_words: u64,
}

impl Meanings {
    /// `points_to` gets a target, and the position and the value of an argument. `may_lead_to_any` gets a value.
    pub fn new<T>(
        context: &Context,
        targets: &[T],
        points_to: impl Fn(&T, usize, u64) -> bool,
        may_lead_to_any: impl Fn(u64) -> bool,
    ) -> Meanings {
        let kernel = &context.dispatch.kernel;
        let pointers: Vec<_> = names::placed_pointers(&context.findings, &context.dispatch).collect();
        let offsets: Vec<u32> = pointers.iter().map(|&(_, _, offset, _)| offset).collect();
        let bits_where = |is_wanted: &dyn Fn(usize, u64) -> bool| {
            let wanted = (0..u64::BITS).zip(&pointers).filter(|&(_, &(index, _, _, value))| is_wanted(index, value));
            wanted.fold(0, |bits, (bit, _)| bits | 1 << bit)
        };
        let words_of = |target: &T| bits_where(&|index, value| points_to(target, index, value));
        let words_of_target: Vec<u64> = targets.iter().map(words_of).collect();
        let open_words = bits_where(&|_, value| may_lead_to_any(value));
        let doubtful_words = words_of_target.iter().fold(open_words, |words, own| words & !own);
        Meanings {
            base: kernel.program.base,
            words: words_of_accesses(context, offsets),
            words_of_target,
            doubtful_words,
        }
    }

    /// The positions of the targets that the access at `pc` goes through. `None` if it may be any.
    pub fn at(&self, pc: u64) -> Option<impl Iterator<Item = usize> + Clone> {
        let words = *self.words.get(&pc.wrapping_sub(self.base))?;
        let meant = (0..self.words_of_target.len()).filter(move |&index| self.words_of_target[index] & words != 0);
        (words & self.doubtful_words == 0 && meant.clone().next().is_some()).then_some(meant)
    }
}

fn words_of_accesses(context: &Context, offsets: Vec<u32>) -> Arc<HashMap<u64, u64>> {
    context.remember([context.dispatch.kernel.entry(), 0], move |context| {
        let kernel = &context.dispatch.kernel;
        let start = context.place(kernel.entry());
        Arc::new(start.map(|it| it.function.pointers_of_accesses(kernel.info(), &offsets)).unwrap_or_default())
    })
}
