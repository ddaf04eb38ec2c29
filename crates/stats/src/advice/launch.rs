//! Advice on how well a launch fills the chip.

use wavetrap_model::counted;

use super::costs::{Costs, NOTABLE};
use super::{Advice, AdviceKind};
use crate::occupancy::Limit;

/// With one wave on a SIMD nothing hides its waits.
const LONE_WAVE_WEIGHT: f64 = 2.0 * NOTABLE;
const FEW_WAVES_WEIGHT: f64 = 0.11;
/// A profile is often taken of a small case, whose grid says little. So the grid comes after the kernel's own faults,
/// and last of all unless the waves have long loops that more work-groups could share.
const LONG_WAVES_WEIGHT: f64 = 0.10;
const SHORT_WAVES_WEIGHT: f64 = 0.01;
const LONG_LOOP_TURNS: u64 = 8;

pub(super) fn low_occupancy(costs: &Costs) -> Option<Advice> {
    partial_waves(costs).or_else(|| few_waves(costs))
}

fn partial_waves(costs: &Costs) -> Option<Advice> {
    let hardware = costs.kernel.hardware;
    let size = costs.kernel.allocated.group_size;
    let lanes = hardware.waves_per_group(size) * hardware.lanes();
    // A launch of one small work-group is a small grid.
    (2 * size <= lanes && costs.profile.most_groups > 1).then(|| Advice {
        kind: AdviceKind::LowOccupancy,
        message: format!("a work-group of {size} leaves {} of a wave's {lanes} lanes empty", lanes - size),
        remedy: format!("make the work-group a multiple of {lanes}, such as 256"),
        location: costs.first_line(),
        weight: 0.5 * (1.0 - f64::from(size) / f64::from(lanes)),
    })
}

fn few_waves(costs: &Costs) -> Option<Advice> {
    let kernel = costs.kernel;
    let occupancy = &kernel.occupancy;
    let share = occupancy.waves_per_simd.get() / f64::from(occupancy.max_waves_per_simd);
    // A kernel for the matrix unit spends registers and LDS on purpose, and loads ahead to hide its waits.
    let has_matrix_code = costs.has_matrix_code();
    if share > if has_matrix_code { 0.125 } else { 0.25 } {
        return None;
    }
    let peak = costs.listing.functions.first().and_then(|it| it.instructions.get(it.peak.index)?.source.clone());
    let (cause, remedy, location) = match occupancy.limited_by {
        Limit::Lds => (
            format!("each work-group of {} takes {} bytes of LDS", occupancy.group_size, kernel.allocated.lds_bytes),
            costs.remedy(
                "use less LDS, or share it among a larger work-group",
                "use smaller blocks, fewer stages or more warps",
            ),
            costs.by_line(|_, counts| counts.lds_accesses as f64).and_then(|lines| lines.worst.source),
        ),
        Limit::Vgprs | Limit::Sgprs => (
            format!("each wave takes {} vector registers", kernel.allocated.vector_registers),
            costs.remedy(
                "keep fewer values alive: unroll less, or give each work-item less to do",
                "use smaller blocks or more warps",
            ),
            peak,
        ),
        Limit::GroupSize | Limit::WaveSlots => return None,
    };
    Some(Advice {
        kind: AdviceKind::LowOccupancy,
        message: format!(
            "a SIMD holds {} of {} waves, as {cause}",
            occupancy.waves_per_simd, occupancy.max_waves_per_simd
        ),
        remedy: occupancy.saving().map_or(remedy.clone(), |saving| format!("{remedy}; {saving}")),
        location: location.or_else(|| costs.first_line()),
        weight: if share <= 0.125 && !has_matrix_code { LONE_WAVE_WEIGHT } else { FEW_WAVES_WEIGHT },
    })
}

pub(super) fn small_grid(costs: &Costs) -> Option<Advice> {
    let hardware = costs.kernel.hardware;
    let units = u64::from(hardware.target.compute_units() / hardware.compute_units_per_unit());
    let groups = costs.profile.most_groups;
    let has_long_loops =
        costs.executed.iter().any(|(_, counts)| counts.executions / LONG_LOOP_TURNS >= costs.profile.waves);
    (groups < units * 3 / 4).then(|| Advice {
        kind: AdviceKind::SmallGrid,
        message: format!(
            "a grid of {} leaves {} of the chip's {units} {}s idle",
            counted(groups, "work-group"),
            units - groups,
            hardware.unit_name(),
        ),
        remedy: costs.remedy(
            "if this is the real size, spread the work over more work-groups, or launch several problems at once",
            "if this is the real size, use smaller blocks, or split the reduced axis over several programs",
        ),
        location: costs.first_line(),
        weight: if has_long_loops { LONG_WAVES_WEIGHT } else { SHORT_WAVES_WEIGHT },
    })
}
