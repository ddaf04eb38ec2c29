//! A loaded code object: its instructions, lines, functions, variables and types.
//!
//! Addresses here are the device's. Variables are read on first use, since a library can have megabytes of them.

mod frames;
mod hoisting;
mod lane;
mod liveness;
mod location;
mod number;
mod places;
mod python;
mod value;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use frames::{Depth, Frame};
pub use lane::LaneState;
pub use location::Locator;
pub use number::{Format, Number};
use parking_lot::Mutex;
pub use places::{Location, find_file};
pub use value::{Piece, Source, Value, Word};
use wavetrap_analysis::{Function, Step, references};
use wavetrap_code::variables::{Entries, Places, Variables};
pub use wavetrap_code::variables::{Entry, Kind, Member, Place, Shape, Type};
use wavetrap_code::{CodeObject, Kernel, bare_name};
use wavetrap_isa::op::Register;
use wavetrap_isa::{Instruction, Sreg, WaveSize};

pub struct Module {
    pub code: Arc<CodeObject>,
    pub base: u64,
    size: u64,
    variables: Variables,
    /// The OpenCL kernels that do nothing but call their bodies.
    wrappers: OnceLock<Vec<u64>>,
    /// By address, those that a wave or a breakpoint has been in.
    functions: Mutex<HashMap<u64, Option<Arc<Function>>>>,
    /// By function and step: where EXEC is kept, while all lanes are switched on.
    whole_wave: Mutex<HashMap<u64, Vec<Option<Sreg>>>>,
    /// By function and register.
    live_ranges: Mutex<HashMap<(u64, Register), liveness::LiveRanges>>,
    /// By function.
    hoisted: Mutex<HashMap<u64, hoisting::Hoisted>>,
    /// By file.
    python: Mutex<HashMap<String, python::Definitions>>,
}

impl Module {
    pub fn new(code: Arc<CodeObject>, base: u64) -> Arc<Module> {
        Arc::new(Module {
            size: code.image_size(),
            variables: Variables::new(code.clone(), references),
            code,
            base,
            wrappers: OnceLock::new(),
            functions: Mutex::default(),
            whole_wave: Mutex::default(),
            live_ranges: Mutex::default(),
            hoisted: Mutex::default(),
            python: Mutex::default(),
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.size
    }

    pub fn entries(&self) -> &Arc<Entries> {
        self.variables.entries()
    }

    /// Where a variable is in the LDS of the kernel that `lane` runs. `None` if it is none of that kernel's.
    pub fn lds_place(&self, variable: &Entry, lane: &dyn LaneState) -> Option<Place> {
        self.variables.lds_place(variable, &self.lds_places(lane)?)
    }

    pub fn stray_lds_variable(&self, name: &str, lane: &dyn LaneState) -> Option<&Entry> {
        self.variables.stray_lds_variable(name, &self.lds_places(lane)?)
    }

    fn lds_places(&self, lane: &dyn LaneState) -> Option<Places> {
        let kernel = self.kernel_at(lane.kernel()?)?;
        let has_dynamic = lane.lds_bytes().is_none_or(|bytes| bytes > kernel.descriptor.lds_bytes);
        Some(self.variables.lds_places(kernel, has_dynamic))
    }

    pub fn is_from_gcc(&self) -> bool {
        self.code.compiler() == wavetrap_code::Compiler::Gcc
    }

    /// The name and the addresses of the function or variable at `address`.
    pub fn symbol_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let symbol = self.code.symbol_at(address.checked_sub(self.base)?)?;
        let start = self.base + symbol.address;
        Some((shown_name(&symbol.name), start..start.saturating_add(symbol.size)))
    }

    /// The kernel that begins at `address`.
    pub fn kernel_at(&self, address: u64) -> Option<&Kernel> {
        self.code.kernels().iter().find(|kernel| self.base + kernel.entry_address == address)
    }

    pub fn wave_size(&self) -> WaveSize {
        let first = self.code.kernels().first();
        first.map_or(self.code.target().default_wave_size(), |kernel| kernel.descriptor.wave_size)
    }

    pub fn instruction(&self, pc: u64, lanes: usize) -> Option<Instruction> {
        let mut sizes = self.code.kernels().iter().map(|kernel| kernel.descriptor.wave_size);
        let size = sizes.find(|size| size.lanes() == lanes).unwrap_or(self.wave_size());
        Some(self.code.encoded_at(size, pc.checked_sub(self.base)?).ok()?.decode())
    }

    /// A word that is no instruction gives `None`.
    pub fn instructions(&self, range: Range<u64>, lanes: usize) -> impl Iterator<Item = (u64, Option<Instruction>)> {
        let mut pc = range.start;
        std::iter::from_fn(move || {
            let found = (pc < range.end && self.contains(pc)).then(|| (pc, self.instruction(pc, lanes)))?;
            pc += found.1.map_or(4, |instruction| instruction.size.into());
            Some(found)
        })
    }

    /// The function that holds an address of the file, and the index of the step there.
    fn step_at(&self, address: u64) -> Option<(Arc<Function>, usize)> {
        let start = self.code.symbol_at(address)?.address;
        let function = self
            .functions
            .lock()
            .entry(start)
            .or_insert_with(|| Function::at(&self.code, start).map(Arc::new))
            .clone()?;
        let index = function.index_of(address)?;
        Some((function, index))
    }

    /// The register that holds the real EXEC, if `pc` is in a spill for which all lanes were switched on.
    pub fn saved_exec(&self, pc: u64) -> Option<Sreg> {
        let (function, index) = self.step_at(pc.checked_sub(self.base)?)?;
        let pass = |saved: &mut Option<Sreg>, step: &Step| {
            let before = *saved;
            *saved = if step.writes_exec() { step.sets_exec_aside() } else { before };
            Some(before)
        };
        let mut known = self.whole_wave.lock();
        known
            .entry(function.address)
            .or_insert_with(|| function.steps.iter().scan(None, pass).collect())
            .get(index)
            .copied()?
    }

    /// Whether `pc` comes before its function has set up its frame and stored its arguments.
    pub fn is_in_prologue(&self, pc: u64) -> bool {
        let address = pc.wrapping_sub(self.base);
        let end = self.code.symbol_at(address).and_then(|symbol| self.body_start(symbol.address));
        end.is_some_and(|end| address < end)
    }

    /// Where the function at `entry` has its prologue behind it. These addresses are the file's.
    fn body_start(&self, entry: u64) -> Option<u64> {
        let lines = self.code.debug_info();
        lines.prologue_end(entry).or_else(|| {
            // GCC does not mark the place: it is where the first position ends.
            let first = lines.line_at(entry)?;
            let size = self.code.symbol_at(entry)?.size;
            let mut addresses = (entry..entry + size).step_by(4).take_while(|_| self.is_from_gcc());
            addresses.find(|&address| lines.line_at(address) != Some(first))
        })
    }
}

/// A function's name as its author wrote it.
pub fn shown_name(symbol: &str) -> String {
    bare_name(symbol).into_owned()
}
