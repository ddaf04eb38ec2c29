//! Ties a faulting address to the kernels in flight, their arguments and the process's allocations.

use wavetrap_code::demangle;
use wavetrap_model::{Address, Allocation, EventKind, Passed, Source, Wave, counted};

use super::Case;
use crate::arguments::{self, allocation_at, describe, kernel_name, title};

/// A pointer below this is null, or the address of a member of an object at null.
pub(super) const NULL_REGION: u64 = 64 << 10;
/// An address this far from a buffer, or as far as the buffer is long, is taken for an overrun of it. Allocators round
/// sizes up to 2 MiB, so the first page that faults can lie that far out.
const NEAR: u64 = 2 << 20;
/// Of the kernels in flight, this many of the latest are shown.
const MOST_SHOWN: usize = 6;

/// Where an address lies.
pub(super) struct Bearing {
    /// Such as ``8 bytes past `y` (argument 1, 400 bytes)``.
    pub text: String,
    /// The address can be blamed on that buffer, which is otherwise only the nearest.
    pub is_near: bool,
    pub dispatch: Option<u32>,
}

fn distance(address: Address, buffer: &Allocation) -> u64 {
    let past = address.0.saturating_sub(buffer.address.0.saturating_add(buffer.size));
    past.max(buffer.address.0.saturating_sub(address.0))
}

fn relation(address: Address, buffer: &Allocation, name: &str) -> String {
    let freed = if buffer.freed { ", which was freed" } else { "" };
    match address.offset_in(buffer.address, buffer.size) {
        Some(offset) => format!("{offset} bytes into {name}{freed}"),
        None if address < buffer.address => format!("{} bytes before {name}{freed}", distance(address, buffer)),
        None => format!("{} bytes past {name}{freed}", distance(address, buffer)),
    }
}

/// The wave's own dispatch, or with no wave all that are in flight, the latest first.
fn candidates(case: &Case, wave: Option<&Wave>) -> Vec<u32> {
    wave.and_then(|wave| wave.dispatch)
        .map_or_else(|| (0..case.snapshot.dispatches.len() as u32).rev().take(1024).collect(), |own| vec![own])
}

/// The candidates, or only those of the kernel that the runtime names.
fn suspects(case: &Case, wave: Option<&Wave>) -> Vec<u32> {
    let mut all = candidates(case, wave);
    if let Some(named) = case.event(EventKind::FailedKernel).map(|event| demangle(&event.message)) {
        let dispatches = &case.snapshot.dispatches;
        let is_named = |&index: &u32| dispatches.get(index as usize).is_some_and(|it| demangle(&it.kernel) == named);
        if all.iter().any(is_named) {
            all.retain(is_named);
        }
    }
    all
}

/// `base` is the pointer that the access started from, if that is known.
pub(super) fn bearing(case: &Case, wave: Option<&Wave>, address: Address, base: Option<Address>) -> Option<Bearing> {
    if address.0 < NULL_REGION {
        return None;
    }
    let passed_to =
        |dispatch| arguments::of(case.snapshot, case.code, dispatch).into_iter().map(move |it| (dispatch, it));
    let ranked = suspects(case, wave).into_iter().flat_map(passed_to).filter_map(|(dispatch, passed)| {
        let pointer = passed.pointer.filter(|pointer| pointer.0 >= NULL_REGION)?;
        let unknown = Allocation { address: pointer, ..Allocation::default() };
        let buffer = passed.buffer.as_ref().unwrap_or(&unknown);
        let is_base = base.is_some_and(|base| distance(base, buffer) == 0);
        let away = distance(address, buffer);
        let is_near = is_base || away <= NEAR.max(buffer.size);
        // Overruns are far commoner than underruns, and of several pointers into one pool the last is the likeliest.
        let is_overrun = address >= pointer && away <= NEAR;
        let rank = (!is_base, !is_near, !is_overrun, away, address.0.abs_diff(pointer.0));
        Some((rank, Bearing { text: argument_relation(address, &passed, pointer), is_near, dispatch: Some(dispatch) }))
    });
    let by_argument = ranked.min_by_key(|(rank, _)| *rank).map(|(_, bearing)| bearing);
    let is_freed = allocation_at(case.snapshot, address).is_some_and(|allocation| allocation.freed);
    match (by_argument, by_allocation(case, address)) {
        (Some(bearing), _) if bearing.is_near && (!is_freed || bearing.text.ends_with("freed")) => Some(bearing),
        (by_argument, by_allocation) => by_allocation.or(by_argument),
    }
}

fn argument_relation(address: Address, passed: &Passed, pointer: Address) -> String {
    let name = title(passed);
    match (&passed.buffer, address.0.checked_sub(pointer.0)) {
        (Some(buffer), _) => relation(address, buffer, &name),
        // A log has only the page of a fault.
        (None, _) if address.0 >> 12 == pointer.0 >> 12 => format!("on the first page of {name}"),
        (None, Some(offset)) => format!("{offset} bytes from the start of {name}, whose size is not known"),
        (None, None) => format!("{} bytes before {name}", pointer.0 - address.0),
    }
}

