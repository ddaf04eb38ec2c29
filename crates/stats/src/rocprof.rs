//! Real times: the dispatch rows of rocprof, rocprofv3 and rocprofiler-compute, joined to kernels by name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use wavetrap_isa::{Target, WaveSize};

use crate::error::Error;
use crate::hardware::Hardware;
use crate::kernel::{KernelStats, Launch, Times};
use crate::occupancy::{Demand, Occupancy};
use crate::select::Filter;
use crate::tables::{Column, Row, Table, decode};

const NAME: Column = &["kernelname"];
const START: Column = &["starttimestamp", "beginns"];
const END: Column = &["endtimestamp", "endns"];
/// A file of counters has one row for each counter of a dispatch.
const COUNTER: Column = &["countername"];
const DISPATCH: Column = &["dispatchid", "index"];

/// One file's dispatches, by kernel, in the order of their first rows.
#[derive(Debug)]
pub struct Trace {
    pub path: PathBuf,
    pub kernels: Vec<Measured>,
    pub warning: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Measured {
    pub name: String,
    /// Of the longest dispatch.
    pub resources: Resources,
    durations: Vec<u64>,
}

/// Rounded allocations, as the profiler decoded them from the descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Resources {
    pub group_size: Option<u32>,
    pub lds_bytes: Option<u32>,
    pub scratch_bytes: Option<u32>,
    pub vgprs: Option<u32>,
    pub agprs: Option<u32>,
    pub sgprs: Option<u32>,
    pub wave_size: Option<u32>,
}

/// A profiled kernel for which no code was given.
#[derive(Clone, Debug, Serialize)]
pub struct Unjoined {
    pub name: String,
    pub times: Times,
    pub allocated: Resources,
    /// Known if the user names the target.
    pub occupancy: Option<Occupancy>,
}

/// Whether a file without GPU code was meant as a profile, so that its faults should be told in those terms.
pub(crate) fn is_meant(path: &Path, content: &[u8]) -> bool {
    let ending = path.extension().map(|ending| ending.to_ascii_lowercase());
    ending.is_some_and(|ending| ["csv", "tsv", "xlsx", "xls", "ods"].iter().any(|known| ending == *known))
        || decode(&content[..content.len().min(1 << 16)]).is_ok_and(|text| Table::find(&text, NAME).is_some())
}

/// Profilers name the descriptor's symbol, and some demangle it.
fn kernel_name(text: &str) -> String {
    let bare = [" [clone .kd]", " (.kd)", ".kd"].iter().find_map(|ending| text.strip_suffix(ending));
    wavetrap_code::demangle(bare.unwrap_or(text)).into_owned()
}

/// Demanglers differ in their spaces, and in how they write the types of template arguments that are numbers.
fn comparable(name: &str) -> String {
    let mut name = name.to_owned();
    for cast in ["(unsigned int)", "(unsigned long)", "(long)", "(unsigned long long)", "(long long)"] {
        if !name.contains(cast) {
            continue;
        }
        // Without a digit after it, this is a list of parameters.
        name = ('0'..='9').fold(name, |name, digit| name.replace(&format!("{cast}{digit}"), &digit.to_string()));
    }
    let mut words = String::new();
    for word in name.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        words.extend(word.chars().filter(|&c| !(c.is_whitespace() || is_number && matches!(c, 'u' | 'l'))));
    }
    words
}

impl Trace {
    pub fn read(path: &Path, content: &[u8]) -> Result<Trace, Error> {
        let parsed = decode(content).and_then(|text| parse(&text));
        let (kernels, warning) = parsed.map_err(|cause| Error::new(path, cause))?;
        Ok(Trace { path: path.to_owned(), kernels, warning })
    }
}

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
    })
}

fn parse(text: &str) -> Result<(Vec<Measured>, Option<&'static str>), String> {
    let mut table = Table::find(text, NAME)
        .ok_or("no row names a Kernel_Name column; give rocprof's results.csv or rocprofv3's kernel_trace.csv")?;
    let (Some(name), start @ Some(_), end @ Some(_)) = (table.column(NAME), table.column(START), table.column(END))
    else {
        return Err(
            "there are no start and end times; use `rocprofv3 --kernel-trace` or `rocprof --timestamp on`".into()
        );
    };
    let resource_columns = RESOURCES.map(|column| table.column(column));
    let dispatch = table.column(COUNTER).and(table.column(DISPATCH));
    let agent = table.column(&["agentid"]);
    let mut is_emulated = false;
    let mut kernels = Vec::<(Measured, u64)>::new();
    let mut places = HashMap::new();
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
        let resources = resources(&row, resource_columns)?;
        let place = *places.entry(row.text(name).to_owned()).or_insert_with(|| {
            kernels.push((Measured { name: kernel_name(row.text(name)), resources, durations: Vec::new() }, 0));
            kernels.len() - 1
        });
        let (kernel, longest) = &mut kernels[place];
        kernel.durations.push(duration);
        if duration > *longest {
            kernel.resources = resources;
            *longest = duration;
        }
        Ok(())
    })?;
    if rows == 0 {
        return Err("there is a header but no dispatch".into());
    }
    let warning = (rows > 1 && rounded_rows == rows).then_some(
        "every time ends in 0, as after a spreadsheet has cut it to 15 digits; durations may be a little off",
    );
    let warning = is_emulated.then_some("these times are the emulator's, and say nothing of a card's").or(warning);
    Ok((kernels.into_iter().map(|(kernel, _)| kernel).collect(), warning))
}

