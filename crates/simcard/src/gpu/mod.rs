//! The hardware: waves in their slots, the registers that steer them, and rings. No instruction ever runs.

mod memory;

use std::collections::{BTreeMap, HashMap};

use wavetrap_model::{Family, Register, Registers, Slot, Snapshot, Source, Wave};

use self::memory::Memory;
use crate::Chip;

const ABSENT: u32 = 0xbebe_beef;
const RING_WORDS: usize = 2048;

#[derive(Clone, Debug)]
pub struct SimWave {
    pub wave: Wave,
    pub halted: bool,
    /// How many more commands to halt it will miss.
    pub ignores_halts: u32,
}

#[derive(Clone, Debug)]
pub struct Ring {
    pub read_pointer: u32,
    pub write_pointer: u32,
    pub words: Vec<u32>,
    /// How many jobs have ended, and how many were submitted.
    pub signalled: u32,
    pub emitted: u32,
}

/// The unit that an access is steered to, by the kernel's numbers. `u32::MAX` is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bank {
    pub xcc: u32,
    pub se: u32,
    pub sh: u32,
    pub instance: u32,
}

pub struct Gpu {
    pub chip: Chip,
    /// Every key has its XCC.
    pub waves: BTreeMap<Slot, SimWave>,
    pub rings: BTreeMap<String, Ring>,
    /// Plain registers, by their byte address. The rest read as zero.
    pub registers: HashMap<u64, u32>,
    /// Units that are fused off, as shader engine, array and unit.
    pub harvested: Vec<[u8; 3]>,
    /// How often all waves were told to halt, and to resume.
    pub halts: u32,
    pub resumes: u32,
    pub(crate) memory: Memory,
}

impl Gpu {
    pub fn new(chip: Chip) -> Gpu {
        let idle =
            Ring { read_pointer: 0, write_pointer: 0, words: vec![0xffff_1000; RING_WORDS], signalled: 0, emitted: 0 };
        Gpu {
            rings: chip.ring_names().into_iter().map(|name| (name, idle.clone())).collect(),
            chip,
            waves: BTreeMap::new(),
            registers: HashMap::new(),
            harvested: Vec::new(),
            halts: 0,
            resumes: 0,
            memory: Memory::default(),
        }
    }

    /// A card that gives this snapshot when it is halted and scanned. Its waves start out running.
    pub fn from_snapshot(snapshot: &Snapshot) -> Gpu {
        let family = snapshot.family().expect("the snapshot names its family");
        let mut gpu = Gpu::new(Chip::of_target(family, snapshot.target.as_deref()));
        let was_halted = snapshot.source != Source::Emulator && snapshot.waves.iter().any(|w| w.halted == Some(true));
        for wave in &snapshot.waves {
            let resists = was_halted && wave.halted != Some(true);
            gpu.add(wave.clone()).ignores_halts = if resists { u32::MAX } else { 0 };
        }
        let vmid = snapshot.waves.iter().find_map(|wave| wave.registers.vmid()).unwrap_or(0);
        for object in &snapshot.code_objects {
            for (address, bytes) in memory::segments(&object.bytes) {
                gpu.map(vmid, object.load_base.0.wrapping_add(address), bytes);
            }
        }
        for code in &snapshot.code {
            gpu.map(code.vmid.unwrap_or(vmid), code.address.0, &code.bytes);
        }
        for (index, shader) in snapshot.shaders.iter().enumerate() {
            let set_compute_pgm = [0xc002_7600, 0x20c, (shader.address.0 >> 8) as u32, (shader.address.0 >> 40) as u32];
            gpu.submit(shader.vmid.unwrap_or(vmid), 0x80_0000 + index as u64 * 256, &set_compute_pgm);
        }
        gpu
    }

    /// Puts a wave in the slot that it names, and grows the chip if that is beyond it.
    pub fn add(&mut self, wave: Wave) -> &mut SimWave {
        let slot = wave.slot.or(wave.registers.slot()).expect("the wave has a slot");
        let xcc = slot.xcc.unwrap_or(0);
        let shape = &mut self.chip.shape;
        for (size, index) in
            [(&mut shape.xccs, xcc), (&mut shape.ses, slot.se), (&mut shape.shs, slot.sh), (&mut shape.cus, slot.cu)]
        {
            *size = (*size).max(index + 1);
        }
        let entry = self.waves.entry(Slot { xcc: Some(xcc), ..slot });
        entry.insert_entry(SimWave { wave, halted: false, ignores_halts: 0 }).into_mut()
    }

    /// Maps an indirect buffer, and leaves a call of it pending on the first graphics or else compute ring.
    pub fn submit(&mut self, vmid: u8, address: u64, packets: &[u32]) {
        self.map(vmid, address, &bytes_of(packets));
        let name = ["gfx", "comp"].iter().find_map(|kind| self.rings.keys().find(|name| name.starts_with(kind)));
        let ring = self.rings.get_mut(&name.unwrap().clone()).unwrap();
        ring.emitted += 1;
        for word in [0xc002_3f00, address as u32, (address >> 32) as u32, u32::from(vmid) << 24 | packets.len() as u32]
        {
            ring.words[ring.write_pointer as usize] = word;
            ring.write_pointer = (ring.write_pointer + 1) % ring.words.len() as u32;
        }
    }

    /// As `amdgpu_debugfs_fence_info_show` prints it.
    pub(crate) fn fence_info(&self) -> String {
        let entry = |(index, (name, ring)): (usize, (&String, &Ring))| {
            let Ring { signalled, emitted, .. } = ring;
            format!(
                "--- ring {index} ({name}) ---\nLast signaled fence          {signalled:#010x}\n\
                 Last emitted                 {emitted:#010x}\nLast signaled trailing fence 0x00000000\n\
                 Last emitted                 0x00000000\n"
            )
        };
        self.rings.iter().enumerate().map(entry).collect()
    }

