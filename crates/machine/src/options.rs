//! How a dispatch is to be run.

use crate::simd_level::SimdLevel;

#[derive(Clone, Debug)]
pub struct Options {
    pub threads: usize,
    /// Makes the run repeatable, on one worker, and with clocks that count instructions.
    /// Seed 0 keeps the usual order; others shuffle the waves.
    pub seed: Option<u64>,
    /// Accesses are checked to the byte, and strays are announced and dropped. Otherwise they fault as on a card.
    pub exact_bounds: bool,
    /// The kernel may store to the constants of code objects, as a runtime's copy to a `__constant__` variable does.
    pub writes_constants: bool,
    /// Matrix products of small floats are added as a card adds them, where that is known. This is slow.
    pub exact_matrices: bool,
    pub simd: SimdLevel,
    /// Code is compiled once a worker has run it so often, or more often if it is short.
    /// With `None`, all is interpreted.
    pub compile_after: Option<u32>,
    /// Compiled code need not write a register that nothing will read. It does all the same if an observer
    /// has an interest.
    pub drops_dead_registers: bool,
}

impl Options {
    /// About where compiling starts to pay.
    pub const HOT: u32 = 400;
}

impl Default for Options {
    fn default() -> Options {
        Options {
            threads: 1,
            seed: None,
            exact_bounds: false,
            writes_constants: false,
            exact_matrices: false,
            simd: SimdLevel::detect(),
            compile_after: Some(Options::HOT),
            drops_dead_registers: false,
        }
    }
}
