//! The JSON documents. Lists are written as they are made, since a library's can be large.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use wavetrap_model::JSON_VERSION;

use super::Statistics;
use crate::advice::Advice;
use crate::class::Class;
use crate::code::{Function, Source, SpillLine};
use crate::compare::Comparison;
use crate::counts::{BufferCounters, Counts};
use crate::hardware::MAX_SGPRS;
use crate::kernel::{KernelStats, Times};
use crate::occupancy::Occupancy;
use crate::rocprof::Unjoined;
use crate::roofline::Intensity;
use crate::run::{EMULATOR, Run};

/// A list that is made afresh by the function when it is written.
pub(super) struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: &'a str,
    symbol: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    configuration: Option<&'a str>,
    target: &'a str,
    target_id: &'a str,
    file: std::borrow::Cow<'a, str>,
    wave_size: u32,
    vgprs: u32,
    agprs: Option<u32>,
    sgprs: Option<u32>,
    lds_bytes: u32,
    dynamic_lds_bytes: Option<u32>,
    scratch_bytes: u32,
    dynamic_stack: bool,
    vgpr_spills: Option<u32>,
    sgpr_spills: Option<u32>,
    code_bytes: u64,
    max_group_size: u32,
    available: Available,
    occupancy: Option<&'a Occupancy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<&'a Times>,
}

#[derive(Serialize)]
struct Available {
    vgprs: u32,
    agprs: u32,
    sgprs: u32,
    lds_bytes: u32,
    scratch_bytes: u32,
}

#[derive(Serialize)]
struct DetailedKernel<'a> {
    #[serde(flatten)]
    kernel: Kernel<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<Vec<Advice>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Profile<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spill_lines: Option<Vec<SpillLine>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<&'a [Function]>,
}

#[derive(Serialize)]
struct Profile<'a> {
    dispatches: u64,
    #[serde(flatten)]
    intensity: Option<Intensity>,
    cache_line_bytes: u32,
    total: Counts,
    executions_by_class: BTreeMap<Class, u64>,
    lines: Vec<Line>,
    buffers: &'a [BufferCounters],
}

#[derive(Serialize)]
struct Line {
    source: Option<Source>,
    #[serde(flatten)]
    counts: Counts,
}

fn kernel(stats: &KernelStats) -> Kernel<'_> {
    Kernel {
        name: &stats.name.demangled,
        symbol: &stats.name.symbol,
        configuration: stats.configuration.as_deref(),
        target: stats.target().name(),
        target_id: &stats.origin.target_id,
        file: stats.origin.path.to_string_lossy(),
        wave_size: stats.hardware.lanes(),
        vgprs: stats.vgprs,
        agprs: stats.agprs.or((!stats.target().has_agprs()).then_some(0)),
        sgprs: stats.sgprs,
        lds_bytes: stats.lds_bytes,
        dynamic_lds_bytes: stats.launch.dynamic_lds_bytes,
        scratch_bytes: stats.scratch_bytes,
        dynamic_stack: stats.has_dynamic_stack,
        vgpr_spills: stats.vgpr_spills,
        sgpr_spills: stats.sgpr_spills,
        code_bytes: stats.code_bytes,
        max_group_size: stats.max_group_size,
        available: Available {
            vgprs: stats.target().max_vgprs(),
            agprs: if stats.target().has_agprs() { stats.target().max_vgprs() } else { 0 },
            sgprs: MAX_SGPRS,
            lds_bytes: stats.target().max_lds_bytes(),
            scratch_bytes: stats.hardware.max_scratch_bytes(),
        },
        occupancy: stats.known_occupancy(),
        times: stats.times.as_deref(),
    }
}

fn detailed_kernel(stats: &KernelStats) -> DetailedKernel<'_> {
    let listing = stats.listing.as_deref();
    let profile = stats.profile.as_deref().zip(listing).map(|(profile, listing)| Profile {
        dispatches: profile.dispatches,
        intensity: Intensity::of(stats),
        cache_line_bytes: stats.hardware.cache_line_bytes(),
        total: listing.total_counts(),
        executions_by_class: listing
            .counts_by_class()
            .into_iter()
            .map(|(class, sum)| (class, sum.executions))
            .collect(),
        lines: listing.counts_by_line().into_iter().map(|(source, counts)| Line { source, counts }).collect(),
        buffers: &profile.buffers,
    });
    DetailedKernel {
        kernel: kernel(stats),
        advice: profile.is_some().then(|| stats.advice()),
        profile,
        spill_lines: listing.map(|listing| listing.spill_lines()),
        functions: listing.map(|listing| &listing.functions[..]),
    }
}

fn write_document(out: &mut dyn Write, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<T> {
        version: u32,
        #[serde(flatten)]
        body: T,
    }
    // The many small writes are cheaper on a concrete type.
    let mut out = io::BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, &Document { version: JSON_VERSION, body })?;
    writeln!(out)?;
    out.flush()
}

pub(super) fn write_statistics(out: &mut dyn Write, statistics: &Statistics) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a, K> {
        kernels: K,
        profiled_without_code: &'a [Unjoined],
        problems: Vec<String>,
    }
    let kernels = Streamed(|| statistics.kernels.iter().map(detailed_kernel));
    let problems = statistics.problems.iter().map(ToString::to_string).collect();
    write_document(out, Body { kernels, profiled_without_code: statistics.unjoined, problems })
}

pub(super) fn write_comparison(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    write_document(out, comparison)
}

pub(super) fn write_run(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a, D, K> {
        device: &'a str,
        dispatches: D,
        kernels: K,
    }
    #[derive(Serialize)]
    struct Dispatch<'a> {
        kernel: &'a str,
        /// Its resources and profile.
        kernel_index: usize,
        sequence: u64,
        host_thread: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        device: Option<u8>,
        dimensions: u8,
        global_size: [u32; 3],
        group_size: [u32; 3],
        emulator_start_ns: u64,
        emulator_time_ns: u64,
        instructions: u64,
    }
    let dispatches = Streamed(|| {
        run.records().map(|(record, stats)| Dispatch {
            kernel: &stats.name.demangled,
            kernel_index: record.kernel,
            sequence: record.sequence,
            host_thread: record.host_thread,
            device: record.gpu,
            dimensions: record.dimensions,
            global_size: record.global_size,
            group_size: record.group_size,
            emulator_start_ns: record.start_ns,
            emulator_time_ns: record.duration_ns,
            instructions: record.instructions,
        })
    });
    write_document(
        out,
        Body { device: EMULATOR, dispatches, kernels: Streamed(|| run.kernels.iter().map(detailed_kernel)) },
    )
}
