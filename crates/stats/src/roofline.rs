//! Flops for each byte, and the most that a card could do at that ratio.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::kernel::KernelStats;
use crate::work::Arithmetic;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Intensity {
    pub flops: u64,
    /// What the lanes read from buffers and wrote to them. Caches serve a part of it.
    pub bytes: u64,
    pub flops_per_byte: Option<f64>,
}

impl Intensity {
    pub fn of(kernel: &KernelStats) -> Option<Intensity> {
        let bytes = kernel.profile.as_ref()?.bytes();
        let flops = kernel.listing.as_ref()?.total_counts().flops;
        Some(Intensity { flops, bytes, flops_per_byte: (bytes > 0).then(|| flops as f64 / bytes as f64) })
    }
}

/// The peaks on AMD's data sheet for one card, without sparsity. 0 stands for none.
struct Card {
    target: &'static str,
    name: &'static str,
    gigabytes_per_second: f64,
    /// In TFLOP/s, for inputs of 64, 32, 16 and 8 bits.
    vector: [f64; 4],
    matrix: [f64; 4],
}

#[rustfmt::skip]
const CARDS: [Card; 9] = {
    const fn card(target: &'static str, name: &'static str, bandwidth: f64, vector: [f64; 4], matrix: [f64; 4]) -> Card {
        Card { target, name, gigabytes_per_second: bandwidth, vector, matrix }
    }
    [
        card("gfx900",  "Instinct MI25",      484.0,  [0.77, 12.3,  24.6,  0.0], [0.0; 4]),
        card("gfx906",  "Instinct MI50",      1024.0, [6.6,  13.3,  26.5,  0.0], [0.0; 4]),
        card("gfx908",  "Instinct MI100",     1228.8, [11.5, 23.1,  0.0,   0.0], [0.0,   46.1,  184.6,  0.0]),
        // Its data sheet leaves out packed f32, which doubles that figure.
        card("gfx90a",  "Instinct MI210",     1638.4, [22.6, 45.3,  0.0,   0.0], [45.3,  45.3,  181.0,  0.0]),
        card("gfx942",  "Instinct MI300X",    5300.0, [81.7, 163.4, 0.0,   0.0], [163.4, 163.4, 1307.4, 2614.9]),
        card("gfx950",  "Instinct MI355X",    8000.0, [78.6, 157.3, 157.3, 0.0], [78.6,  157.3, 2516.6, 5033.2]),
        card("gfx1030", "Radeon RX 6900 XT",  512.0,  [1.44, 23.04, 46.08, 0.0], [0.0; 4]),
        card("gfx1100", "Radeon RX 7900 XTX", 960.0,  [0.0,  61.4,  122.8, 0.0], [0.0,   0.0,   122.8,  0.0]),
        card("gfx1201", "Radeon RX 9070 XT",  640.0,  [0.0,  48.7,  97.3,  0.0], [0.0,   0.0,   195.0,  389.0]),
    ]
};

pub(crate) struct Roofline {
    pub card: &'static str,
    /// The kind that has most of the kernel's flops.
    pub arithmetic: Arithmetic,
    /// In TFLOP/s and TB/s.
    pub peak: f64,
    pub bandwidth: f64,
    /// Flops for each byte, if every access goes to memory, and if no buffer is read or written more than once.
    pub uncached: f64,
    pub cached: f64,
}

impl Roofline {
    /// `None` without flops or bytes, and where no peak is known.
    pub fn of(kernel: &KernelStats) -> Option<Roofline> {
        let card = CARDS.iter().find(|card| card.target == kernel.target().name())?;
        let intensity = Intensity::of(kernel)?;
        let mut flops: BTreeMap<Arithmetic, u64> = BTreeMap::new();
        for listed in kernel.listing.as_ref()?.instructions() {
            if let Some((arithmetic, counts)) = listed.work.arithmetic.zip(listed.counts.as_ref()) {
                *flops.entry(arithmetic).or_default() += counts.flops;
            }
        }
        let (arithmetic, _) = flops.into_iter().filter(|(_, flops)| *flops > 0).max_by_key(|(_, flops)| *flops)?;
        let column = [64, 32, 16, 8].iter().position(|&bits| bits == arithmetic.bits)?;
        let peaks = if arithmetic.is_matrix { card.matrix } else { card.vector };
        let peak = Some(peaks[column]).filter(|&peak| peak > 0.0)?;
        let profile = kernel.profile.as_ref()?;
        let moved_once = profile.bytes_once(|buffer| &buffer.read) + profile.bytes_once(|buffer| &buffer.written);
        Some(Roofline {
            card: card.name,
            arithmetic,
            peak,
            bandwidth: card.gigabytes_per_second / 1000.0,
            uncached: intensity.flops_per_byte?,
            cached: intensity.flops as f64 / moved_once.max(1) as f64,
        })
    }

    /// In TFLOP/s.
    pub fn bound(&self, flops_per_byte: f64) -> f64 {
        self.peak.min(self.bandwidth * flops_per_byte)
    }
}
