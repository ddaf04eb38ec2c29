//! Real times: the dispatch rows of rocprof, rocprofv3 and rocprofiler-compute, joined to kernels by name.

mod csv;
mod database;
mod sqlite;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use wavetrap_isa::{Target, WaveSize};

use crate::error::Error;
use crate::hardware::Hardware;
use crate::kernel::{KernelStats, Launch, Times};
use crate::occupancy::{Demand, Occupancy};
use crate::select::Filter;
use crate::tables::{Table, decode};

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
    /// `lds_bytes` may be only the kernel's own.
    pub lacks_dynamic_lds: bool,
    #[serde(skip)]
    pub target: Option<Target>,
}

/// Gathers dispatches by the name of their kernel.
#[derive(Default)]
struct Collector {
    /// Each with the duration of its longest dispatch.
    kernels: Vec<(Measured, u64)>,
    places: HashMap<String, usize>,
}

impl Collector {
    fn add(&mut self, name: &str, duration: u64, resources: Resources) {
        let place = self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.kernels.len());
            self.kernels.push((Measured { name: kernel_name(name), resources, durations: Vec::new() }, 0));
            self.kernels.len() - 1
        });
        let (kernel, longest) = &mut self.kernels[place];
        kernel.durations.push(duration);
        if duration > *longest {
            kernel.resources = resources;
            *longest = duration;
        }
    }
}

/// A profiled kernel for which no code was given.
#[derive(Clone, Debug, Serialize)]
pub struct Unjoined {
    pub name: String,
    pub times: Times,
    pub allocated: Resources,
    /// Known if the file or the user names the target, and the file has all of the LDS.
    pub occupancy: Option<Occupancy>,
}

/// Whether a file without GPU code was meant as a profile, so that its faults should be told in those terms.
pub(crate) fn is_meant(path: &Path, content: &[u8]) -> bool {
    let ending = path.extension().map(|ending| ending.to_ascii_lowercase());
    content.starts_with(sqlite::MAGIC)
        || ending.is_some_and(|ending| ["csv", "tsv", "xlsx", "xls", "ods"].iter().any(|known| ending == *known))
        || decode(&content[..content.len().min(1 << 16)]).is_ok_and(|text| Table::find(&text, csv::NAME).is_some())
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
        let mut collector = Collector::default();
        let parsed = if content.starts_with(sqlite::MAGIC) {
            database::parse(path, content, &mut collector).map(|()| None)
        } else {
            decode(content).and_then(|text| csv::parse(&text, &mut collector))
        };
        let warning = parsed.map_err(|cause| Error::new(path, cause))?;
        let kernels = collector.kernels.into_iter().map(|(kernel, _)| kernel).collect();
        Ok(Trace { path: path.to_owned(), kernels, warning })
    }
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
            lds_bytes: self.lds_bytes.filter(|_| !self.lacks_dynamic_lds)?,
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
            let dynamic = match found.resources.lds_bytes {
                Some(bytes) if bytes > fixed => Some(bytes - kernel.lds_bytes),
                Some(_) if !found.resources.lacks_dynamic_lds => Some(0),
                _ => None,
            };
            kernel.learn(Launch { group_size: found.resources.group_size, dynamic_lds_bytes: dynamic });
        }
    }
    let target = if let [only] = &filter.targets[..] { Target::from_name(only) } else { None };
    let left = measured.into_values().filter(|(_, is_joined)| !is_joined).map(|(mut kernel, _)| Unjoined {
        times: Times::of(&mut kernel.durations),
        allocated: kernel.resources,
        occupancy: kernel.resources.target.or(target).and_then(|target| kernel.resources.occupancy(target)),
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
