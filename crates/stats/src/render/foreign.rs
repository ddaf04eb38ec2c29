//! Dispatches in the formats of CodeXL, rocprofv3 and Perfetto. Each file names the emulator as its device.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;
use wavetrap_report::clean;

use super::json::Streamed;
use crate::hardware::{MAX_GROUP_SIZE, MAX_SGPRS, SGPR_GRANULE};
use crate::kernel::KernelStats;
use crate::run::{EMULATOR, Run};
use crate::tables::{guarded, write_row};

/// The release of CodeXL's profiler whose layouts these are.
const CODEXL_VERSION: &str = "5.6";

fn gpu_suffix(gpu: Option<u8>) -> String {
    gpu.map(|gpu| format!(" GPU {gpu}")).unwrap_or_default()
}

fn device(kernel: &KernelStats) -> String {
    format!("{EMULATOR} ({})", kernel.target())
}

/// CodeXL knows no quotes and splits at every separator, so the signature is left out and the rest loses its commas.
fn unquoted(text: &str) -> String {
    guarded(&text.replace([',', ';', '"'], "_")).into_owned()
}

fn method(kernel: &KernelStats) -> String {
    unquoted(&wavetrap_code::bare_name(&kernel.name.symbol))
}

fn or_unknown(value: Option<u32>) -> String {
    value.map_or("NA".into(), |value| value.to_string())
}

