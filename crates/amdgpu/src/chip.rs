//! Which chip a card is, and what follows from that: its units, wave slots and register addresses.

use std::fmt;

use wavetrap_model::Family;

use crate::{Error, Result};

/// The version of the graphics core (GC), as the driver numbers it. It is not the compiler's `gfx` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GcVersion(pub u32, pub u32, pub u32);

impl fmt::Display for GcVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GC {}.{}.{}", self.0, self.1, self.2)
    }
}

/// What the driver's IP discovery says about the graphics core.
#[derive(Debug)]
pub(crate) struct Discovery {
    pub version: GcVersion,
    /// Where the registers of each working XCC start, in words.
    pub register_bases: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Chip {
    pub version: GcVersion,
    pub family: Family,

    pub pci_device: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    /// Compute units up to gfx9, and work-group processors from gfx10.
    pub units_per_array: u32,
    /// Where the registers of each XCC start, in words. Only IP discovery knows that for those after the first.
    pub(crate) register_bases: Vec<Option<u32>>,
}

/// The words of `amdgpu_gca_config` that we use. They are there from its version 3.
mod config {
    pub const SHADER_ENGINES: usize = 1;
    pub const CUS_PER_ARRAY: usize = 3;
    pub const ARRAYS_PER_ENGINE: usize = 4;
    pub const FAMILY: usize = 27;
    pub const EXTERNAL_REVISION: usize = 28;
    pub const PCI_DEVICE: usize = 29;
}

impl Chip {
    pub(crate) fn identify(config: &[u32], discovery: Option<Discovery>, xccs_with_rings: usize) -> Result<Chip> {
        if config.len() <= config::PCI_DEVICE {
            return Err(Error::UnknownChip(format!("amdgpu_gca_config holds only {} words", config.len())));
        }
        let family = config[config::FAMILY];
        let revision = config[config::EXTERNAL_REVISION];
        let version = (discovery.as_ref().map(|found| found.version).or_else(|| version_of_family(family, revision)))
            .ok_or_else(|| Error::UnknownChip(format!("its family is {family}, revision {revision:#x}")))?;
        // On a later chip, a write to a guessed register address could do anything.
        let family = Family::from_gc_version(version.0, version.1, version.2).filter(|_| version < GcVersion(12, 1, 0));
        let family = family.ok_or_else(|| Error::UnknownChip(format!("it is {version}")))?;

        let [engines, arrays, cus] =
            [config::SHADER_ENGINES, config::ARRAYS_PER_ENGINE, config::CUS_PER_ARRAY].map(|word| config[word]);
        if !(1..=32).contains(&engines) || !(1..=4).contains(&arrays) || !(1..=64).contains(&cus) {
            let shape = format!("it claims {engines} shader engines of {arrays} arrays of {cus} compute units");
            return Err(Error::UnknownChip(shape));
        }
        let register_bases = match discovery {
            Some(found) => found.register_bases.into_iter().map(Some).collect(),
            None => {
                let mut bases = vec![None; xccs_with_rings.max(1)];
                bases[0] = Some(if family.is_rdna() { 0x1260 } else { 0x2000 });
                bases
            }
        };
        Ok(Chip {
            version,
            family,
            pci_device: config[config::PCI_DEVICE],
            shader_engines: engines,
            arrays_per_engine: arrays,
            units_per_array: if family.is_rdna() { cus.div_ceil(2) } else { cus },
            register_bases,
        })
    }

    pub fn xcc_count(&self) -> usize {
        self.register_bases.len()
    }

