//! Which tensor an access is meant for, in a launch from Python.
//!
//! Tensors lie where the host has put them: close together, or even interleaved. So an address does not say which one
//! was meant, but the argument from which the code computes it does.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use wavetrap_model::Tensor;

use crate::context::Context;
use crate::names;

/// An address that follows from no argument is put down to a tensor within this distance, or within that tensor's size.
const NEAR: u64 = 4096;
/// A number among the arguments is taken for a possible pointer from this value on.
const LOWEST_POINTER: u64 = 1 << 16;

/// What the code says about the accesses of one dispatch.
#[derive(Default)]
pub struct Meanings {
    base: u64,
    /// By an access's address in the code object: a bit for each word of the arguments that it may be computed from.
    words: Arc<HashMap<u64, u64>>,
    /// By tensor: the bit of the word that points to it, if any does.
    word_of_tensor: Vec<u64>,
    /// The words that are no tensors, and may yet point into one.
    doubtful_words: u64,
}

impl Meanings {
    pub fn of(context: &Context) -> Meanings {
        let kernel = &context.dispatch.kernel;
        let pointers: Vec<_> = names::placed_pointers(&context.findings, &context.dispatch).collect();
        let offsets: Vec<u32> = pointers.iter().map(|&(_, _, offset, _)| offset).collect();
        let words = context.remember([kernel.entry(), 0], move |context| {
            let kernel = &context.dispatch.kernel;
            let start = context.place(kernel.entry());
            Arc::new(start.map(|it| it.function.pointers_of_accesses(kernel.info(), &offsets)).unwrap_or_default())
        });
        let bits_where = |is_wanted: &dyn Fn(usize, u64) -> bool| {
            let wanted = (0..u64::BITS).zip(&pointers).filter(|&(_, &(index, _, _, value))| is_wanted(index, value));
            wanted.fold(0, |bits, (bit, _)| bits | 1 << bit)
        };
        let word_of = |tensor: &Tensor| bits_where(&|index, _| tensor.argument == Some(index as u32));
        let word_of_tensor: Vec<u64> = context.tensors().iter().map(word_of).collect();
        let has_tables = context.dispatch.tensors.as_ref().is_some_and(|tensors| tensors.has_pointer_tables);
        let large_words = bits_where(&|_, value| has_tables && value >= LOWEST_POINTER);
        let doubtful_words = word_of_tensor.iter().fold(large_words, |words, word| words & !word);
        Meanings { base: kernel.program.base, words, word_of_tensor, doubtful_words }
    }

    /// The positions of the tensors that the access at `pc` goes through. `None` if it may be any.
    pub fn at(&self, pc: u64) -> Option<impl Iterator<Item = usize>> {
        let words = *self.words.get(&pc.wrapping_sub(self.base))?;
        let meant = (0..self.word_of_tensor.len()).filter(move |&index| self.word_of_tensor[index] & words != 0);
        (words & self.doubtful_words == 0 && meant.clone().next().is_some()).then_some(meant)
    }
}

/// The tensor that an access at `pc` has missed, if it went to `address`.
pub fn meant(context: &Context, pc: u64, address: u64) -> Option<&Tensor> {
    context.dispatch.tensors.as_ref()?;
    let tensors = context.tensors();
    let distance = |tensor: &&Tensor| {
        let span = tensor.span();
        span.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(span.end))
    };
    let meanings = context.extras.get_or_default::<OnceLock<Meanings>>().get_or_init(|| Meanings::of(context));
    if let Some(meant) = meanings.at(pc) {
        return meant.map(|index| &tensors[index]).min_by_key(distance);
    }
    let nearest = tensors.iter().min_by_key(distance)?;
    let span = nearest.span();
    (distance(&nearest) <= NEAR.max(span.end - span.start)).then_some(nearest)
}
