//! XRT's debug IP: from a card through sysfs, or from the files that XRT's tools write.
//!
//! Every reader gives a [`Sample`] of raw readings. One or two samples then make the report.

mod kind;
mod layout;
mod ports;
mod smi;
mod status;
mod structs;
mod sysfs;

use std::thread;
use std::time::Duration;

pub use kind::Kind;
pub use layout::Layout;
pub(crate) use structs::is_struct_size;
pub use sysfs::Card;

use crate::error::{Error, Result};
use crate::model::{ComputeUnit, Report, Source, StreamCounters};

/// The counters of one direction of a memory-mapped port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Traffic {
    bytes: u64,
    transactions: u64,
    last_address: u64,
    last_data: u64,
    /// Only sysfs has these two.
    latency_sum: Option<u64>,
    busy_cycles: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Reading {
    Counters {
        write: Traffic,
        read: Traffic,
        outstanding: u64,
    },
    Stream {
        transactions: u64,
        bytes: u64,
        cycles: StreamCounters,
    },
    Unit(ComputeUnit),
    Checker(status::Status),
    Deadlock(bool),
    /// Why the monitor could not be read.
    Missing {
        is_stream: bool,
        cause: String,
    },
    AllOnes,
}

impl Reading {
    /// From the values of a monitor, in the order of its sysfs file. `None` stands for one that the source omits.
    fn new(kind: Kind, values: &[Option<u64>]) -> Reading {
        if values.iter().flatten().all(|&value| value == u64::MAX || value == u64::from(u32::MAX)) {
            return Reading::AllOnes;
        }
        let get = |index: usize| values[index].unwrap_or(0);
        let words =
            |first: usize| (0..4).fold(0, |all, word| all | u128::from(get(first + word) as u32) << (32 * word));
        let traffic = |counters: usize, last: usize| Traffic {
            bytes: get(counters),
            transactions: get(counters + 1),
            latency_sum: values[counters + 2],
            busy_cycles: values[counters + 3],
            last_address: get(last),
            last_data: get(last + 1),
        };
        match kind {
            Kind::Aim => Reading::Counters { write: traffic(0, 9), read: traffic(4, 11), outstanding: get(8) },
            Kind::Asm => Reading::Stream {
                transactions: get(0),
                bytes: get(1),
                cycles: StreamCounters {
                    beats: None,
                    busy_cycles: get(2),
                    stall_cycles: get(3),
                    starve_cycles: get(4),
                },
            },
            Kind::Am => Reading::Unit(ComputeUnit {
                ends: get(0),
                starts: get(1),
                execution_cycles: get(2),
                internal_stall_cycles: get(3),
                stream_stall_cycles: get(4),
                memory_stall_cycles: get(5),
                busy_cycles: values[6],
                max_parallel_iterations: get(7),
                // Until a run ends, these hold their reset values.
                max_cycles: values[8].filter(|_| get(0) > 0),
                min_cycles: values[9].filter(|_| get(0) > 0),
                ..ComputeUnit::default()
            }),
            Kind::Lapc => Reading::Checker(status::Status::new(false, get(0), words(1), words(5))),
            Kind::Spc => Reading::Checker(status::Status::new(true, get(0), get(1).into(), get(2).into())),
            Kind::Deadlock => Reading::Deadlock(get(0) != 0),
        }
    }
}

/// What a card's monitors showed at one moment.
#[derive(Debug)]
pub struct Sample {
    source: Source,
    readings: Vec<(String, Reading)>,
    layout: Layout,
    notes: Vec<String>,
}

impl Sample {
    fn new(source: Source, layout: Layout) -> Sample {
        Sample { source, readings: Vec::new(), layout, notes: Vec::new() }
    }

    /// Reads an xclbin, XRT's JSON or a struct dump. `design` supplies the names and banks that a dump lacks.
    pub fn parse(bytes: &[u8], kind: Option<Kind>, design: Option<&Layout>) -> Result<Sample> {
        let mut sample = if kind.is_none() && layout::is_xclbin(bytes) {
            Sample::new(Source::Xclbin, Layout::from_xclbin(bytes)?)
        } else if kind.is_none() && bytes.trim_ascii_start().starts_with(b"{") && !bytes.contains(&0) {
            smi::parse(bytes)?
        } else {
            structs::parse(bytes, kind, design)?
        };
        if let Some(design) = design {
            sample.layout = design.clone();
        }
        Ok(sample)
    }

    pub fn into_layout(self) -> Result<Layout> {
        let refusal = || Error::Options("--xclbin takes an xclbin, or its debug IP layout as JSON".into());
        (self.source == Source::Xclbin).then_some(self.layout).ok_or_else(refusal)
    }

    /// With an earlier sample of the same card, the report says what has stopped moving.
    pub fn report(&self, earlier: Option<&Sample>) -> Result<Report> {
        let names = |sample: &Sample| sample.readings.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
        if earlier.is_some_and(|earlier| earlier.source != self.source || names(earlier) != names(self)) {
            return Err(Error::Options("the two samples have different monitors: take both from one design".into()));
        }
        // A card can die between two monitors' files, and nothing that was read then can be trusted.
        if let Some((name, _)) = self.readings.iter().find(|(_, reading)| *reading == Reading::AllOnes) {
            return Err(Error::DeadCard(format!("the monitor of {name}")));
        }
        Ok(ports::report(self, earlier).concluded())
    }
}

/// Samples a card twice, `interval` apart, or once if that is zero.
pub fn watch(card: &Card, interval: Duration) -> Result<Report> {
    let first = card.sample()?;
    if interval.is_zero() {
        return first.report(None);
    }
    thread::sleep(interval);
    card.sample()?.report(Some(&first))
}