fn application(run: &Run) -> [(&'static str, String); 2] {
    let (program, arguments) = run.command.split_first().map_or(("", &[][..]), |(program, rest)| (program, rest));
    [("Application", program), ("ApplicationArgs", &arguments.join(" "))].map(|(key, text)| (key, unquoted(text)))
}

pub(super) fn write_codexl_csv(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    writeln!(out, "#ProfileFileVersion={CODEXL_VERSION}\n#ProfilerVersion={CODEXL_VERSION}.0\n#API=OpenCL")?;
    application(run).iter().try_for_each(|(key, text)| writeln!(out, "#{key}={text}"))?;
    writeln!(out, "#DisplayName={EMULATOR} (Time is the emulator's and not a card's)\n#ListSeparator=,")?;
    writeln!(
        out,
        "Method, ExecutionOrder, ThreadID, CallIndex, GlobalWorkSize, WorkGroupSize, Time, LocalMemSize, VGPRs, SGPRs, \
         ScratchRegs"
    )?;
    for (order, (record, kernel)) in run.records().enumerate() {
        let [gx, gy, gz] = record.global_size;
        let [x, y, z] = record.group_size;
        write!(out, "{}__k{}_{}, ", method(kernel), record.kernel + 1, kernel.target())?;
        write!(out, "{}, {}, {}, ", order + 1, record.host_thread, record.sequence)?;
        write!(out, "{{{gx:7} {gy:7} {gz:7}}}, {{{x:5} {y:5} {z:5}}}, {:15.5}, ", record.duration_ns as f64 / 1e6)?;
        let lds = kernel.allocated.lds_bytes;
        let scratch_registers = kernel.scratch_bytes.div_ceil(4);
        writeln!(out, "{lds}, {}, {}, {scratch_registers}", kernel.used.vector_registers, or_unknown(kernel.sgprs))?;
    }
    Ok(())
}

const OCCUPANCY_COLUMNS: &str = "Thread ID,Kernel Name,Device Name,Number of compute units,\
    Max. number of wavefronts per CU,Max. number of work-group per CU,Max. number of VGPR,Max. number of SGPR,\
    Max. amount of LDS,Number of VGPR used,Number of SGPR used,Amount of LDS used,Size of wavefront,Work-group size,\
    Wavefronts per work-group,Max work-group size,Max wavefronts per work-group,Global work size,\
    Maximum global work size,Nbr VGPR-limited waves,Nbr SGPR-limited waves,Nbr LDS-limited waves,\
    Nbr of WG-limited waves,Kernel occupancy,Graphics IP Version,Number of SIMDs per CU";

/// The format knows no work-group processors, so in WGP mode one of them stands as its "CU".
pub(super) fn write_codexl_occupancy(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    writeln!(out, "# ProfilerVersion={CODEXL_VERSION}.0")?;
    application(run).iter().try_for_each(|(key, text)| writeln!(out, "# {key}={text}"))?;
    writeln!(out, "# ListSeparator=,\n# KernelCount={}\n{OCCUPANCY_COLUMNS}", run.dispatches.len())?;
    for (record, kernel) in run.records() {
        let hardware = kernel.hardware;
        let demand = kernel.allocated;
        let room = hardware.room(demand);
        let waves = hardware.waves_per_group(demand.group_size);
        let figures = [
            kernel.target().compute_units() / hardware.compute_units_per_unit(),
            hardware.wave_slots(),
            if waves == 1 { hardware.wave_slots() } else { hardware.barriers() },
            hardware.max_vector_registers(),
            MAX_SGPRS,
            hardware.lds_bytes(),
            kernel.used.vector_registers,
            kernel.sgprs.unwrap_or(MAX_SGPRS),
            demand.lds_bytes,
            hardware.lanes(),
            demand.group_size,
            waves,
            MAX_GROUP_SIZE,
            hardware.waves_per_group(MAX_GROUP_SIZE),
        ];
        let items: u128 = record.global_size.iter().map(|&size| u128::from(size)).product();
        let limits = [room.vgprs, room.sgprs, room.lds, room.slots].map(|groups| groups.min(room.slots) * waves);
        let percent = f64::from(100 * room.groups() * waves) / f64::from(hardware.wave_slots());
        let major = kernel.target().major_version();
        let mut cells = vec![record.host_thread.to_string(), method(kernel), device(kernel)];
        cells.extend(figures.map(|figure| figure.to_string()));
        cells.extend([items.to_string(), u32::MAX.to_string()]);
        cells.extend(limits.map(|limit| limit.to_string()));
        cells.extend([percent.to_string(), major.to_string(), hardware.simds().to_string()]);
        write_row(out, cells)?;
    }
    Ok(())
}

const TRACE_COLUMNS: &str = "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,\
    Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,\
    Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z";

/// The resources are rounded allocations, as rocprofv3 gives them.
pub(super) fn write_kernel_trace(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    writeln!(out, "\"{}\"", TRACE_COLUMNS.replace(',', "\",\""))?;
    for (record, kernel) in run.records() {
        let vector = kernel.allocated.vector_registers;
        let target = kernel.target();
        let vgprs = if target.has_unified_vgprs() { kernel.vgprs.next_multiple_of(4).clamp(4, vector) } else { vector };
        let agprs = if target.has_agprs() && !target.has_unified_vgprs() { vector } else { vector - vgprs };
        let sgprs = if kernel.hardware.is_rdna() { 128 } else { kernel.allocated.sgprs.next_multiple_of(SGPR_GRANULE) };
        let name = guarded(&kernel.name.demangled).replace('"', "\"\"");
        let sequence = record.sequence;
        let lds = kernel.allocated.lds_bytes.next_multiple_of(512);
        let agent = device(kernel) + &gpu_suffix(record.gpu);
        write!(out, "\"KERNEL_DISPATCH\",\"{agent}\",{},0,{},", record.queue, record.host_thread)?;
        write!(out, "{sequence},{},\"{name}\",{sequence},", record.kernel + 1)?;
        write!(out, "{},{},", record.start_ns, record.start_ns + record.duration_ns)?;
        let figures = [lds, kernel.scratch_bytes, vgprs, agprs, sgprs].into_iter();
        write_row(out, figures.chain(record.group_size).chain(record.global_size).map(|figure| figure.to_string()))?;
    }
    Ok(())
}

/// The Trace Event format, with a track for each queue.
pub(super) fn write_timeline(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<E> {
        version: u32,
        #[serde(rename = "traceEvents")]
        events: E,
    }
    let queues: std::collections::BTreeSet<_> =
        run.dispatches.iter().map(|record| (record.queue, record.gpu)).collect();
    let label = |kind, track: u64, name: String| json!({"ph": "M", "name": kind, "pid": 1, "tid": track, "args": {"name": name}});
    let events = Streamed(|| {
        let process = label("process_name", 0, format!("{EMULATOR} (times are the emulator's, not a card's)"));
        let tracks = queues
            .iter()
            .map(|&(queue, gpu)| label("thread_name", queue + 1, format!("queue {queue}{}", gpu_suffix(gpu))));
        let slices = run.records().map(|(record, kernel)| {
            json!({
                "ph": "X", "cat": "kernel", "name": clean(&kernel.name.demangled), "pid": 1, "tid": record.queue + 1,
                "ts": record.start_ns as f64 / 1e3, "dur": record.duration_ns as f64 / 1e3,
                "args": {
                    "sequence": record.sequence, "host_thread": record.host_thread, "target": kernel.target().name(),
                    "global_size": record.global_size, "group_size": record.group_size,
                    "instructions": record.instructions, "vgprs": kernel.vgprs, "agprs": kernel.agprs,
                    "sgprs": kernel.sgprs, "lds_bytes": kernel.allocated.lds_bytes,
                    "scratch_bytes": kernel.scratch_bytes, "waves_per_simd": kernel.occupancy.waves_per_simd,
                },
            })
        });
        [process].into_iter().chain(tracks).chain(slices)
    });
    serde_json::to_writer(&mut *out, &Document { version: wavetrap_model::JSON_VERSION, events })?;
    writeln!(out)
}
