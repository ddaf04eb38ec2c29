//! The chips that we know, and the few properties in which their instruction sets differ.

use std::fmt;

/// A major version of the graphics and compute core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// An opcode table, named after one chip that uses it. Sibling chips share a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    Gfx803,
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    Gfx1151,
    Gfx1201,
}

/// A chip, or a generic target, whose code we decode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target(&'static Chip);

#[derive(PartialEq, Eq, Hash)]
struct Chip {
    name: &'static str,
    /// The `EF_AMDGPU_MACH` field of an ELF header's flags.
    elf_machine: u8,
    isa: Isa,
    /// Of a typical product: bounds how many work-groups are resident at once.
    compute_units: u32,
}

const fn chip(name: &'static str, elf_machine: u8, isa: Isa, compute_units: u32) -> Chip {
    Chip { name, elf_machine, isa, compute_units }
}

static CHIPS: &[Chip] = &[
    chip("gfx803", 0x2a, Isa::Gfx803, 64),
    chip("gfx900", 0x2c, Isa::Gfx900, 64),
    chip("gfx906", 0x2f, Isa::Gfx906, 60),
    chip("gfx908", 0x30, Isa::Gfx908, 120),
    chip("gfx90a", 0x3f, Isa::Gfx90a, 104),
    chip("gfx942", 0x4c, Isa::Gfx942, 304),
    chip("gfx950", 0x4f, Isa::Gfx950, 256),
    chip("gfx1010", 0x33, Isa::Gfx1010, 40),
    chip("gfx1030", 0x36, Isa::Gfx1030, 80),
    chip("gfx1100", 0x41, Isa::Gfx1100, 96),
    chip("gfx1151", 0x4a, Isa::Gfx1151, 40),
    chip("gfx1201", 0x4e, Isa::Gfx1201, 64),
];

impl Target {
    pub fn all() -> impl Iterator<Item = Target> {
        CHIPS.iter().map(Target)
    }

    /// Takes a processor name such as `gfx90a`, with or without features (`gfx90a:xnack-`).
    pub fn from_name(name: &str) -> Option<Target> {
        let processor = name.split(':').next()?;
        Self::all().find(|target| target.name() == processor)
    }

    pub fn from_elf_flags(flags: u32) -> Option<Target> {
        Self::all().find(|target| u32::from(target.0.elf_machine) == flags & 0xff)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn isa(self) -> Isa {
        self.0.isa
    }

    pub fn compute_units(self) -> u32 {
        self.0.compute_units
    }

    pub fn generation(self) -> Generation {
        match self.isa() {
            Isa::Gfx803 => Generation::Gfx8,
            Isa::Gfx900 | Isa::Gfx906 | Isa::Gfx908 | Isa::Gfx90a | Isa::Gfx942 | Isa::Gfx950 => Generation::Gfx9,
            Isa::Gfx1010 | Isa::Gfx1030 => Generation::Gfx10,
            Isa::Gfx1100 | Isa::Gfx1151 => Generation::Gfx11,
            Isa::Gfx1201 => Generation::Gfx12,
        }
    }

    /// The wave size that compilers choose for compute kernels unless told otherwise.
    pub fn default_wave_size(self) -> WaveSize {
        if self.generation() >= Generation::Gfx10 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    pub fn has_agprs(self) -> bool {
        matches!(self.isa(), Isa::Gfx908 | Isa::Gfx90a | Isa::Gfx942 | Isa::Gfx950)
    }

    /// VGPRs and AGPRs are two parts of one file, split at the descriptor's accumulation offset.
    pub fn has_unified_vgprs(self) -> bool {
        matches!(self.isa(), Isa::Gfx90a | Isa::Gfx942 | Isa::Gfx950)
    }

    /// The hardware sets up each wave's scratch base, and the kernel gets no SGPRs for it.
    pub fn has_architected_scratch(self) -> bool {
        matches!(self.isa(), Isa::Gfx942 | Isa::Gfx950) || self.generation() >= Generation::Gfx11
    }

    /// All three work-item ids arrive in v0, ten bits each.
    pub fn has_packed_item_ids(self) -> bool {
        self.has_unified_vgprs() || self.generation() >= Generation::Gfx11
    }

    /// The most LDS that one work-group can have.
    pub fn max_lds_bytes(self) -> u32 {
        if self.isa() == Isa::Gfx950 { 160 << 10 } else { 64 << 10 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub const fn lanes(self) -> usize {
        match self {
            WaveSize::Wave32 => 32,
            WaveSize::Wave64 => 64,
        }
    }
}
