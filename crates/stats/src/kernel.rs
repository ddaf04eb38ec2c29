//! One kernel's resources on one target, from its descriptor and metadata.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use wavetrap_code::Kernel;
use wavetrap_isa::Target;

use crate::code::Listing;
use crate::counts::Profile;
use crate::hardware::{Hardware, MAX_GROUP_SIZE};
use crate::occupancy::{Demand, Occupancy};

/// What only a launch decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// Without it, the size that the kernel requires, or else the largest that it allows.
    pub group_size: Option<u32>,
    pub dynamic_lds_bytes: Option<u32>,
}

/// A library has many kernels in each code object, and the same names for each target, so both are shared.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub symbol: String,
    pub demangled: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub path: Arc<Path>,
    /// Counts the file's code objects, from 0.
    pub image: usize,
    /// The processor with its features, such as `gfx90a:xnack-`.
    pub target_id: String,
}

/// Of its dispatches on a card, as a profiler has measured them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Times {
    pub calls: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub median_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone, Debug)]
pub struct KernelStats {
    pub name: Arc<Name>,
    /// What tells it from other kernels of its name, such as the constants that an autotuner has tried.
    pub configuration: Option<Arc<str>>,
    pub origin: Arc<Origin>,
    pub hardware: Hardware,
    pub vgprs: u32,
    /// `None` on a target that has none.
    pub agprs: Option<u32>,
    /// From gfx10 only the metadata says, and hand-written assembly may have none.
    pub sgprs: Option<u32>,
    /// Fixed at compile time.
    pub lds_bytes: u32,
    /// The kernel has `local` pointer arguments or asks for the size of its dynamic LDS.
    pub takes_dynamic_lds: bool,
    pub scratch_bytes: u32,
    pub has_dynamic_stack: bool,
    pub vgpr_spills: Option<u32>,
    pub sgpr_spills: Option<u32>,
    pub code_bytes: u64,
    pub max_group_size: u32,
    pub has_fixed_group_size: bool,
    pub launch: Launch,
    /// What the descriptor reserves, and what the code needs, for `launch`.
    pub allocated: Demand,
    pub used: Demand,
    pub occupancy: Occupancy,
    pub times: Option<Box<Times>>,
    pub listing: Option<Box<Listing>>,
    /// Its counts by instruction are in the listing.
    pub profile: Option<Box<Profile>>,
}

impl Name {
    pub fn of(symbol: &str) -> Arc<Name> {
        Arc::new(Name { symbol: symbol.to_owned(), demangled: wavetrap_code::demangle(symbol).into_owned() })
    }
}

impl KernelStats {
    pub fn new(kernel: &Kernel, target: Target, name: Arc<Name>, origin: Arc<Origin>, launch: Launch) -> KernelStats {
        use wavetrap_code::ValueKind::{DynamicSharedPointer, HiddenDynamicLdsSize};
        let descriptor = &kernel.descriptor;
        let metadata = kernel.metadata.as_ref();
        let hardware = Hardware { target, wave_size: descriptor.wave_size, wgp_mode: descriptor.wgp_mode };
        let vector_registers = metadata.and_then(|metadata| metadata.vgpr_count).unwrap_or(descriptor.vgpr_count);
        let agprs = match metadata {
            Some(metadata) => metadata.agpr_count,
            None => descriptor.accumulation_offset.map(|offset| descriptor.vgpr_count.saturating_sub(offset)),
        };
        let agprs = agprs.filter(|_| target.has_agprs());
        let sgprs = metadata.and_then(|metadata| metadata.sgpr_count).or(descriptor.sgpr_count);
        let required = metadata.and_then(|metadata| metadata.required_group_size);
        let required = required.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let max_group_size = required.or(metadata.and_then(|metadata| metadata.max_group_size));
        let max_group_size = max_group_size.unwrap_or(MAX_GROUP_SIZE).clamp(1, MAX_GROUP_SIZE);

        let as_built = Demand {
            vector_registers: descriptor.vgpr_count,
            // The descriptor counts in eights. Where it was padded, the count is known only to be in its last eight.
            sgprs: descriptor.sgpr_count.map_or(0, |rounded| sgprs.unwrap_or(rounded).clamp(rounded - 7, rounded)),
            lds_bytes: descriptor.lds_bytes,
            group_size: max_group_size,
        };
        let compiler = hardware.compiler_occupancy(as_built, required.map_or(1, |_| max_group_size));
        let allocated = Demand {
            lds_bytes: descriptor.lds_bytes.saturating_add(launch.dynamic_lds_bytes.unwrap_or(0)),
            group_size: launch.group_size.unwrap_or(max_group_size).clamp(1, MAX_GROUP_SIZE),
            ..as_built
        };
        let used = Demand {
            vector_registers: vector_registers.min(allocated.vector_registers),
            sgprs: sgprs.unwrap_or(0).min(allocated.sgprs),
            ..allocated
        };
        let kinds = kernel.arguments().iter().map(|argument| argument.kind);
        KernelStats {
            name,
            configuration: None,
            origin,
            hardware,
            // The metadata's count includes the AGPRs that share the file.
            vgprs: vector_registers.saturating_sub(agprs.filter(|_| target.has_unified_vgprs()).unwrap_or(0)),
            agprs,
            sgprs,
            lds_bytes: descriptor.lds_bytes,
            takes_dynamic_lds: kinds
                .into_iter()
                .any(|kind| matches!(kind, DynamicSharedPointer | HiddenDynamicLdsSize)),
            scratch_bytes: descriptor.scratch_bytes,
            has_dynamic_stack: descriptor.uses_dynamic_stack,
            vgpr_spills: metadata.and_then(|metadata| metadata.vgpr_spills),
            sgpr_spills: metadata.and_then(|metadata| metadata.sgpr_spills),
            code_bytes: kernel.code_bytes,
            max_group_size,
            has_fixed_group_size: required.is_some(),
            launch,
            allocated,
            used,
            occupancy: hardware.occupancy(allocated, used, compiler),
            times: None,
            listing: None,
            profile: None,
        }
    }

