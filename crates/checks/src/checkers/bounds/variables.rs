//! Overruns of device variables, which the linker packs into one allocation.
//!
//! An address does not say which variable was meant, but the code that computed it often does. Where it does not, two
//! things count: lanes that step evenly from one variable over its end, and bytes that follow a writable variable and
//! belong to none.

use rustc_hash::FxHashMap;
use wavetrap_analysis::Base;
use wavetrap_code::{Compiler, Symbol, SymbolKind, demangle};
use wavetrap_machine::{Access, At, Flow, Program, lanes_of};
use wavetrap_model::{Address, FindingKind};

use crate::code::Place;
use crate::context::Context;
use crate::findings::Cause;
use crate::names;
use crate::policy::Rule;
use crate::runs::Run;

/// By instruction: the address that its own was computed from.
pub type Bases = FxHashMap<u64, Option<u64>>;

/// Of the dispatch's code object, by address.
pub struct Variables(Vec<Symbol>);

pub struct Overrun<'a> {
    symbol: &'a Symbol,
    /// The address was computed from that of the symbol.
    is_meant: bool,
    lanes: u64,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// Without its namespace or function.
fn name_in_source(symbol: &Symbol) -> String {
    demangle(&symbol.name).rsplit([':', '.']).next().unwrap_or_default().into()
}

/// The address on the device that an access's own is computed from.
fn base_of(access: &Place) -> Option<u64> {
    let program = &access.program;
    match access.function.base_of(&program.code, access.index)? {
        Base::At(address) => Some(program.base.wrapping_add(address)),
        Base::InTable(entry) => {
            let mut bytes = [0; 8];
            program.image.read(program.base + entry, &mut bytes)?;
            Some(u64::from_le_bytes(bytes))
        }
    }
}

/// Whether the lanes' addresses rise in even steps, and at least the first two lie before `end`.
pub fn walks_towards(addresses: &[u64], end: u64) -> bool {
    let step = addresses.get(1).map(|second| second.wrapping_sub(addresses[0]));
    let is_even = addresses.array_windows().all(|[low, high]| Some(high.wrapping_sub(*low)) == step);
    is_even && step.is_some_and(|step| step > 0 && addresses[0].wrapping_add(step) < end)
}

impl Variables {
    pub fn of(program: &Program) -> Option<Variables> {
        let is_variable =
            |symbol: &&Symbol| symbol.kind == SymbolKind::Data && symbol.size > 0 && !symbol.name.ends_with(".kd");
        let mut symbols: Vec<_> = program.code.symbols().iter().filter(is_variable).cloned().collect();
        symbols.sort_by_key(|symbol| (symbol.address, symbol.size));
        // Every HIP object has a one-byte marker.
        symbols.iter().any(|symbol| symbol.size > 1).then_some(Variables(symbols))
    }

    /// The last variable that starts at or before `offset`.
    fn before(&self, offset: u64) -> Option<&Symbol> {
        self.0[..self.0.partition_point(|symbol| symbol.address <= offset)].last()
    }

    /// The variable whose own address the instruction's was computed from.
    fn meant(&self, context: &Context, pc: u64, bases: &mut Bases) -> Option<&Symbol> {
        // GCC reaches many variables from one anchor.
        if context.compiler == Compiler::Gcc {
            return None;
        }
        let find = || context.ask(pc, None, base_of);
        let offset = (*bases.entry(pc).or_insert_with(find))?.wrapping_sub(context.dispatch.kernel.program.base);
        self.before(offset).filter(|symbol| symbol.address == offset)
    }

    /// Compilers fold the constant of `other[i - 8]` into its address, which may then be that of `symbol`. Only the
    /// source tells the two apart.
    fn may_mean_other(&self, context: &Context, pc: u64, symbol: &Symbol, missed: u64) -> bool {
        let Some(other) = self.before(missed).filter(|other| other.address != symbol.address) else { return false };
        if missed >= other.address + other.size {
            return false;
        }
        let location = context.location(pc);
        let source = location.file.as_ref().and_then(|file| context.source_as_built(file));
        let Some(line) = source.as_ref().and_then(|source| source.line(location.line?)) else { return true };
        let own = &*name_in_source(symbol);
        let other = &*name_in_source(other);
        let at_column = location.column.and_then(|column| line.get((column as usize).checked_sub(1)?..));
        let is_at_column = at_column.is_some_and(|rest| words(rest).next() == Some(own));
        !is_at_column && (words(line).all(|word| word != own) || words(line).any(|word| word == other))
    }