impl Times {
    fn of(durations: &mut [u64]) -> Times {
        durations.sort_unstable();
        let count = durations.len();
        Times {
            calls: count as u64,
            total_ns: durations.iter().fold(0, |sum, &duration| sum.saturating_add(duration)),
            min_ns: durations[0],
            median_ns: durations[(count - 1) / 2].midpoint(durations[count / 2]),
            max_ns: durations[count - 1],
        }
    }
}

impl Resources {
    fn occupancy(&self, target: Target) -> Option<Occupancy> {
        let mut hardware = Hardware::usual(target);
        if self.wave_size == Some(64) {
            hardware.wave_size = WaveSize::Wave64;
        }
        let agprs = self.agprs.filter(|_| target.has_unified_vgprs()).unwrap_or(0);
        let demand = Demand {
            vector_registers: self.vgprs?.saturating_add(agprs),
            sgprs: self.sgprs?,
            lds_bytes: self.lds_bytes?,
            group_size: self.group_size.filter(|size| (1..=crate::hardware::MAX_GROUP_SIZE).contains(size))?,
        };
        Some(hardware.occupancy(demand, demand, hardware.compiler_occupancy(demand, demand.group_size)))
    }
}

/// Gives each kernel its times and its real launch, and returns the profiled kernels that are left, slowest first.
pub fn join(traces: &[Trace], kernels: &mut [KernelStats], filter: &Filter) -> Vec<Unjoined> {
    let mut measured: HashMap<String, (Measured, bool)> = HashMap::new();
    for kernel in traces.iter().flat_map(|trace| &trace.kernels).filter(|kernel| filter.takes_name(&kernel.name, "")) {
        let empty = || (Measured { durations: Vec::new(), ..kernel.clone() }, false);
        measured.entry(comparable(&kernel.name)).or_insert_with(empty).0.durations.extend(&kernel.durations);
    }
    if measured.is_empty() {
        return Vec::new();
    }
    for kernel in kernels {
        // Profilers can be told to leave the signature out.
        let names = [comparable(&kernel.name.demangled), comparable(&wavetrap_code::bare_name(&kernel.name.symbol))];
        let found = names.iter().find(|name| measured.contains_key(*name));
        if let Some((found, is_joined)) = found.and_then(|name| measured.get_mut(name)) {
            *is_joined = true;
            kernel.times = Some(Box::new(Times::of(&mut found.durations)));
            // The profiler rounds LDS up to 512 bytes. Only what lies beyond that was added by the launch.
            let fixed = kernel.lds_bytes.checked_next_multiple_of(512).unwrap_or(u32::MAX);
            let dynamic =
                found.resources.lds_bytes.filter(|&bytes| bytes > fixed).map(|bytes| bytes - kernel.lds_bytes);
            kernel.learn(Launch { group_size: found.resources.group_size, dynamic_lds_bytes: dynamic });
        }
    }
    let target = if let [only] = &filter.targets[..] { Target::from_name(only) } else { None };
    let left = measured.into_values().filter(|(_, is_joined)| !is_joined).map(|(mut kernel, _)| Unjoined {
        times: Times::of(&mut kernel.durations),
        allocated: kernel.resources,
        occupancy: target.and_then(|target| kernel.resources.occupancy(target)),
        name: kernel.name,
    });
    let mut left: Vec<_> = left.collect();
    left.sort_by(|a, b| (b.times.total_ns, &a.name).cmp(&(a.times.total_ns, &b.name)));
    left
}

#[cfg(test)]
mod tests {
    use super::comparable;

    #[test]
    fn spellings_of_one_name_agree_and_overloads_do_not() {
        assert_eq!(comparable("void k<(unsigned int)64, A<long> >(int*)"), comparable("void k<64u, A<long>>(int *)"));
        assert_ne!(comparable("k(long)"), comparable("k(unsigned int)"));
    }
}
