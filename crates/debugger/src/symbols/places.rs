//! Places in the code as users name them, and the addresses to stop at for each.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetrap_analysis::{Function, Step};
use wavetrap_code::{OPENCL_BODY_PREFIX, demangle, without_template_arguments};
use wavetrap_isa::op::{BranchIf, Control, LaneOp, Op};

use super::{Module, shown_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Location {
    /// After its prologue, or that many bytes from its first instruction.
    Function(String, Option<u64>),
    /// The file is any tail of its path.
    Line(String, u32),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Function(name, None) => f.write_str(name),
            Location::Function(name, Some(offset)) => write!(f, "*{name}+{offset}"),
            Location::Line(file, line) => write!(f, "{file}:{line}"),
        }
    }
}

/// The whole path of the source file whose path ends in `tail`.
pub fn find_file(modules: &[Arc<Module>], tail: &str) -> Option<String> {
    let tail = tail.trim_start_matches("./");
    let mut files = modules.iter().flat_map(|module| module.code.debug_info().files());
    files.find(|file| std::path::Path::new(file).ends_with(tail)).cloned()
}

/// Whether `wanted` is the symbol, its source name, or that without namespaces or template arguments.
fn is_named(symbol: &str, wanted: &str) -> bool {
    let shown = || shown_name(symbol);
    let fits = |name: &str| {
        let name = name.strip_suffix(" const").unwrap_or(name).replace(' ', "");
        name.strip_suffix(&wanted.replace(' ', "")).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
    };
    let word = wanted.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    symbol == wanted
        || symbol.contains(word)
            && [shown(), without_template_arguments(&shown()), demangle(symbol).into()].iter().any(|name| fits(name))
}

fn body_symbol(kernel: &str) -> String {
    format!("{OPENCL_BODY_PREFIX}{kernel}")
}