    /// Whether the addresses alone show that the lanes at `missed` and on were meant for `symbol`.
    fn is_evident(&self, context: &Context, symbol: &Symbol, offsets: &[u64], missed: u64) -> bool {
        let code = &context.dispatch.kernel.program.code;
        let end = symbol.address + symbol.size;
        let next = self.0.iter().find(|next| next.address >= end).map_or(u64::MAX, |next| next.address);
        // A stripped object does not list its static variables, and none lists string constants.
        let is_listed = code.symbols().iter().any(|symbol| !symbol.is_global) && context.compiler != Compiler::Gcc;
        // Nor the nameless constants that hold addresses, whose section only the loader writes.
        let section = code.section_at(symbol.address).filter(|it| it.is_writable && it.name != ".data.rel.ro");
        walks_towards(offsets, end)
            || is_listed && missed < next && section.is_some_and(|section| missed < section.address + section.size)
    }

    /// The lanes that go past the end of the variable in which the access starts, or for which it was meant.
    pub fn overrun(&self, context: &Context, at: At, access: &Access, bases: &mut Bases) -> Option<Overrun<'_>> {
        let program = &context.dispatch.kernel.program;
        let first = access.lanes.trailing_zeros() as usize % 64;
        let offset = |lane: usize| access.address(lane).wrapping_sub(program.base);
        if offset(first) >= program.image.size {
            return None;
        }
        let meant = self.meant(context, at.site.pc, bases).filter(|symbol| symbol.address <= offset(first));
        let symbol = meant.or_else(|| self.before(offset(first)))?;
        let end = symbol.address + symbol.size;
        if Run::around(access).end <= program.base + end {
            return None;
        }
        // Compilers widen loads up to the alignment.
        let counted_bytes = if access.writes() { u64::from(access.bytes) } else { 1 };
        let is_past = |&lane: &usize| offset(lane) + counted_bytes > end;
        let lanes = lanes_of(access.lanes).filter(is_past).fold(0u64, |lanes, lane| lanes | 1 << lane);
        (lanes != 0).then_some(Overrun { symbol, is_meant: meant.is_some(), lanes })
    }

    #[inline(never)]
    pub fn check(&self, context: &Context, at: At, access: &Access, bases: &mut Bases) -> Flow {
        let Some(Overrun { symbol, is_meant, lanes }) = self.overrun(context, at, access, bases) else {
            return Flow::Continue;
        };
        let program = &context.dispatch.kernel.program;
        let offset = |lane: usize| access.address(lane).wrapping_sub(program.base);
        let end = symbol.address + symbol.size;
        let bytes = u64::from(access.bytes);
        let missed = offset(lanes.trailing_zeros() as usize);
        let offsets = lanes_of(access.lanes).map(offset);
        let is_known = is_meant && !self.may_mean_other(context, at.site.pc, symbol, missed);
        if !is_known && !self.is_evident(context, symbol, &offsets.collect::<Vec<_>>(), missed) {
            if is_meant {
                context.excuse(Rule::FoldedIndex);
            }
            return Flow::Continue;
        }
        let cause = Cause { kind: FindingKind::OutOfBounds, pc: at.site.pc, detail: 1 << 62 | symbol.address };
        context.findings.record(cause, context.occurrence(at, Some(lanes)), |finding, _, is_example| {
            if is_example {
                let verb = if access.writes() { "write" } else { "read" };
                let distance = missed.saturating_sub(end);
                let bytes = names::bytes(bytes);
                let distance = names::bytes(distance);
                finding.message = format!("{verb} of {bytes}, {distance} past {}", names::variable(symbol));
                finding.address = Some(Address(program.base + missed));
            }
        })
    }
}