    pub fn target(&self) -> Target {
        self.hardware.target
    }

    pub(crate) fn is_housekeeping(&self) -> bool {
        wavetrap_code::is_housekeeping(&self.name.symbol)
    }

    /// `None` for a kernel that a profiler has seen on a card, with an amount of LDS that it has not recorded.
    pub fn known_occupancy(&self) -> Option<&Occupancy> {
        let lacks_lds = self.times.is_some() && self.takes_dynamic_lds && self.launch.dynamic_lds_bytes.is_none();
        (!lacks_lds).then_some(&self.occupancy)
    }

    pub fn spills(&self) -> u64 {
        u64::from(self.vgpr_spills.unwrap_or(0)) + u64::from(self.sgpr_spills.unwrap_or(0))
    }

    /// Works the occupancy out again, for the parts of `launch` that were not known.
    pub fn learn(&mut self, launch: Launch) {
        self.launch.group_size = self.launch.group_size.or(launch.group_size);
        self.launch.dynamic_lds_bytes = self.launch.dynamic_lds_bytes.or(launch.dynamic_lds_bytes);
        for demand in [&mut self.allocated, &mut self.used] {
            demand.group_size = self.launch.group_size.unwrap_or(self.max_group_size).clamp(1, MAX_GROUP_SIZE);
            demand.lds_bytes = self.lds_bytes.saturating_add(self.launch.dynamic_lds_bytes.unwrap_or(0));
        }
        self.occupancy = self.hardware.occupancy(self.allocated, self.used, self.occupancy.compiler);
    }

    /// What the reader must know to trust the occupancy.
    pub fn caveats(&self) -> Vec<String> {
        let size = self.allocated.group_size;
        let most = self.max_group_size;
        let mut caveats = Vec::new();
        if self.has_fixed_group_size && size != most {
            caveats.push(format!("the kernel requires work-groups of {most}, and would have to be rebuilt for {size}"));
        } else if size > most {
            caveats.push(format!(
                "the kernel allows work-groups of up to {most}, and would have to be rebuilt for {size}"
            ));
        } else if self.launch.group_size.is_none() && !self.has_fixed_group_size {
            caveats
                .push(format!("{most} is the largest work-group that the kernel allows; --block gives the real one"));
        }
        if self.takes_dynamic_lds && self.launch.dynamic_lds_bytes.is_none() {
            caveats.push("the launch adds LDS, which is not counted; --lds gives its size".into());
        }
        if self.hardware.resident_waves(self.used) > self.occupancy.waves_per_simd {
            caveats.push(format!(
                "the compiler reserved {} vector registers, more than the code uses, for the occupancy that it expected",
                self.allocated.vector_registers
            ));
        }
        caveats
    }
}
