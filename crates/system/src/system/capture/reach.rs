//! Finds and copies the memory that a dispatch can reach.
//!
//! As in a conservative garbage collector, any aligned word that could be a pointer is taken for one. At worst that
//! brings along an allocation that the kernel never uses.

use std::collections::HashSet;
use std::sync::Arc;

use wavetrap_code::{Compiler, ValueKind};
use wavetrap_machine::{ALIAS_BIT, Allocation, AllocationKind, Dispatch};
use wavetrap_model::{Address, Capture, CapturedRegion, RegionKind};

use super::Draft;
use super::journal::{Journal, MOST_CONTENT_BYTES};
use crate::system::System;

/// Arguments and tables of pointers are this small. Their pointers may be stale, or lie outside their allocation,
/// as OpenMP's do for a section of an array.
const LARGEST_TABLE: u64 = 4096;
const LARGEST_BIAS: u64 = 1 << 31;
/// A replay has its own of these.
const RUNTIME_ARGUMENTS: [ValueKind; 4] = [
    ValueKind::HiddenQueuePtr,
    ValueKind::HiddenPrintfBuffer,
    ValueKind::HiddenHostcallBuffer,
    ValueKind::HiddenHeapV1,
];

/// The buffers that libgomp passes to every kernel. Naming them keeps `--against` from comparing them.
const GCC_BUFFERS: [&str; 3] = ["heap", "team arena", "stack"];
const FIRST_GCC_BUFFER: usize = 3;

struct Search<'a> {
    system: &'a System,
    /// No pointer lies outside.
    span: std::ops::RangeInclusive<u64>,
    found: Vec<Arc<Allocation>>,
    ids: HashSet<u64>,
}

/// The dispatch as it was at its start, when it had these `arguments`. `journal` has what it has changed since.
pub(super) fn draft(
    system: &System,
    dispatch: &Dispatch,
    arguments: Vec<u8>,
    journal: &Journal,
) -> Result<Draft, String> {
    let descriptor = dispatch.kernel.descriptor();
    let mut search = Search::new(system);
    search.add(dispatch.kernel.program.image.clone());
    // A packed structure has its pointers anywhere.
    arguments.array_windows().for_each(|&word| search.follow(u64::from_le_bytes(word), true));
    let mut regions = Vec::new();
    let mut total = 0;
    while let Some(allocation) = search.found.get(regions.len()).cloned() {
        let mut region = describe(dispatch, &arguments, &allocation);
        region.unwritten = journal.unwritten_in(&allocation);
        for piece in journal.content_of(&allocation) {
            total += piece.bytes.len() as u64;
            if total > MOST_CONTENT_BYTES || journal.has_overflowed() {
                return Err(format!("it can reach more than {} MiB of data", MOST_CONTENT_BYTES >> 20));
            }
            let aligned = piece.bytes.get((allocation.address.wrapping_neg() % 8) as usize..).unwrap_or_default();
            for &word in aligned.as_chunks().0 {
                search.follow(u64::from_le_bytes(word), allocation.size <= LARGEST_TABLE);
            }
            region.content.push(piece);
        }
        regions.push(region);
    }
    let capture = Capture {
        kernel: dispatch.kernel.info().name.clone(),
        target_id: dispatch.kernel.program.code.settings().to_string(),
        grid_size: dispatch.grid_size,
        group_size: dispatch.group_size,
        dimensions: system.dimensions_of(dispatch).into(),
        dynamic_lds_bytes: dispatch.lds_bytes.saturating_sub(descriptor.lds_bytes),
        dynamic_stack_bytes: dispatch.scratch_bytes.saturating_sub(descriptor.scratch_bytes),
        arguments,
        regions,
        tensors: dispatch.tensors.as_deref().cloned(),
    };
    Ok(Draft { capture, allocations: search.found })
}

pub(super) fn arguments(system: &System, dispatch: &Dispatch) -> Vec<u8> {
    /// For a kernel that does not say how many bytes it has, such as GCC's.
    const USUAL_BYTES: u32 = 64;
    let kernel = dispatch.kernel.info();
    let start = dispatch.arguments;
    let wanted = if kernel.arguments().is_empty() { USUAL_BYTES } else { 0 }.max(kernel.kernarg_bytes());
    let there = system.memory.find(start).map_or(0, |allocation| allocation.end() - start);
    let mut bytes = vec![0; there.min(wanted.into()) as usize];
    system.memory.read(start, &mut bytes);
    for argument in kernel.arguments().iter().filter(|argument| RUNTIME_ARGUMENTS.contains(&argument.kind)) {
        bytes.iter_mut().skip(argument.offset as usize).take(argument.size as usize).for_each(|byte| *byte = 0);
    }
    bytes
}

fn describe(dispatch: &Dispatch, arguments: &[u8], allocation: &Arc<Allocation>) -> CapturedRegion {
    let points_here = |argument: &wavetrap_code::Argument| {
        let bytes = arguments.get(argument.offset as usize..).and_then(|rest| rest.get(..argument.size as usize));
        let mut words = bytes.unwrap_or_default().as_chunks().0.iter();
        words.any(|&word| allocation.distance_to(u64::from_le_bytes(word) & !ALIAS_BIT) == 0)
    };
    let gccs_own = || {
        let words = arguments.as_chunks().0.iter().skip(FIRST_GCC_BUFFER).map(|&word| u64::from_le_bytes(word));
        let (_, name) = words.zip(GCC_BUFFERS).find(|&(address, _)| address == allocation.address)?;
        (dispatch.kernel.program.code.compiler() == Compiler::Gcc).then(|| name.into())
    };
    let purpose = &allocation.purpose;
    let is_freed = allocation.is_freed();
    CapturedRegion {
        address: Address(allocation.address),
        size: allocation.size,
        kind: match purpose.kind {
            AllocationKind::Device | AllocationKind::Scratch => RegionKind::Device,
            AllocationKind::HostVisible => RegionKind::HostVisible,
            AllocationKind::Runtime => RegionKind::Runtime,
            AllocationKind::Code => RegionKind::Code,
        },
        name: purpose.name.clone().or_else(gccs_own),
        argument: dispatch.kernel.info().explicit_arguments().position(points_here).map(|index| index as u32),
        read_only_bytes: purpose.read_only_bytes,
        is_freed,
        ..CapturedRegion::default()
    }
}

impl Search<'_> {
    fn new(system: &System) -> Search<'_> {
        let all = system.memory.allocations();
        let lowest = all.first().map_or(0, |first| first.address);
        let highest = all.iter().map(|allocation| allocation.end()).max().unwrap_or(0);
        Search { system, span: lowest..=highest, found: Vec::new(), ids: HashSet::new() }
    }

    fn add(&mut self, allocation: Arc<Allocation>) {
        if allocation.purpose.kind != AllocationKind::Scratch && self.ids.insert(allocation.id) {
            self.found.push(allocation);
        }
    }

    fn follow(&mut self, word: u64, may_miss: bool) {
        let memory = &self.system.memory;
        let address = word & !ALIAS_BIT;
        let is_meant = |near: &Arc<Allocation>| {
            let has_room = !near.is_lent() && near.purpose.kind != AllocationKind::Runtime;
            near.distance_to(address) <= if has_room { LARGEST_BIAS } else { 0 }
        };
        let holder = self.span.contains(&address).then(|| memory.find(address)).flatten();
        let is_plausible = may_miss && address > LARGEST_BIAS;
        if let Some(allocation) = holder.or_else(|| is_plausible.then(|| memory.nearest(address))?.filter(is_meant)) {
            self.add(allocation);
        }
    }
}
