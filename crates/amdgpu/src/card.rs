//! One card's debugfs files, as `amdgpu_debugfs.c` defines them.
//!
//! Two interfaces reach a wave. The older files take its place in the file offset, need one system call and exist on
//! every kernel, but reach only the first XCC. `amdgpu_gprwave` takes it in an ioctl and serves the rest.

use std::io::{self, ErrorKind};

use crate::file::{DebugFile, Opener, open_real_file};
use crate::{CardFolder, Chip, Error, Result};

/// The place of a wave on the chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub xcc: u32,
    pub engine: u32,
    pub array: u32,
    pub unit: u32,
    pub simd: u32,
    pub wave: u32,
}

/// Which copy of a per-unit register an access reaches.
#[derive(Clone, Copy)]
pub(crate) enum Bank {
    Unbanked,
    Broadcast,
    Of(Slot),
}

#[derive(Clone, Copy)]
pub(crate) enum Gprs {
    Scalar,
    VectorOfLane(u32),
}

pub struct Card {
    pub folder: CardFolder,
    pub chip: Chip,
    opener: Opener,
    pub(crate) rings: Vec<String>,
    pub(crate) registers: DebugFile,
    /// The register file is `amdgpu_regs2`, which takes the bank in an ioctl and not in the offset.
    has_register_ioctl: bool,
    wave: Option<DebugFile>,
    gpr: Option<DebugFile>,
    gprwave: Option<DebugFile>,
    pub(crate) gfxoff: Option<DebugFile>,
    pub(crate) vram: Option<DebugFile>,
    pub(crate) system_memory: Option<DebugFile>,
}

impl Card {
    /// Opens the files and reads the card's configuration. It touches no register.
    pub fn open(folder: CardFolder) -> Result<Card> {
        Card::open_with(folder, Box::new(open_real_file))
    }

    pub fn open_with(folder: CardFolder, opener: Opener) -> Result<Card> {
        let open = |name, write| DebugFile::open(&opener, folder.path.join(name), write);
        let withheld = |name| Error::Lockdown(folder.path.join(name));
        let config = open("amdgpu_gca_config", false)?.ok_or_else(|| withheld("amdgpu_gca_config"))?.words(0, 64)?;
        let rings = folder.ring_names()?;
        let xccs_with_rings = rings.iter().filter_map(|name| xcc_of_ring(name)).max().map_or(1, |last| last + 1);
        let chip = Chip::identify(&config, folder.discovery(), xccs_with_rings as usize)?;
        let (registers, has_register_ioctl) = match open("amdgpu_regs2", true)? {
            Some(file) => (file, true),
            None => (open("amdgpu_regs", true)?.ok_or_else(|| withheld("amdgpu_regs"))?, false),
        };
        Ok(Card {
            chip,
            rings,
            registers,
            has_register_ioctl,
            wave: open("amdgpu_wave", false)?,
            gpr: open("amdgpu_gpr", false)?,
            gprwave: open("amdgpu_gprwave", false)?,
            gfxoff: open("amdgpu_gfxoff", true)?,
            // The waves are worth having without their code.
            vram: open("amdgpu_vram", false).unwrap_or(None),
            system_memory: open("amdgpu_iomem", false).unwrap_or(None),
            folder,
            opener,
        })
    }

    fn open_file(&self, name: &str, write: bool) -> Result<Option<DebugFile>> {
        DebugFile::open(&self.opener, self.folder.path.join(name), write)
    }

    /// The kernel's names for a slot: its GRBM instance and its SIMD. From gfx10 the instance holds the SIMD.
    fn instance_and_simd(&self, slot: Slot) -> (u32, u32) {
        if self.chip.family.is_rdna() { (slot.unit * 4 + slot.simd, 0) } else { (slot.unit, slot.simd) }
    }

    /// Selects the bank and returns the file offset. Like its callers, it does not allocate: the watchdog runs it.
    fn select(&self, xcc: u32, bank: Bank, address: u64) -> io::Result<u64> {
        let [banked, engine, array, instance] = match bank {
            Bank::Unbanked => [0; 4],
            Bank::Broadcast => [1, u32::MAX, u32::MAX, u32::MAX],
            Bank::Of(slot) => [1, slot.engine, slot.array, self.instance_and_simd(slot).0],
        };
        let file = &self.registers.file;
        match (self.has_register_ioctl, xcc) {
            (true, 0) => file.ioctl(0, &mut [0, banked, 0, engine, array, instance, 0, 0, 0, 0]).map(|()| address),
            (true, _) => file.ioctl(1, &mut [0, banked, 0, engine, array, instance, 0, 0, 0, 0, xcc]).map(|()| address),
            (false, 0) => {
                let field = |value: u32, shift: u32| u64::from(value & 0x3ff) << shift;
                Ok(address | field(engine, 24) | field(array, 34) | field(instance, 44) | field(banked, 62))
            }
            (false, _) => Err(ErrorKind::Unsupported.into()),
        }
    }

