//! Which kernels to show, and in what order.

use std::cmp::Reverse;
use std::str::FromStr;

use wildmatch::WildMatch;

use crate::kernel::KernelStats;

/// An empty list takes everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Parts of names, in which `*` stands for any text and `?` for one character.
    pub names: Vec<String>,
    /// Processors, with or without features.
    pub targets: Vec<String>,
}

impl Filter {
    pub fn takes_target(&self, target_id: &str) -> bool {
        let fits = |wanted: &String| {
            let mut parts = wanted.split(':');
            parts.next() == target_id.split(':').next() && parts.all(|feature| target_id.contains(feature))
        };
        self.targets.is_empty() || self.targets.iter().any(fits)
    }

    pub fn takes_name(&self, demangled: &str, symbol: &str) -> bool {
        let fits = |pattern: &String| {
            // A signature has stars of its own, and they match themselves as well as anything else.
            WildMatch::new(&format!("*{pattern}*")).matches(demangled)
                || pattern == symbol
                || wavetrap_code::has_tag_of(pattern, symbol)
        };
        self.names.is_empty() || self.names.iter().any(fits)
    }
}

/// The worst kernels come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    Name,
    Target,
    Vgprs,
    Sgprs,
    Lds,
    Scratch,
    Spills,
    Code,
    Occupancy,
    Time,
}

impl SortKey {
    const NAMES: [(&str, SortKey); 10] = [
        ("name", SortKey::Name),
        ("target", SortKey::Target),
        ("vgprs", SortKey::Vgprs),
        ("sgprs", SortKey::Sgprs),
        ("lds", SortKey::Lds),
        ("scratch", SortKey::Scratch),
        ("spills", SortKey::Spills),
        ("code", SortKey::Code),
        ("occupancy", SortKey::Occupancy),
        ("time", SortKey::Time),
    ];

    pub fn names() -> [&'static str; 10] {
        Self::NAMES.map(|(name, _)| name)
    }

    pub fn sort(self, kernels: &mut [KernelStats]) {
        let weight = |kernel: &KernelStats| -> u64 {
            match self {
                SortKey::Name | SortKey::Target => 0,
                SortKey::Vgprs => kernel.used.vector_registers.into(),
                SortKey::Sgprs => kernel.sgprs.unwrap_or(0).into(),
                SortKey::Lds => kernel.allocated.lds_bytes.into(),
                SortKey::Scratch => kernel.scratch_bytes.into(),
                SortKey::Spills => kernel.spills(),
                SortKey::Code => kernel.code_bytes,
                SortKey::Occupancy => {
                    let occupancy = &kernel.occupancy;
                    (!(occupancy.waves_per_simd.quarters * 1000 / occupancy.max_waves_per_simd)).into()
                }
                SortKey::Time => kernel.times.as_ref().map_or(0, |times| times.total_ns),
            }
        };
        match self {
            SortKey::Name => kernels.sort_by(|a, b| a.name.demangled.cmp(&b.name.demangled)),
            SortKey::Target => kernels.sort_by_cached_key(|kernel| (kernel.target().isa(), kernel.target().name())),
            _ => kernels.sort_by_cached_key(|kernel| Reverse(weight(kernel))),
        }
    }
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(text: &str) -> Result<SortKey, String> {
        let found = Self::NAMES.iter().find(|(name, _)| *name == text);
        found.map(|(_, key)| *key).ok_or_else(|| format!("use one of {}", Self::names().join(", ")))
    }
}
