//! The CSV files of rocprof, rocprofv3 and rocprofiler-compute.

use super::{Collector, Resources};
use crate::tables::{Column, Row, Table};

pub(super) const NAME: Column = &["kernelname"];
const START: Column = &["starttimestamp", "beginns"];
const END: Column = &["endtimestamp", "endns"];
/// A file of counters has one row for each counter of a dispatch.
const COUNTER: Column = &["countername"];
const DISPATCH: Column = &["dispatchid", "index"];

/// rocprofv3 gives the kernel's own LDS under this name, without what the launch adds.
const STATIC_LDS: Column = &["ldsblocksize"];

/// In the order in which [`resources`] takes them.
const RESOURCES: [Column; 9] = [
    &["workgroupsize", "wgr", "workgroupsizex"],
    &["workgroupsizey"],
    &["workgroupsizez"],
    &["ldsblocksize", "ldsperworkgroup", "lds", "groupsegmentsize"],
    &["scratchsize", "scratchperworkitem", "scr", "privatesegmentsize"],
    &["vgprcount", "archvgpr", "vgpr"],
    &["accumvgprcount", "accumvgpr"],
    &["sgprcount", "sgpr"],
    &["wavesize"],
];

fn resources(row: &Row, columns: [Option<usize>; 9]) -> Result<Resources, String> {
    let [x, y, z, lds, scratch, vgprs, agprs, sgprs, wave] = columns.map(|column| row.whole::<u32>(column));
    let across = y?.unwrap_or(1).saturating_mul(z?.unwrap_or(1));
    Ok(Resources {
        group_size: x?.map(|x| x.saturating_mul(across)),
        lds_bytes: lds?,
        scratch_bytes: scratch?,
        vgprs: vgprs?,
        agprs: agprs?,
        sgprs: sgprs?,
        wave_size: wave?,
        ..Resources::default()
    })
}

/// Gives a warning, if the file needs one.
pub(super) fn parse(text: &str, kernels: &mut Collector) -> Result<Option<&'static str>, String> {
    let mut table = Table::find(text, NAME)
        .ok_or("no row names a Kernel_Name column; give rocprof's results.csv or rocprofv3's kernel_trace.csv")?;
    let (Some(name), start @ Some(_), end @ Some(_)) = (table.column(NAME), table.column(START), table.column(END))
    else {
        return Err(
            "there are no start and end times; use `rocprofv3 --kernel-trace --output-format csv` or `rocprof --timestamp on`".into()
        );
    };
    let resource_columns = RESOURCES.map(|column| table.column(column));
    let dispatch = table.column(COUNTER).and(table.column(DISPATCH));
    let agent = table.column(&["agentid"]);
    let mut is_emulated = false;
    let has_static_lds = table.column(STATIC_LDS).is_some();
    let mut counted = std::collections::HashSet::new();
    let mut rows = 0;
    let mut rounded_rows = 0;
    table.for_each_row(|row| {
        let (Some(start), Some(end)) = (row.whole::<u64>(start)?, row.whole::<u64>(end)?) else {
            return Err("a time is missing; remove rows that are not dispatches, such as totals".into());
        };
        let duration = end.checked_sub(start).ok_or("the dispatch ends before it starts")?;
        if row.text(name).is_empty() {
            return Err("the kernel has no name; remove rows that are not dispatches, such as totals".into());
        }
        if dispatch.is_some_and(|column| !counted.insert((row.text(column).to_owned(), start))) {
            return Ok(());
        }
        rows += 1;
        is_emulated |= agent.is_some_and(|column| row.text(column).contains(crate::run::EMULATOR));
        rounded_rows += usize::from(start >= 10u64.pow(15) && start % 10 == 0 && end % 10 == 0);
        let resources =
            Resources { lacks_dynamic_lds: has_static_lds && !is_emulated, ..resources(&row, resource_columns)? };
        kernels.add(row.text(name), duration, resources);
        Ok(())
    })?;
    if rows == 0 {
        return Err("there is a header but no dispatch".into());
    }
    let warning = (rows > 1 && rounded_rows == rows).then_some(
        "every time ends in 0, as after a spreadsheet has cut it to 15 digits; durations may be a little off",
    );
    let on_lds = has_static_lds.then_some(
        "this file lacks the LDS that a launch adds, so occupancy is left out where a kernel may take some; rocprofv3's \
         own format, a .db file, has it",
    );
    Ok(is_emulated.then_some("these times are the emulator's, and say nothing of a card's").or(warning).or(on_lds))
}