    pub(crate) fn read_register(&self, xcc: u32, bank: Bank, address: u64) -> io::Result<u32> {
        let mut bytes = [0; 4];
        match self.registers.read_up_to(self.select(xcc, bank, address)?, &mut bytes)? {
            4 => Ok(u32::from_le_bytes(bytes)),
            _ => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    pub(crate) fn write_register(&self, xcc: u32, bank: Bank, address: u64, value: u32) -> io::Result<()> {
        self.registers.file.write_word_at(value, self.select(xcc, bank, address)?)
    }

    /// The record of a slot: a type, then the status registers. Older kernels give fewer than `most` words.
    pub(crate) fn wave_record(&self, slot: Slot, most: usize, least: usize) -> Result<Vec<u32>> {
        let (instance, simd) = self.instance_and_simd(slot);
        match &self.wave {
            Some(file) if slot.xcc == 0 => {
                let offset = pack([(slot.engine, 7), (slot.array, 15), (instance, 23), (slot.wave, 31), (simd, 37)]);
                file.at_least(least, file.words(offset, most)?)
            }
            _ => self.read_gprwave(slot, None, most, least),
        }
    }

    /// The first `count` registers of a wave.
    pub(crate) fn gprs(&self, slot: Slot, kind: Gprs, count: usize) -> Result<Vec<u32>> {
        let (instance, simd) = self.instance_and_simd(slot);
        match &self.gpr {
            Some(file) if slot.xcc == 0 => {
                let place = pack([(slot.engine, 12), (slot.array, 20), (instance, 28), (slot.wave, 36), (simd, 44)]);
                let offset = match kind {
                    Gprs::Scalar => place | 1 << 60,
                    Gprs::VectorOfLane(lane) => place | u64::from(lane) << 52,
                };
                file.at_least(count, file.words(offset, count)?)
            }
            _ => self.read_gprwave(slot, Some(kind), count, count),
        }
    }

    fn read_gprwave(&self, slot: Slot, gprs: Option<Gprs>, most: usize, least: usize) -> Result<Vec<u32>> {
        let file = self.gprwave.as_ref().ok_or_else(|| Error::Lockdown(self.folder.path.join("amdgpu_gprwave")))?;
        let (instance, simd) = self.instance_and_simd(slot);
        let [wants_gprs, lane, vector] = match gprs {
            None => [0, 0, 0],
            Some(Gprs::Scalar) => [1, 0, 0],
            Some(Gprs::VectorOfLane(lane)) => [1, lane, 1],
        };
        let mut state = [wants_gprs, slot.engine, slot.array, instance, slot.wave, simd, slot.xcc, lane, vector];
        file.file.ioctl(0, &mut state).map_err(|cause| file.error(cause))?;
        file.at_least(least, file.words_at_once(most, least)?)
    }

    /// The start of a ring's file: its read pointer, two write pointers and then its words.
    pub(crate) fn ring_file(&self, name: &str, most: usize) -> Result<Vec<u32>> {
        let missing = || Error::NoSuchRing { wanted: name.into(), advice: "The driver has removed it".into() };
        let file = self.open_file(&format!("amdgpu_ring_{name}"), false)?.ok_or_else(missing)?;
        file.at_least(3, file.words(0, most)?)
    }

    /// The text of `amdgpu_fence_info`, if the kernel has it.
    pub(crate) fn fence_info(&self) -> Result<Option<String>> {
        const MOST_BYTES: usize = 1 << 16;
        let Some(file) = self.open_file("amdgpu_fence_info", false)? else { return Ok(None) };
        let mut text = vec![0; MOST_BYTES];
        let count = file.read_up_to(0, &mut text).map_err(|cause| file.error(cause))?;
        Ok(Some(String::from_utf8_lossy(&text[..count]).into()))
    }

    /// Takes or drops one of the driver's counted holds on the graphics block's power, and leaves it so.
    pub fn allow_gfxoff(&self, allow: bool) -> Result<()> {
        let Some(file) = self.open_file("amdgpu_gfxoff", true)? else { return Ok(()) };
        file.file.write_word(allow.into()).map_err(|cause| file.error(cause))
    }

    /// Whether the graphics block is powered, in a word or two.
    pub fn power_state(&self) -> Result<&'static str> {
        let Some(file) = self.open_file("amdgpu_gfxoff_status", false)? else { return Ok("unknown") };
        let state = file.at_least(1, file.words(0, 1)?)?[0];
        Ok(["asleep", "waking", "awake", "going to sleep"].get(state as usize).unwrap_or(&"unknown"))
    }

    /// How far the writes to `amdgpu_gfxoff` have got. The kernel keeps this, so a kill cannot put it out of step.
    pub(crate) fn gfxoff_position(&self) -> Option<u64> {
        self.gfxoff.as_ref()?.file.position().ok()
    }
}

fn pack(fields: [(u32, u32); 5]) -> u64 {
    fields.iter().map(|&(value, shift)| u64::from(value) << shift).sum()
}

/// On chips with several XCCs, compute rings are named `comp_XCC.ME.PIPE.QUEUE`.
fn xcc_of_ring(name: &str) -> Option<u32> {
    let numbers = name.strip_prefix("comp_")?;
    numbers.split('.').next().filter(|_| numbers.split('.').count() == 4)?.parse::<u8>().ok().map(u32::from)
}
