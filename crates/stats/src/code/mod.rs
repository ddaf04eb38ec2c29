//! A kernel's machine code as a listing: each instruction with its source line, live registers and part in spilling.

mod spills;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
pub use wavetrap_analysis::Live;
use wavetrap_analysis::{self as analysis, Step};
use wavetrap_code::{CodeObject, Kernel};

use crate::class::Class;
use crate::counts::Counts;
use crate::work::Work;
pub use spills::Spill;

/// A line of source. Lines of one file share its path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub file: Arc<str>,
    pub line: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    /// In the ELF file.
    #[serde(serialize_with = "crate::counts::hex")]
    pub address: u64,
    pub text: String,
    pub source: Option<Source>,
    pub live: Live,
    pub spill: Option<Spill>,
    pub class: Class,
    #[serde(skip)]
    pub work: Work,
    /// In a profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Box<Counts>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Function {
    pub name: String,
    /// Calls and indexed registers use registers that the code does not name, so the counts may be too low.
    pub is_approximate: bool,
    pub peak: Peak,
    pub instructions: Vec<Listed>,
}

/// Where most vector registers are live.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Peak {
    /// Into the function's instructions.
    pub index: usize,
    pub live: Live,
    /// The most anywhere in the function.
    pub sgprs: u16,
    /// Where the values that are live at the peak were computed, the largest share first.
    pub origins: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Share {
    /// `None` for values that arrive in registers, and in code without line tables.
    pub source: Option<Source>,
    pub registers: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SpillLine {
    pub source: Option<Source>,
    pub saves: u32,
    pub reloads: u32,
}

/// The kernel's own function first, then those that it calls.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    pub functions: Vec<Function>,
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "file": &*self.file, "line": self.line }).serialize(serializer)
    }
}

fn class_of(step: &Step) -> Class {
    step.instruction.map_or(Class::Control, |instruction| Class::of(&instruction, &step.op))
}

impl Listing {
    pub fn of(code: &CodeObject, kernel: &Kernel) -> Listing {
        Listing::of_decoded(code, kernel, &analysis::reachable(code, kernel))
    }

    pub(crate) fn of_decoded(code: &CodeObject, kernel: &Kernel, functions: &[analysis::Function]) -> Listing {
        let mut files: HashMap<&str, Arc<str>> = HashMap::new();
        let mut source_at = |address| {
            let found = code.debug_info().users_line(address)?;
            Some(Source {
                file: files.entry(found.file).or_insert_with(|| found.file.into()).clone(),
                line: found.line,
            })
        };
        let functions = functions.iter().map(|function| {
            let is_kernel = function.address == kernel.entry_address;
            let liveness = function.liveness(is_kernel.then_some(kernel));
            let spills = spills::find(function, kernel.metadata.as_ref().filter(|_| is_kernel));
            let steps = function.steps.iter().zip(&liveness.live).zip(spills);
            let instructions: Vec<_> = steps
                .map(|((step, &live), spill)| Listed {
                    address: step.address,
                    text: step.text(),
                    source: source_at(step.address),
                    live,
                    spill,
                    class: class_of(step),
                    work: Work::of(&step.op),
                    counts: None,
                })
                .collect();
            let mut shares = BTreeMap::new();
            for writer in &liveness.writers_at_peak {
                *shares.entry(writer.and_then(|index| instructions[index].source.clone())).or_default() += 1;
            }
            let mut origins: Vec<_> =
                shares.into_iter().map(|(source, registers)| Share { source, registers }).collect();
            origins.sort_by_key(|share| std::cmp::Reverse(share.registers));
            let peak = Peak {
                index: liveness.peak,
                live: liveness.live.get(liveness.peak).copied().unwrap_or_default(),
                sgprs: liveness.live.iter().map(|live| live.sgprs).max().unwrap_or(0),
                origins,
            };
            Function { name: function.name.clone(), is_approximate: liveness.is_approximate, peak, instructions }
        });
        Listing { functions: functions.filter(|function| !function.instructions.is_empty()).collect() }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Listed> {
        self.functions.iter().flat_map(|function| &function.instructions)
    }

    /// The lines with spill code, the most first.
    pub fn spill_lines(&self) -> Vec<SpillLine> {
        let mut lines: BTreeMap<_, SpillLine> = BTreeMap::new();
        for (listed, spill) in self.instructions().filter_map(|listed| Some((listed, listed.spill?))) {
            let line = lines.entry(&listed.source).or_default();
            line.source.clone_from(&listed.source);
            *(if spill.is_save() { &mut line.saves } else { &mut line.reloads }) += 1;
        }
        let mut lines: Vec<_> = lines.into_values().collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.saves + line.reloads));
        lines
    }

    fn counts_by<K: Ord>(&self, key: impl Fn(&Listed) -> K) -> BTreeMap<K, Counts> {
        let mut sums: BTreeMap<K, Counts> = BTreeMap::new();
        for listed in self.instructions() {
            if let Some(counts) = listed.counts.as_deref().filter(|counts| counts.executions > 0) {
                *sums.entry(key(listed)).or_default() += counts;
            }
        }
        sums
    }

    pub fn total_counts(&self) -> Counts {
        self.counts_by(|_| ()).remove(&()).unwrap_or_default()
    }

    pub fn counts_by_class(&self) -> BTreeMap<Class, Counts> {
        self.counts_by(|listed| listed.class)
    }

    pub fn counts_by_line(&self) -> BTreeMap<Option<Source>, Counts> {
        self.counts_by(|listed| listed.source.clone())
    }
}
