//! rocprofv3's own format, *rocpd*, which is an SQLite file.
//!
//! Each process has tables of its own, whose names end in its id. The views that join them differ from one version to
//! the next, so the tables are read.

use std::collections::HashMap;
use std::path::Path;

use wavetrap_isa::Target;

use super::sqlite::{Database, Row, Table};
use super::{Collector, Resources};

const DISPATCHES: &str = "rocpd_kernel_dispatch";

pub(super) fn parse(path: &Path, content: &[u8], kernels: &mut Collector) -> Result<(), String> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    if Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
        return Err("its newest rows are still in the -wal file beside it; once the profiler has ended, run \
                    `sqlite3 FILE 'pragma wal_checkpoint(truncate)'`"
            .into());
    }
    let database = Database::open(content)?;
    let tables = database.tables()?;
    let by_name: HashMap<&str, &Table> = tables.iter().map(|table| (&*table.name, table)).collect();
    for table in &tables {
        if let Some(process) = table.name.strip_prefix(DISPATCHES) {
            let beside = |name: &str| by_name.get(&*format!("{name}{process}")).copied();
            read_dispatches(&database, table, &beside, kernels)?;
        }
    }
    // People cut a large file down to a copy of its view `kernels`.
    let is_copy = |table: &&Table| ["name", "start", "end", "workgroup_x"].iter().all(|column| table.has(column));
    if let Some(copy) = tables.iter().find(is_copy).filter(|_| kernels.kernels.is_empty()) {
        database.for_each_row(copy, |row| {
            let resources = launch(&row, "workgroup_", ["lds_size", "scratch_size"], registers(&row, "vgpr_count"));
            let name = row.text("name").ok_or("a dispatch has no name")?;
            kernels.add(name, duration(row.number("start"), row.number("end"))?, resources);
            Ok(())
        })?;
    }
    if kernels.kernels.is_empty() {
        return Err("this database has no dispatches of rocprofv3; record them with `rocprofv3 --kernel-trace`".into());
    }
    Ok(())
}

fn read_dispatches<'a>(
    database: &Database,
    dispatches: &Table,
    beside: &dyn Fn(&str) -> Option<&'a Table>,
    kernels: &mut Collector,
) -> Result<(), String> {
    let symbols = by_id(database, beside("rocpd_info_kernel_symbol"), |row| {
        let name = row.text("kernel_name").filter(|name| !name.is_empty()).or(row.text("display_name"))?;
        Some((name.to_owned(), registers(row, "arch_vgpr_count")))
    })?;
    let targets = by_id(database, beside("rocpd_info_agent"), |row| Target::from_name(row.text("name")?))?;
    // Some versions keep the agent in a track, and the times in a table of their own.
    let agents = by_id(database, beside("rocpd_track"), |row| row.number::<i64>("agent_id"))?;
    let times = beside("rocpd_timestamp").filter(|_| !dispatches.has("start"));
    let times = by_id(database, times, |row| row.number::<u64>("value"))?;
    database.for_each_row(dispatches, |row| {
        let symbol = row.number("kernel_id").and_then(|id| symbols.get(&id));
        let (name, registers) = symbol.ok_or("a dispatch names a kernel that the database lacks; record it again")?;
        let time = |own, by_id| row.number(own).or_else(|| times.get(&row.number(by_id)?).copied());
        let agent = row.number("agent_id").or_else(|| agents.get(&row.number("track_id")?).copied());
        let target = agent.and_then(|agent| targets.get(&agent).copied());
        let resources = launch(&row, "workgroup_size_", ["group_segment_size", "private_segment_size"], *registers);
        kernels.add(
            name,
            duration(time("start", "start_id"), time("end", "end_id"))?,
            Resources { target, ..resources },
        );
        Ok(())
    })
}

fn by_id<T>(
    database: &Database,
    table: Option<&Table>,
    value: impl Fn(&Row) -> Option<T>,
) -> Result<HashMap<i64, T>, String> {
    let mut values = HashMap::new();
    if let Some(table) = table {
        database.for_each_row(table, |row| {
            values.extend(row.number::<i64>("id").zip(value(&row)));
            Ok(())
        })?;
    }
    Ok(values)
}

fn duration(start: Option<u64>, end: Option<u64>) -> Result<u64, String> {
    let (start, end) = start.zip(end).ok_or("a dispatch has no times; record it again")?;
    Ok(end.checked_sub(start).ok_or("a dispatch ends before it starts; record it again")?)
}

/// The first versions have the columns, and leave them at zero.
fn registers(row: &Row, vgprs: &str) -> Resources {
    let [vgprs, agprs, sgprs] = [vgprs, "accum_vgpr_count", "sgpr_count"].map(|column| row.number::<u32>(column));
    if sgprs == Some(0) { Resources::default() } else { Resources { vgprs, agprs, sgprs, ..Resources::default() } }
}

fn launch(row: &Row, size_prefix: &str, [lds, scratch]: [&str; 2], registers: Resources) -> Resources {
    let sizes = ["x", "y", "z"].map(|axis| row.number::<u32>(&format!("{size_prefix}{axis}")));
    let group_size = sizes[0].map(|_| sizes.into_iter().flatten().fold(1, u32::saturating_mul));
    Resources { group_size, lds_bytes: row.number(lds), scratch_bytes: row.number(scratch), ..registers }
}
