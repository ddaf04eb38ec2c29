//! One product of each family, as its driver describes it.

use wavetrap_model::{ChipShape, Family};

#[derive(Clone, Debug)]
pub struct Chip {
    pub family: Family,
    /// The version of the GC block.
    pub version: [u32; 3],
    /// The driver's family number and external revision.
    pub ids: [u32; 2],
    pub pci_device: u32,
    pub shape: ChipShape,
    /// VM_CONTEXT0_CNTL and MC_VM_FB_LOCATION_BASE, in words from the register base. Unused before gfx9.
    pub(crate) hub: [u32; 2],
}

impl Chip {
    /// Tahiti, Hawaii, Polaris 11, Cezanne, MI210, MI300X, Navi 10, Navi 21, Navi 31 or Navi 48.
    pub fn of(family: Family) -> Chip {
        let (version, ids, pci_device, [xccs, ses, shs, cus], hub) = match family {
            Family::Gfx6 => ([6, 0, 0], [110, 0x01], 0x6798, [1, 2, 2, 8], [0, 0]),
            Family::Gfx7 => ([7, 3, 0], [120, 0x28], 0x67b0, [1, 4, 1, 11], [0, 0]),
            Family::Gfx8 => ([8, 0, 0], [130, 0x5a], 0x67ef, [1, 2, 1, 8], [0, 0]),
            Family::Gfx9 => ([9, 3, 0], [142, 0xa1], 0x1638, [1, 1, 1, 8], [0x880, 0x980]),
            Family::Gfx90a => ([9, 4, 2], [141, 0x3d], 0x740f, [1, 8, 1, 16], [0x880, 0x980]),
            Family::Gfx942 => ([9, 4, 3], [141, 0x47], 0x74a1, [8, 4, 1, 10], [0x860, 0x95c]),
            Family::Gfx1010 => ([10, 1, 10], [143, 0x03], 0x731f, [1, 2, 2, 5], [0x1620, 0x1720]),
            Family::Gfx1030 => ([10, 3, 0], [143, 0x29], 0x73bf, [1, 4, 2, 5], [0x15fc, 0x16fc]),
            Family::Gfx11 => ([11, 0, 0], [145, 0x01], 0x744c, [1, 6, 2, 4], [0x1688, 0x1678]),
            Family::Gfx12 => ([12, 0, 1], [152, 0x51], 0x7550, [1, 4, 2, 4], [0x1624, 0x1614]),
        };
        Chip { family, version, ids, pci_device, shape: ChipShape { xccs, ses, shs, cus }, hub }
    }

    /// Like [`Chip::of`], but keeps apart the members of a family whose instructions differ.
    pub fn of_target(family: Family, target: Option<&str>) -> Chip {
        let chip = Chip::of(family);
        match target.unwrap_or_default() {
            "gfx900" => Chip { version: [9, 0, 1], ids: [141, 0x01], pci_device: 0x687f, ..chip },
            "gfx906" => Chip { version: [9, 4, 0], ids: [141, 0x29], pci_device: 0x66af, ..chip },
            "gfx908" => Chip { version: [9, 4, 1], ids: [141, 0x33], pci_device: 0x738c, ..chip },
            "gfx950" => Chip { version: [9, 5, 0], pci_device: 0x75a0, ..chip },
            "gfx1151" => {
                Chip { version: [11, 5, 1], ids: [150, 0xc1], pci_device: 0x1586, hub: [0x168c, 0x167c], ..chip }
            }
            _ => chip,
        }
    }

    /// The words of `amdgpu_gca_config`, version 5.
    pub(crate) fn config(&self) -> Vec<u32> {
        let ChipShape { ses, shs, cus, .. } = self.shape;
        let cus = u32::from(cus) * if self.family.is_rdna() { 2 } else { 1 };
        let mut words = vec![0; 36];
        words[..5].copy_from_slice(&[5, ses.into(), 4, cus, shs.into()]);
        words[27..30].copy_from_slice(&[self.ids[0], self.ids[1], self.pci_device]);
        words
    }

    /// The bases of an XCC's register segments, in words.
    pub(crate) fn register_bases(&self, xcc: u32) -> Vec<u32> {
        let first: &[u32] = if self.family.is_rdna() { &[0x1260, 0xa000, 0x1c000] } else { &[0x2000, 0xa000] };
        first.iter().map(|base| base + xcc * 0x10000).collect()
    }

    /// The byte address of a register in the first segment.
    pub(crate) fn address(&self, xcc: u32, offset: u32) -> u64 {
        u64::from(self.register_bases(xcc)[0] + offset) * 4
    }

    pub(crate) fn ring_names(&self) -> Vec<String> {
        let mut names = vec!["sdma0".to_owned()];
        match self.family {
            Family::Gfx942 => names.extend((0..self.shape.xccs).map(|xcc| format!("comp_{xcc}.1.0.0"))),
            Family::Gfx90a => names.push("comp_1.0.0".into()),
            family => names.extend(["comp_1.0.0", if family.is_rdna() { "gfx_0.0.0" } else { "gfx" }].map(Into::into)),
        }
        names
    }
}