    /// The compiler's name for the chip. Before gfx9, the version does not tell.
    pub fn target_name(&self) -> Option<String> {
        let name = match self.version {
            GcVersion(..9, ..) => return None,
            GcVersion(9, 0, _) => "gfx900",
            GcVersion(9, 2, 1) => "gfx904",
            GcVersion(9, 1 | 2, _) => "gfx902",
            GcVersion(9, 3, _) => "gfx90c",
            GcVersion(9, 4, 0) => "gfx906",
            GcVersion(9, 4, 1) => "gfx908",
            GcVersion(9, 4, 2) => "gfx90a",
            GcVersion(9, 4, _) => "gfx942",
            GcVersion(10, 1, 10) => "gfx1010",
            GcVersion(10, 1, 2) => "gfx1011",
            GcVersion(10, 1, 1) => "gfx1012",
            GcVersion(10, 1, _) => "gfx1013",
            GcVersion(10, 3, 2) => "gfx1031",
            GcVersion(10, 3, 4) => "gfx1032",
            GcVersion(10, 3, 1) => "gfx1033",
            GcVersion(10, 3, 5) => "gfx1034",
            GcVersion(10, 3, 3) => "gfx1035",
            GcVersion(10, 3, 7) => "gfx1036",
            GcVersion(11, 0, 3) => "gfx1101",
            GcVersion(11, 0, 1 | 4) => "gfx1103",
            GcVersion(11, 5, 6) => "gfx1154",
            GcVersion(major, minor, revision) => return Some(format!("gfx{major}{minor}{revision:x}")),
        };
        Some(name.into())
    }

    /// The first word of the kernel's wave record.
    pub(crate) fn record_type(&self) -> u32 {
        self.version.0.saturating_sub(8)
    }

    /// The byte address of a register, given by its offset in the kernel's headers.
    pub(crate) fn register_address(&self, xcc: u32, offset: u32) -> Option<u64> {
        let base = (*self.register_bases.get(xcc as usize)?)?;
        Some((u64::from(base) + u64::from(offset)) * 4)
    }

    /// The offset of SQ_IND_INDEX. SQ_IND_DATA follows it.
    pub(crate) fn sq_ind_index(&self) -> u32 {
        if self.family.is_rdna() { 0x1118 } else { 0x378 }
    }

    /// The offset of SQ_CMD, which gfx6 lacks.
    pub(crate) fn sq_cmd(&self) -> Option<u32> {
        (self.family != Family::Gfx6).then(|| self.sq_ind_index() + 3)
    }

    /// The value of SQ_CMD that halts or resumes every wave.
    pub(crate) fn broadcast_halt(&self, halt: bool) -> u32 {
        const BROADCAST: u32 = 1 << 4;
        match self.family {
            Family::Gfx7 => BROADCAST | if halt { 1 } else { 2 },
            _ => BROADCAST | 1 | u32::from(halt) << 8,
        }
    }
}

/// For chips and kernels that have no IP discovery. Each chip owns the revisions from its own number up to the next.
fn version_of_family(family: u32, revision: u32) -> Option<GcVersion> {
    let (major, minor, patch) = match (family, revision) {
        (110, _) => (6, 0, 0),
        (120 | 125, _) => (7, 0, 0),
        (130 | 135, _) => (8, 0, 0),
        (141, ..0x14) => (9, 0, 1),
        (141, ..0x28) => (9, 2, 1),
        (141, ..0x32) => (9, 4, 0),
        (141, ..0x3c) => (9, 4, 1),
        (141, ..0x46) => (9, 4, 2),
        (141, _) => (9, 4, 3),
        (142, ..0x91) => (9, 1, 0),
        (142, _) => (9, 3, 0),
        (143, ..0x0a) => (10, 1, 10),
        (143, ..0x14) => (10, 1, 2),
        (143, ..0x28) => (10, 1, 1),
        (143, ..0x32) => (10, 3, 0),
        (143, ..0x3c) => (10, 3, 2),
        (143, ..0x46) => (10, 3, 4),
        (143, ..0x82) => (10, 3, 5),
        (143, _) => (10, 1, 3),
        (144, _) => (10, 3, 1),
        (146, _) => (10, 3, 3),
        (149, _) => (10, 3, 6),
        (151, _) => (10, 3, 7),
        (145, ..0x10) => (11, 0, 0),
        (145, ..0x20) => (11, 0, 2),
        (145, _) => (11, 0, 3),
        (148, _) => (11, 0, 1),
        (150, ..0x40) => (11, 5, 0),
        (150, ..0xc0) => (11, 5, 2),
        (150, _) => (11, 5, 1),
        (152, ..0x50) => (12, 0, 0),
        (152, _) => (12, 0, 1),
        _ => return None,
    };
    Some(GcVersion(major, minor, patch))
}
