//! The chips that we know. How their instruction sets differ is in `features`.

use std::fmt;

use crate::encoding::WaveSize;

/// An instruction set, named after one chip that has it. Its siblings differ by a few opcodes at most.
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
    Gfx1250,
}

impl Isa {
    pub(crate) const COUNT: usize = CHIPS.len();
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
    first_table: usize,
}

/// `table` is the chip that was probed for the opcodes (tools/isa_tables/chips.py).
const fn chip(name: &'static str, elf_machine: u8, isa: Isa, compute_units: u32, table: &str) -> Chip {
    Chip { name, elf_machine, isa, compute_units, first_table: crate::table::first_table(table) }
}

/// The chips after which the instruction sets are named.
static CHIPS: &[Chip] = &[
    chip("gfx803", 0x2a, Isa::Gfx803, 64, "gfx803"),
    chip("gfx900", 0x2c, Isa::Gfx900, 64, "gfx900"),
    chip("gfx906", 0x2f, Isa::Gfx906, 60, "gfx906"),
    chip("gfx908", 0x30, Isa::Gfx908, 120, "gfx908"),
    chip("gfx90a", 0x3f, Isa::Gfx90a, 104, "gfx90a"),
    chip("gfx942", 0x4c, Isa::Gfx942, 304, "gfx942"),
    chip("gfx950", 0x4f, Isa::Gfx950, 256, "gfx950"),
    chip("gfx1010", 0x33, Isa::Gfx1010, 40, "gfx1010"),
    chip("gfx1030", 0x36, Isa::Gfx1030, 80, "gfx1030"),
    chip("gfx1100", 0x41, Isa::Gfx1100, 96, "gfx1100"),
    chip("gfx1151", 0x4a, Isa::Gfx1151, 40, "gfx1151"),
    chip("gfx1201", 0x4e, Isa::Gfx1201, 64, "gfx1201"),
    chip("gfx1250", 0x49, Isa::Gfx1250, 256, "gfx1250"),
];

static SIBLINGS: &[Chip] = &[
    chip("gfx801", 0x28, Isa::Gfx803, 8, "gfx803"),
    chip("gfx802", 0x29, Isa::Gfx803, 32, "gfx803"),
    chip("gfx805", 0x3c, Isa::Gfx803, 32, "gfx803"),
    chip("gfx810", 0x2b, Isa::Gfx803, 3, "gfx810"),
    chip("gfx902", 0x2d, Isa::Gfx900, 11, "gfx900"),
    chip("gfx904", 0x2e, Isa::Gfx900, 20, "gfx904"),
    chip("gfx909", 0x31, Isa::Gfx900, 3, "gfx900"),
    chip("gfx90c", 0x32, Isa::Gfx900, 8, "gfx900"),
    chip("gfx9-generic", 0x51, Isa::Gfx900, 64, "gfx9-generic"),
    chip("gfx940", 0x40, Isa::Gfx942, 228, "gfx942"),
    chip("gfx941", 0x4b, Isa::Gfx942, 304, "gfx942"),
    chip("gfx9-4-generic", 0x5f, Isa::Gfx942, 304, "gfx9-4-generic"),
    chip("gfx1011", 0x34, Isa::Gfx1010, 40, "gfx1011"),
    chip("gfx1012", 0x35, Isa::Gfx1010, 22, "gfx1011"),
    chip("gfx1013", 0x42, Isa::Gfx1010, 24, "gfx1013"),
    chip("gfx10-1-generic", 0x52, Isa::Gfx1010, 40, "gfx1010"),
    chip("gfx1031", 0x37, Isa::Gfx1030, 40, "gfx1030"),
    chip("gfx1032", 0x38, Isa::Gfx1030, 32, "gfx1030"),
    chip("gfx1033", 0x39, Isa::Gfx1030, 8, "gfx1030"),
    chip("gfx1034", 0x3e, Isa::Gfx1030, 16, "gfx1030"),
    chip("gfx1035", 0x3d, Isa::Gfx1030, 12, "gfx1030"),
    chip("gfx1036", 0x45, Isa::Gfx1030, 2, "gfx1030"),
    chip("gfx10-3-generic", 0x53, Isa::Gfx1030, 80, "gfx1030"),
    chip("gfx1101", 0x46, Isa::Gfx1100, 60, "gfx1100"),
    chip("gfx1102", 0x47, Isa::Gfx1100, 32, "gfx1100"),
    chip("gfx1103", 0x44, Isa::Gfx1100, 12, "gfx1100"),
    chip("gfx11-generic", 0x54, Isa::Gfx1100, 96, "gfx1100"),
    chip("gfx1150", 0x43, Isa::Gfx1151, 16, "gfx1151"),
    chip("gfx1152", 0x55, Isa::Gfx1151, 8, "gfx1151"),
    chip("gfx1153", 0x58, Isa::Gfx1151, 4, "gfx1151"),
    chip("gfx1200", 0x48, Isa::Gfx1201, 32, "gfx1201"),
    chip("gfx12-generic", 0x59, Isa::Gfx1201, 64, "gfx1201"),
    chip("gfx1251", 0x5a, Isa::Gfx1250, 256, "gfx1251"),
];

impl Target {
    /// One target for each [`Isa`].
    pub fn all() -> impl Iterator<Item = Target> {
        CHIPS.iter().map(Target)
    }

    /// Every chip and generic target that we know.
    pub fn all_with_siblings() -> impl Iterator<Item = Target> {
        CHIPS.iter().chain(SIBLINGS).map(Target)
    }

    /// Takes a processor name such as `gfx90a`, with or without features (`gfx90a:xnack-`).
    pub fn from_name(name: &str) -> Option<Target> {
        let processor = name.split(':').next()?;
        Self::all_with_siblings().find(|target| target.name() == processor)
    }

    pub fn from_elf_flags(flags: u32) -> Option<Target> {
        Self::all_with_siblings().find(|target| u32::from(target.0.elf_machine) == flags & 0xff)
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

    #[inline]
    pub(crate) fn first_table(self) -> usize {
        self.0.first_table
    }

    /// The wave size that compilers choose for compute kernels unless told otherwise.
    pub fn default_wave_size(self) -> WaveSize {
        if self.has_wave32() { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// How many VGPRs a SIMD has for each lane, and how many it hands out at a time.
    pub fn vgpr_file(self, wave_size: WaveSize) -> (u32, u32) {
        const HALF_AGAIN: [&str; 6] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201", "gfx12-generic"];
        let halves = if HALF_AGAIN.contains(&self.name()) { 3 } else { 2 };
        let rows = (wave_size.lanes() / self.default_wave_size().lanes()).max(1) as u32;
        (self.usual_vgpr_file() * halves / 2 / rows, self.usual_vgpr_granule() * halves / 2 / rows)
    }

    /// The most LDS that one work-group can have.
    pub fn max_lds_bytes(self) -> u32 {
        self.max_lds_kib() << 10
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
