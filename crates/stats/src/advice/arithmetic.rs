//! Advice on idle lanes and on the matrix unit.

use std::collections::BTreeMap;

use wavetrap_model::counted;

use super::costs::{Costs, NOTABLE, mean};
use super::{Advice, AdviceKind};
use crate::class::Class;

/// In a matrix product every element is a factor many times. In a dot product or a small stencil it is not.
const LEAST_USES_OF_AN_ELEMENT: u64 = 12;
/// The smaller side of a product's result. A filter uses each coefficient for every result, which makes it 1.
const NARROWEST_PRODUCT: f64 = 6.0;

pub(super) fn divergence(costs: &Costs) -> Option<Advice> {
    let hardware = costs.kernel.hardware;
    let group_size = costs.kernel.allocated.group_size;
    // Lanes that a small work-group never fills are no branch's doing.
    let filled = f64::from(group_size) / f64::from(hardware.waves_per_group(group_size));
    // Idle lanes are blamed on the last condition above them. That of a loop comes after its body.
    let mut condition = costs.executed.iter().position(|(_, counts)| counts.divergent_branches > 0)?;
    let mut idle_cycles: BTreeMap<usize, f64> = BTreeMap::new();
    for (index, (listed, counts)) in costs.executed.iter().enumerate() {
        let cycles = match listed.class {
            Class::VectorAlu => counts.executions as f64 * costs.alu_cycles(),
            Class::Lds => (counts.lds_cycles - counts.lds_conflict_cycles) as f64,
            _ => 0.0,
        };
        let active = counts.active_lanes as f64 / (counts.executions as f64 * filled);
        *idle_cycles.entry(condition).or_default() += cycles * (1.0 - active).max(0.0);
        if counts.divergent_branches > 0 {
            condition = index;
        }
    }
    let weight = Some(costs.share(idle_cycles.values().sum())).filter(|&weight| weight >= NOTABLE)?;
    let (&worst, _) = idle_cycles.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let total = costs.listing.total_counts();
    Some(Advice {
        kind: AdviceKind::Divergence,
        message: format!(
            "lanes of one wave go different ways here {}; over the kernel, {} of {} lanes are active",
            counted(costs.executed[worst].1.divergent_branches, "time"),
            mean(total.active_lanes, total.vector_executions),
            hardware.lanes(),
        ),
        remedy: "let the work-items of a wave decide alike: branch on the wave's or the work-group's number, sort the \
                 work by kind or length, or give the work to adjacent work-items"
            .into(),
        location: costs.executed[..=worst].iter().rev().find_map(|(listed, _)| listed.source.clone()),
        weight,
    })
}

/// The two buffers of which most was read are taken to hold the factors.
fn is_filter(costs: &Costs, products: u64, bits: f64) -> bool {
    let mut read: Vec<_> =
        costs.profile.bytes_once_by_buffer(|buffer| &buffer.read).filter(|&bytes| bytes > 0).collect();
    read.sort_unstable();
    let [.., smaller_factor, _] = read[..] else { return false };
    let elements = |bytes: u64| 8.0 * bytes as f64 / bits.min(32.0);
    let results = elements(costs.profile.bytes_once(|buffer| &buffer.written));
    results * elements(smaller_factor) < NARROWEST_PRODUCT * products as f64
}

/// `unexplained` is the share of the cost that no other advice accounts for.
pub(super) fn no_matrix_unit(costs: &Costs, unexplained: f64) -> Option<Advice> {
    let total = costs.listing.total_counts();
    let elements = costs.profile.bytes_once(|buffer| &buffer.read).div_ceil(4).max(1);
    let is_product =
        total.loaded_products >= LEAST_USES_OF_AN_ELEMENT * elements && 4 * total.loaded_products >= total.flops;
    let lines = costs.by_line(|_, counts| counts.loaded_products as f64).filter(|_| is_product)?;
    let bits = lines.worst.worst?.0.work.arithmetic?.bits;
    let widest = costs.kernel.hardware.widest_matrix_input()?;
    if bits == 64 && widest < bits || is_filter(costs, total.loaded_products, bits.into()) {
        return None;
    }
    let remedy = costs.remedy(
        "use rocBLAS or hipBLASLt, or write the product with rocWMMA or the matrix builtins",
        "write the product with tl.dot, on blocks of at least 16 along each axis",
    );
    let narrower =
        if bits > widest { format!("; on this chip that needs inputs of {widest} bits") } else { String::new() };
    Some(Advice {
        kind: AdviceKind::NoMatrixUnit,
        message: format!(
            "{} of loaded values run on the vector ALUs, as in a matrix product, and not on the matrix unit",
            counted(total.loaded_products, "multiplication"),
        ),
        remedy: remedy + &narrower,
        location: lines.worst.source,
        weight: (unexplained / 2.0).max(NOTABLE),
    })
}
