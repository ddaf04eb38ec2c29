//! One row for each kernel. An empty cell is a figure that is not known.

use std::io::{self, Write};

use super::Statistics;
use crate::baseline::Figures;
use crate::compare::Comparison;
use crate::kernel::{KernelStats, Times};
use crate::occupancy::Occupancy;
use crate::rocprof::Unjoined;
use crate::tables::{guarded, optional, write_row};

const COLUMNS: &str = "name,target,wave_size,vgprs,agprs,sgprs,lds_bytes,scratch_bytes,vgpr_spills,sgpr_spills,\
    code_bytes,file,group_size,compiler_occupancy,waves_per_simd,max_waves_per_simd,limited_by,next_waves_per_simd,\
    save_vgprs,save_sgprs,save_lds_bytes";
const TIME_COLUMNS: &str = ",calls,total_ns,min_ns,median_ns,max_ns";

fn occupancy_cells(occupancy: Option<&Occupancy>) -> [String; 8] {
    let Some(occupancy) = occupancy else { return Default::default() };
    let step = occupancy.next_step;
    [
        occupancy.compiler.to_string(),
        occupancy.waves_per_simd.to_string(),
        occupancy.max_waves_per_simd.to_string(),
        occupancy.limited_by.name().into(),
        optional(step.map(|step| step.waves_per_simd)),
        optional(step.map(|step| step.save_vgprs)),
        optional(step.map(|step| step.save_sgprs)),
        optional(step.map(|step| step.save_lds_bytes)),
    ]
}

fn time_cells(times: Option<&Times>) -> [String; 5] {
    let figures = times.map(|times| [times.calls, times.total_ns, times.min_ns, times.median_ns, times.max_ns]);
    figures.map(|figures| figures.map(|figure| figure.to_string())).unwrap_or_default()
}

fn kernel_cells(kernel: &KernelStats) -> Vec<String> {
    let counts = [
        Some(kernel.hardware.lanes()),
        Some(kernel.vgprs),
        kernel.agprs,
        kernel.sgprs,
        Some(kernel.lds_bytes),
        Some(kernel.scratch_bytes),
        kernel.vgpr_spills,
        kernel.sgpr_spills,
    ];
    let mut cells = vec![guarded(&kernel.name.demangled).into_owned(), kernel.origin.target_id.clone()];
    cells.extend(counts.map(optional));
    cells.extend([kernel.code_bytes.to_string(), guarded(&kernel.origin.path.to_string_lossy()).into_owned()]);
    cells.push(kernel.occupancy.group_size.to_string());
    cells.extend(occupancy_cells(kernel.known_occupancy()));
    cells
}

fn unjoined_cells(kernel: &Unjoined) -> Vec<String> {
    let own = kernel.allocated;
    let mut cells = vec![guarded(&kernel.name).into_owned(), String::new()];
    cells.extend([own.wave_size, own.vgprs, own.agprs, own.sgprs, own.lds_bytes, own.scratch_bytes].map(optional));
    cells.extend([""; 4].map(String::from));
    cells.push(optional(own.group_size));
    cells.extend(occupancy_cells(kernel.occupancy.as_ref()));
    cells
}

pub(super) fn write_statistics(out: &mut dyn Write, statistics: &Statistics) -> io::Result<()> {
    let has_times = !statistics.unjoined.is_empty() || statistics.kernels.iter().any(|kernel| kernel.times.is_some());
    writeln!(out, "{COLUMNS}{}", if has_times { TIME_COLUMNS } else { "" })?;
    let kernels = statistics.kernels.iter().map(|kernel| (kernel_cells(kernel), kernel.times.as_deref()));
    let mut rows =
        kernels.chain(statistics.unjoined.iter().map(|kernel| (unjoined_cells(kernel), Some(&kernel.times))));
    rows.try_for_each(|(cells, times)| {
        write_row(out, cells.iter().chain(time_cells(times).iter().filter(|_| has_times)))
    })
}

pub(super) fn write_comparison(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let figures = Figures::NAMES.iter().flat_map(|name| [format!("old_{name}"), format!("new_{name}")]);
    write_row(out, ["name", "target", "verdict"].map(String::from).into_iter().chain(figures))?;
    comparison.changes.iter().try_for_each(|change| {
        let key = [&change.name, &change.target, change.verdict.name()].map(|text| guarded(text).into_owned());
        let [old, new] = [change.old, change.new].map(|figures| figures.unwrap_or_default().values());
        write_row(out, key.into_iter().chain(old.into_iter().zip(new).flat_map(|(old, new)| [old, new].map(optional))))
    })
}