    pub fn halted_count(&self) -> usize {
        self.waves.values().filter(|wave| wave.halted).count()
    }

    /// `None` if the bank is no unit of this chip.
    fn slot(&self, bank: Bank, simd: u32, wave: u32) -> Option<Slot> {
        let (cu, simd) =
            if self.chip.family.is_rdna() { (bank.instance / 4, bank.instance % 4) } else { (bank.instance, simd) };
        let [xcc, se, sh, cu, simd, wave] = [bank.xcc, bank.se, bank.sh, cu, simd, wave].map(|n| n.min(255) as u8);
        let shape = self.chip.shape;
        let exists = se < shape.ses && sh < shape.shs && cu < shape.cus && !self.harvested.contains(&[se, sh, cu]);
        exists.then_some(Slot { xcc: Some(xcc), se, sh, cu, simd, wave })
    }

    pub(crate) fn record(&self, bank: Bank, simd: u32, wave: u32) -> Vec<u32> {
        let family = self.chip.family;
        let (registers, filler) = match self.slot(bank, simd, wave).map(|slot| self.waves.get(&slot)) {
            Some(Some(resident)) => (resident.registers(), 0),
            Some(None) => (Registers::new(family), 0),
            None => (Registers::new(family), ABSENT),
        };
        let kind = [0, 0, 0, 1, 2, 3, 4][self.chip.version[0] as usize - 6];
        [kind].into_iter().chain(family.record().iter().map(|&name| registers.get(name).unwrap_or(filler))).collect()
    }

    /// An SGPR or, with a lane, a VGPR.
    pub(crate) fn gpr(&self, bank: Bank, simd: u32, wave: u32, lane: Option<u32>, number: usize) -> u32 {
        let Some(SimWave { wave, .. }) = self.slot(bank, simd, wave).and_then(|slot| self.waves.get(&slot)) else {
            return ABSENT;
        };
        let Some(gprs) = &wave.gprs else { return 0 };
        let first_ttmp = if self.chip.family < Family::Gfx9 { 112 } else { 108 };
        let value = match (lane, wave.registers.first_agpr(), wave.vcc) {
            (Some(_), ..) if self.chip.family < Family::Gfx9 => None,
            (Some(lane), Some(first), _) if number >= first as usize => {
                gprs.agprs.lane(number - first as usize, lane as usize)
            }
            (Some(lane), ..) => gprs.vgprs.lane(number, lane as usize),
            (None, _, Some(vcc)) if number == 106 => Some(vcc.0 as u32),
            (None, _, Some(vcc)) if number == 107 && wave.wave_size != Some(32) => Some((vcc.0 >> 32) as u32),
            (None, ..) => wave.sgpr(number).or_else(|| *gprs.ttmps.get(number.checked_sub(first_ttmp)?)?),
        };
        value.unwrap_or(0)
    }

    /// The byte address of SQ_IND_INDEX. SQ_IND_DATA and SQ_CMD are 4 and 12 bytes further.
    fn sq_ind_index(&self, xcc: u32) -> u64 {
        self.chip.address(xcc, if self.chip.family.is_rdna() { 0x1118 } else { 0x378 })
    }

    pub(crate) fn read_register(&self, bank: Option<Bank>, address: u64) -> u32 {
        let plain = |address| self.registers.get(&address).copied().unwrap_or(0);
        let Some(bank) = bank.filter(|bank| address == self.sq_ind_index(bank.xcc) + 4) else { return plain(address) };
        let Some(first) = self.slot(bank, 0, 0) else { return ABSENT };
        let last = Slot { simd: if self.chip.family.is_rdna() { first.simd } else { 3 }, wave: 255, ..first };
        // Of the indirect registers, only SQ_DEBUG_STS_LOCAL's BUSY bit is simulated.
        (plain(address - 4) >> 16 == 8 && self.waves.range(first..=last).next().is_some()).into()
    }

    /// Refuses any write that a wave scan has no business making.
    pub(crate) fn write_register(&mut self, bank: Option<Bank>, address: u64, value: u32) -> Result<(), String> {
        let refusal = || format!("wrote {value:#x} to register {address:#x} of {bank:?}");
        let bank = bank.ok_or_else(refusal)?;
        if address == self.sq_ind_index(bank.xcc) {
            self.registers.insert(address, value);
            return Ok(());
        }
        if address != self.sq_ind_index(bank.xcc) + 12 || [bank.se, bank.sh, bank.instance] != [u32::MAX; 3] {
            return Err(refusal());
        }
        let halt = match (self.chip.family, value) {
            (Family::Gfx7, 0x11 | 0x12) => value == 0x11,
            (family, 0x111 | 0x11) if family > Family::Gfx7 => value == 0x111,
            _ => return Err(refusal()),
        };
        *if halt { &mut self.halts } else { &mut self.resumes } += 1;
        for (_, wave) in self.waves.iter_mut().filter(|(slot, _)| slot.xcc == Some(bank.xcc as u8)) {
            match wave.ignores_halts {
                1.. if halt => wave.ignores_halts -= 1,
                _ => wave.halted = halt,
            }
        }
        Ok(())
    }
}

impl SimWave {
    fn registers(&self) -> Registers {
        let mut registers = self.wave.registers.clone();
        if !self.wave.torn {
            let register = if registers.family == Family::Gfx12 { Register::StatePriv } else { Register::Status };
            registers.set_field(register, "HALT", self.halted.into());
        }
        registers
    }
}

pub(crate) fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