impl Module {
    /// Empty if the place is not in this module.
    pub fn addresses(&self, location: &Location) -> Vec<u64> {
        let mut found = match location {
            Location::Function(name, offset) => self.function_addresses(name, *offset),
            Location::Line(file, line) => self.line_addresses(file, *line),
        };
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|address| self.base + address).collect()
    }

    /// The first instruction of a function. For an OpenCL kernel that is its body, if `prefers_body`.
    pub fn function_start(&self, name: &str, prefers_body: bool) -> Option<u64> {
        let best = self
            .functions_named(name)
            .into_iter()
            .min_by_key(|function| function.name.starts_with(OPENCL_BODY_PREFIX) != prefers_body)?;
        Some(self.base + best.address)
    }

    /// GCC's symbols for Fortran's procedures and for clones differ from the source's names, which the DWARF has.
    fn functions_named(&self, name: &str) -> Vec<&wavetrap_code::Symbol> {
        let entries = self.entries();
        let fits = |function: &&super::Entry| {
            let name = if entries.is_fortran(function) { name.to_lowercase() } else { name.into() };
            entries.name(function) == Some(&name) || entries.full_name(function) == Some(name)
        };
        let described: Vec<_> = entries.functions().filter(|_| self.is_from_gcc()).filter(fits).collect();
        let is_described = |address| described.iter().any(|function| function.covers(address));
        self.code.functions().filter(|it| is_named(&it.name, name) || is_described(it.address)).collect()
    }

    fn function_addresses(&self, name: &str, offset: Option<u64>) -> Vec<u64> {
        let named = self.functions_named(name);
        if let Some(offset) = offset {
            let exact = named.iter().filter(|function| function.name == name && offset < function.size.max(1));
            return exact.map(|function| function.address + offset).collect();
        }
        let own = named.iter().filter(|function| !self.only_calls_its_body(function.address));
        let mut found: Vec<_> = own.map(|function| self.first_stop(function.address)).collect();
        if self.code.kernels().iter().all(|kernel| named.iter().all(|function| function.name != kernel.name)) {
            found.extend(self.entries().inlined_copies(|inlined| is_named(inlined, name)));
            found.extend(self.python_starts(name).into_iter().flat_map(|(file, line)| self.line_addresses(file, line)));
        }
        found
    }

    fn first_stop(&self, entry: u64) -> u64 {
        let kernel = self.code.kernels().iter().find(|kernel| kernel.entry_address == entry);
        // With preloaded arguments, a wave starts after the first instructions.
        let reached = entry + if kernel.is_some_and(|kernel| kernel.descriptor.preload_dwords > 0) { 256 } else { 0 };
        self.body_start(entry).unwrap_or(entry).max(reached)
    }

    /// Whether `address` is in an OpenCL kernel whose body was not inlined into it.
    pub fn only_calls_its_body(&self, address: u64) -> bool {
        let find = || self.code.functions().filter(|function| self.is_wrapper(function)).map(|it| it.address).collect();
        self.code.symbol_at(address).is_some_and(|function| self.wrappers.get_or_init(find).contains(&function.address))
    }

    /// Whether clang has made a second function of the same name for the body of this OpenCL kernel.
    pub fn has_body_apart(&self, kernel: &str) -> bool {
        let entries = self.entries();
        let function = self.code.symbol(kernel);
        let described = function.and_then(|function| entries.function_at(function.address));
        described.is_some_and(|it| entries.is_opencl(it)) || self.code.symbol(&body_symbol(kernel)).is_some()
    }

    fn is_wrapper(&self, function: &wavetrap_code::Symbol) -> bool {
        let has_body = self.code.symbol(&body_symbol(&function.name)).is_some();
        let entries = self.entries();
        let described = || entries.function_at(function.address);
        let calls = |code: Function| code.steps.iter().any(|step| step.control() == Some(Control::Call));
        has_body
            && !self.code.debug_info().is_empty()
            && described().and_then(|it| entries.inlined_body(it)).is_none()
            && Function::at(&self.code, function.address).is_some_and(calls)
    }

    /// As in gdb, a line with no code stands for the next one that has some.
    fn line_addresses(&self, file: &str, line: u32) -> Vec<u64> {
        let lines = self.code.debug_info();
        let Some(line) = lines.lines_with_code(file).into_iter().find(|&other| other >= line) else {
            return Vec::new();
        };
        let stop = |address: u64| {
            let function = self.code.symbol_at(address).map_or(address, |function| function.address);
            let is_early = self.is_in_prologue(self.base + address);
            if is_early {
                return self.first_stop(function);
            }
            self.past_hoisted(self.after_rejoining(self.past_lone_branch(address)), line)
        };
        let found = lines.addresses_of_line(file, line).into_iter();
        found.filter(|&address| !self.only_calls_its_body(address)).map(stop).collect()
    }

    /// gfortran gives the way out of a loop the line of the loop's last statement, and can put it first.
    fn past_lone_branch(&self, address: u64) -> u64 {
        let line = |address| self.code.debug_info().line_at(address).map(|source| (source.file, source.line));
        let op = self.instruction(self.base + address, self.wave_size().lanes()).map(|instruction| instruction.op());
        let does_nothing = matches!(op, Some(Op::Control(Control::Branch(BranchIf::Always) | Control::Hint)));
        let is_lone = does_nothing && line(address + 4) != line(address);
        let end = self.code.symbol_at(address).filter(|_| is_lone && self.is_from_gcc()).map(|it| it.address + it.size);
        (address + 4..end.unwrap_or(0)).step_by(4).find(|&later| line(later) == line(address)).unwrap_or(address)
    }

    /// A line after a branch can begin by switching the parked lanes back on. They belong to the stop.
    fn after_rejoining(&self, address: u64) -> u64 {
        const MOST_PREPARATION: usize = 24;
        let Some((function, index)) = self.step_at(address) else { return address };
        let only_prepares = |step: &&Step| {
            let spills_scalar = matches!(step.op, Op::Lane(LaneOp::ReadLane | LaneOp::WriteLane));
            spills_scalar || self.is_spill(step) || step.is_idle() || step.rejoins_lanes()
        };
        let preparation = function.steps[index..].iter().take(MOST_PREPARATION).take_while(only_prepares);
        let last = preparation.filter(|step| step.rejoins_lanes()).last();
        last.and_then(|step| Some(step.address + u64::from(step.instruction?.size))).unwrap_or(address)
    }
}
