//! `--break`: the observer that stops waves at places in the code.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_machine::{At, Flow, Instructions, Interest, Kernel, Observer};

use crate::place::Place;

/// Which of a system's breakpoints have been shown. Each is shown once.
pub(crate) struct Hits(Vec<AtomicBool>);

impl Hits {
    pub fn new(count: usize) -> Arc<Hits> {
        Arc::new(Hits((0..count).map(|_| AtomicBool::new(false)).collect()))
    }

    pub fn was_shown(&self, index: usize) -> bool {
        self.0[index].load(Relaxed)
    }
}

/// The breakpoints of one dispatch.
#[derive(Clone)]
pub(crate) struct Breakpoints {
    hits: Arc<Hits>,
    by_address: BTreeMap<u64, Vec<usize>>,
}

impl Breakpoints {
    /// A place that is not in this kernel's program may be in another's.
    pub fn new(hits: &Arc<Hits>, places: &[Place], kernel: &Kernel) -> Breakpoints {
        let mut by_address: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, place) in places.iter().enumerate().filter(|(index, _)| !hits.was_shown(*index)) {
            place.addresses(kernel).into_iter().flatten().for_each(|pc| by_address.entry(pc).or_default().push(index));
        }
        Breakpoints { hits: hits.clone(), by_address }
    }

    /// The first breakpoint at `pc` that is still to be shown.
    pub fn at(&self, pc: u64) -> Option<usize> {
        self.by_address.get(&pc)?.iter().copied().find(|&index| !self.hits.was_shown(index))
    }

    pub fn mark_shown(&self, pc: u64) {
        self.by_address.get(&pc).into_iter().flatten().for_each(|&index| self.hits.0[index].store(true, Relaxed));
    }
}

impl Observer for Breakpoints {
    fn interest(&self) -> Interest {
        let armed = self.by_address.keys().copied().filter(|&pc| self.at(pc).is_some());
        Interest { instructions: Instructions::At(armed.collect()), ..Interest::default() }
    }

    fn instruction(&mut self, _: At) -> Flow {
        Flow::Stop
    }
}
