//! The images of one kernel's runs, which all its workers share.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavetrap_machine::SimdLevel;
use wavetrap_semantics::mode::Mode;

use crate::code::Compiled;
use crate::image::Image;
use crate::pattern::Addresses;
use crate::request::{Line, Request};
use crate::x86::compile;

/// All of a request that decides its image. Liveness differs only in how far a worker has looked.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    lines: Vec<LineKey>,
    /// Those of the lines that have any.
    addresses: Vec<Addresses>,
    to_following: Option<u32>,
    simd: SimdLevel,
    has_liveness: bool,
    makes_offers: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct LineKey {
    pc: u64,
    mode: Mode,
    has_full_exec: bool,
    is_unusual: bool,
    has_addresses: bool,
    rest_of_stretch: usize,
    is_counted: bool,
    to_successor: Option<u32>,
}

impl Key {
    fn of(request: &Request) -> Key {
        let of_line = |line: &Line| LineKey {
            pc: line.site.pc,
            mode: line.mode,
            has_full_exec: line.has_full_exec,
            is_unusual: line.is_unusual,
            has_addresses: line.addresses.is_some(),
            rest_of_stretch: line.rest_of_stretch,
            is_counted: line.is_counted,
            to_successor: line.successor.map(|successor| successor.instructions),
        };
        Key {
            lines: request.lines.iter().map(of_line).collect(),
            addresses: request.lines.iter().filter_map(|line| line.addresses.clone()).collect(),
            to_following: request.following.map(|following| following.instructions),
            simd: request.simd,
            has_liveness: request.liveness.is_some(),
            makes_offers: request.makes_offers,
        }
    }
}

pub enum Answer {
    Code(Compiled),
    /// The first lines are not worth compiling, or the host cannot run compiled code.
    Declined,
    /// Another worker is compiling the same.
    Later,
}

#[derive(Default)]
pub struct Library {
    images: Mutex<FxHashMap<Key, Arc<OnceLock<Option<Image>>>>>,
    compilations: AtomicUsize,
}

impl Library {
    /// Compiles the run, unless that has been done. All requests must be for the same kernel.
    pub fn code_for(&self, request: &Request) -> Answer {
        let key = Key::of(request);
        let ours = Arc::new(OnceLock::new());
        let shelved = self.images.lock().entry(key).or_insert_with(|| ours.clone()).clone();
        if Arc::ptr_eq(&ours, &shelved) {
            self.compilations.fetch_add(1, Ordering::Relaxed);
            ours.get_or_init(|| compile(request));
        }
        let Some(image) = shelved.get() else { return Answer::Later };
        image.as_ref().and_then(|image| image.link(request)).map_or(Answer::Declined, Answer::Code)
    }

    /// How many requests have gone to the compiler.
    pub fn compilations(&self) -> usize {
        self.compilations.load(Ordering::Relaxed)
    }
}
