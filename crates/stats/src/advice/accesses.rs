//! Advice on global memory, LDS and scratch.

use wavetrap_isa::op::Action;
use wavetrap_model::counted;

use super::costs::{Costs, Line, NOTABLE, SCRATCH_CYCLES, mean};
use super::{Advice, AdviceKind};
use crate::code::Listed;
use crate::counts::{Counts, SECTOR_BYTES};

/// What one lane can move in one instruction.
const WIDEST_BYTES: u8 = 16;
/// Accesses of one dword are the usual thing, and come after every other cause but a small test's grid.
const DWORD_WEIGHT: f64 = 0.06;

fn verb(line: &Line) -> &'static str {
    match line.worst.and_then(|(listed, _)| listed.work.transfer) {
        Some((Action::Load, _)) => "load",
        Some(_) => "store",
        None => "access",
    }
}

pub(super) fn narrow(costs: &Costs) -> Option<Advice> {
    let waste_up_to = |widest: u8| {
        move |listed: &Listed, counts: &Counts| {
            let Some((_, bytes)) = listed.work.transfer.filter(|(_, bytes)| *bytes <= widest) else { return 0.0 };
            // Lanes far apart cannot share a wider access, and lanes that ask for the same bytes gain nothing by one.
            let is_dense = counts.sectors <= 4 * counts.fewest_sectors
                && counts.sectors * u64::from(SECTOR_BYTES) >= counts.global_bytes;
            let saved = 1.0 - f64::from(bytes) / f64::from(WIDEST_BYTES);
            if is_dense { counts.global_accesses as f64 * costs.access_cycles() * saved } else { 0.0 }
        }
    };
    let short = costs.by_line(waste_up_to(2)).filter(|lines| lines.weight >= NOTABLE);
    let is_short = short.is_some();
    // Dwords are worth a word only in a kernel that does little else.
    let lines = short.or_else(|| costs.by_line(waste_up_to(4)).filter(|lines| lines.weight >= 2.0 * NOTABLE))?;
    let line = &lines.worst;
    let (_, bytes) = line.worst?.0.work.transfer?;
    let verb = verb(line);
    let fewest = line.counts.global_bytes.div_ceil(u64::from(WIDEST_BYTES) * u64::from(costs.kernel.hardware.lanes()));
    Some(Advice {
        kind: AdviceKind::NarrowAccess,
        message: format!(
            "each lane {verb}s {} at a time, and could {verb} {WIDEST_BYTES}: {} where {fewest} would do{}",
            counted(bytes.into(), "byte"),
            counted(line.counts.global_accesses, "access"),
            lines.elsewhere(),
        ),
        remedy: costs.remedy(
            "give each work-item 16 adjacent, aligned bytes, and move them as one vector such as float4 or uint4",
            "make the tensor contiguous along the block's last axis, and the block large enough for 16 bytes a lane; \
             if it is, tell the compiler with tl.multiple_of and tl.max_contiguous",
        ),
        location: line.source.clone(),
        weight: if is_short { lines.weight } else { DWORD_WEIGHT },
    })
}

pub(super) fn scattered(costs: &Costs) -> Option<Advice> {
    let has_matrix_code = costs.has_matrix_code();
    let waste = |listed: &Listed, counts: &Counts| {
        // An access that is only misaligned touches one sector more.
        let extra = counts.sectors - counts.fewest_sectors;
        let is_scattered = 4 * extra >= 3 * counts.fewest_sectors && extra > counts.global_accesses;
        // The matrix unit decides which lane has which result, and each is stored once.
        let is_result = has_matrix_code
            && matches!(listed.work.transfer, Some((Action::Store, _)))
            && counts.executions <= costs.profile.waves;
        let saved = costs.memory_cycles(counts, counts.sectors) - costs.memory_cycles(counts, counts.fewest_sectors);
        if is_scattered && !is_result { saved } else { 0.0 }
    };
    let lines = costs.by_line(waste).filter(|lines| lines.weight >= NOTABLE)?;
    let counts = &lines.worst.counts;
    Some(Advice {
        kind: AdviceKind::Uncoalesced,
        message: format!(
            "a wave's {} is scattered over {} pieces of {SECTOR_BYTES} bytes, where {} would hold its data{}",
            verb(&lines.worst),
            mean(counts.sectors, counts.global_accesses),
            mean(counts.fewest_sectors, counts.global_accesses),
            lines.elsewhere(),
        ),
        remedy: costs.remedy(
            "let neighbouring work-items use neighbouring addresses: swap the indices, keep each field in an array of \
             its own, or transpose through LDS",
            "let the block's last axis be the tensor's contiguous one, with 64 bytes or more along it",
        ),
        location: lines.worst.source,
        weight: lines.weight,
    })
}

pub(super) fn bank_conflicts(costs: &Costs) -> Option<Advice> {
    let lines = costs.by_line(|_, counts| counts.lds_conflict_cycles as f64).filter(|lines| lines.weight >= NOTABLE)?;
    let counts = &lines.worst.counts;
    Some(Advice {
        kind: AdviceKind::BankConflicts,
        message: format!(
            "lanes wait for the same bank of LDS: an access takes {} cycles, where {} would do{}",
            mean(counts.lds_cycles, counts.lds_accesses),
            mean(counts.lds_cycles - counts.lds_conflict_cycles, counts.lds_accesses),
            lines.elsewhere(),
        ),
        remedy: costs.remedy(
            "pad each row of the array by one element, or let neighbouring work-items use neighbouring words",
            "try other block sizes, kpack or matrix_instr_nonkdim, and avoid transposing a block",
        ),
        location: lines.worst.source,
        weight: lines.weight,
    })
}

/// Spill code, and private arrays, which cost the same.
pub(super) fn spills(costs: &Costs) -> Option<Advice> {
    let waste = |_: &Listed, counts: &Counts| {
        (counts.scratch_accesses as f64 * SCRATCH_CYCLES + counts.spills as f64) * costs.alu_cycles()
    };
    let lines = costs.by_line(waste).filter(|lines| lines.weight >= NOTABLE / 2.0)?;
    let total = costs.listing.total_counts();
    let kernel = costs.kernel;
    let per_wave = |count| mean(count, costs.profile.waves);
    let (message, remedy) = if 2 * total.spills >= total.scratch_accesses {
        let message = format!(
            "registers do not suffice: each wave executes {} saves and reloads, {} of them on this line",
            per_wave(total.spills),
            per_wave(lines.worst.counts.spills),
        );
        let remedy = costs.remedy(
            "keep fewer values alive: unroll less, split the kernel, or allow it more registers with smaller launch bounds",
            "use smaller blocks, more warps or fewer stages, so that each lane holds less",
        );
        (message, remedy)
    } else {
        let message = format!(
            "{} of private variables live in scratch memory and not in registers: each wave goes there {} times",
            counted(kernel.scratch_bytes.into(), "byte"),
            per_wave(total.scratch_accesses),
        );
        (message, "index private arrays only with constants, by unrolling their loops, or move them to LDS; build with optimisation".into())
    };
    Some(Advice {
        kind: AdviceKind::Spills,
        message,
        remedy,
        location: lines.worst.source,
        weight: lines.weight.max(NOTABLE),
    })
}