fn by_allocation(case: &Case, address: Address) -> Option<Bearing> {
    let below = case.snapshot.allocations.iter().filter(|allocation| allocation.address <= address);
    let allocation = below.max_by_key(|allocation| allocation.address).filter(|it| distance(address, it) < NEAR)?;
    let unnamed = || format!("the allocation at {} ({} bytes)", allocation.address, allocation.size);
    let name = allocation.name.as_ref().map_or_else(unnamed, |name| format!("`{name}`"));
    Some(Bearing { text: relation(address, allocation, &name), is_near: true, dispatch: None })
}

/// For each use of a variable in a line of source, whether that is `name[` or `name->`.
fn uses(line: &str, name: &str) -> Vec<bool> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let around = line.match_indices(name).map(|(at, _)| (&line[..at], &line[at + name.len()..]));
    around
        .filter(|(before, after)| {
            !before.ends_with(|c| is_in_word(c) || ".>".contains(c)) && !after.starts_with(is_in_word)
        })
        .map(|(_, after)| after.starts_with('[') || after.starts_with("->"))
        .collect()
}

/// The null pointer that explains a fault at `address`, among those that the wave's function or its kernel was given.
pub(super) fn null_pointer(case: &Case, wave: Option<&Wave>, address: Option<Address>) -> Option<String> {
    let is_null = |passed: &&Passed| passed.pointer.is_some_and(|pointer| pointer.0 < NULL_REGION);
    let is_low = address.map(|address| address.0 < NULL_REGION);
    let line = wave.and_then(|wave| case.code.locate(wave).source).unwrap_or_default();
    let is_wrong = |passed: &&Passed| {
        let name = passed.name.as_deref().unwrap_or_default();
        let uses = uses(&line, name);
        match passed.pointer {
            _ if name == "this" => true,
            // Null is usual for an optional argument. A line that does more than follow it may test it first.
            Some(Address(0)) => !uses.is_empty() && uses.iter().all(|&is_followed| is_followed),
            _ => line.is_empty() || !uses.is_empty(),
        }
    };
    let in_frame = wave.into_iter().flat_map(|wave| &wave.pointers).filter(is_null);
    if let Some(passed) = in_frame.filter(|passed| is_low.unwrap_or(is_wrong(passed))).max_by_key(is_wrong) {
        let name = passed.name.as_deref()?;
        return Some(match passed.pointer? {
            Address(0) => format!("`{name}` is a null pointer"),
            pointer => format!("`{name}` is {pointer}, a null pointer plus an offset"),
        });
    }
    let passed_to = |dispatch: u32| {
        let arguments = arguments::of(case.snapshot, case.code, dispatch);
        let names: Vec<_> = arguments.iter().filter(is_null).map(title).collect();
        let kernel = kernel_name(case.snapshot.dispatches.get(dispatch as usize)?);
        let verb = if names.len() == 1 { "is a null pointer" } else { "are null pointers" };
        (!names.is_empty()).then(|| format!("{} of {kernel} {verb}", names.join(" and ")))
    };
    suspects(case, wave).into_iter().filter(|_| is_low == Some(true)).find_map(passed_to)
}

/// For the verdict's first line, where no wave tells the kernel. `blamed` is the dispatch whose argument is near.
pub(super) fn kernel_clause(case: &Case, blamed: Option<u32>) -> Option<String> {
    let dispatches = &case.snapshot.dispatches;
    let name = |index: u32| dispatches.get(index as usize).map(kernel_name);
    Some(match (blamed.and_then(name), &suspects(case, None)[..]) {
        (Some(blamed), _) => format!(", in {blamed}"),
        (None, &[only]) => format!(", while {} was in flight", name(only)?),
        (None, all) => format!(", while {} kernels were in flight, the last {}", all.len(), name(*all.first()?)?),
    })
}

/// The dispatches that a dump knows of, with their arguments. With waves, only those that the verdict is about.
pub(super) fn in_flight(case: &Case, groups: &[usize]) -> Vec<String> {
    let snapshot = case.snapshot;
    if snapshot.source == Source::Emulator {
        return Vec::new();
    }
    let blamed = case.groups.iter().find(|group| groups.contains(&group.number));
    let wave = blamed.map(|group| &snapshot.waves[group.example]);
    let mut all = candidates(case, wave);
    let earlier = if all.len() > MOST_SHOWN { snapshot.dispatches.len() - MOST_SHOWN } else { 0 };
    all.truncate(MOST_SHOWN);
    let line = |dispatch: u32| {
        let label = if wave.is_some_and(|wave| wave.dispatch.is_some()) { "the kernel is" } else { "in flight:" };
        let passed = arguments::listed(&arguments::of(snapshot, case.code, dispatch)).map(|text| format!(": {text}"));
        Some(format!("{label} {}{}", describe(snapshot.dispatches.get(dispatch as usize)?), passed.unwrap_or_default()))
    };
    let more = (earlier > 0)
        .then(|| format!("in flight: {} (`--format json` lists them)", counted(earlier as u64, "earlier kernel")));
    more.into_iter().chain(all.into_iter().rev().filter_map(line)).collect()
}
