//! The kernel's side: the files of `amdgpu_debugfs.c`, `amdgpu_ring.c` and `amdgpu_ttm.c`, and a little of sysfs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use libc::{EINVAL, ENOENT};
use parking_lot::{Mutex, MutexGuard};
use wavetrap_model::Family;

use crate::Gpu;
use crate::gpu::{Bank, bytes_of};

/// The card's folder, below the root of the simulated `/sys`.
pub const CARD: &str = "kernel/debug/dri/1";
const DEVICE_FILES: [&str; 11] =
    ["fence_info", "gca_config", "regs", "regs2", "wave", "gpr", "gprwave", "gfxoff", "gfxoff_status", "vram", "iomem"];

pub type Errno = i32;
type Hook = Box<dyn FnMut(&mut Gpu, &str) -> Result<(), Errno> + Send>;

#[derive(Default)]
pub struct Faults {
    /// Files that this kernel lacks, by their last name. `ip_discovery` stands for that whole folder.
    pub missing: Vec<&'static str>,
    /// The answer to opening any of the driver's files.
    pub open_error: Option<Errno>,
    /// Every other read gives only half of what is due.
    pub short_reads: bool,
    /// Wave records end before their last register, as on older kernels.
    pub short_records: bool,
    /// The graphics block does not wake when told to.
    pub stays_asleep: bool,
    /// Runs before each read, write or ioctl of a driver's file, with that file's name. An error fails the call.
    pub before_call: Option<Hook>,
}

pub struct State {
    pub gpu: Gpu,
    pub faults: Faults,
    pub pci_address: &'static str,
    /// The driver's count of holds that keep the graphics block powered.
    pub gfxoff_holds: u32,
    /// Reads, writes and ioctls of the driver's files so far.
    pub calls: usize,
    /// Whatever would have raised a kernel warning or endangered a real card.
    pub misuses: Vec<String>,
    reads: usize,
    open_files: Vec<OpenFile>,
}

#[derive(Clone)]
struct OpenFile {
    name: String,
    /// Of a file that is only text.
    text: Option<String>,
    /// What the last ioctl set.
    selection: [u32; 11],
}

#[derive(Clone)]
pub struct Driver(Arc<Mutex<State>>);

impl Driver {
    pub fn new(gpu: Gpu) -> Driver {
        let (faults, misuses, open_files) = Default::default();
        let pci_address = "0000:03:00.0";
        Driver(Arc::new(Mutex::new(State {
            gpu,
            faults,
            pci_address,
            gfxoff_holds: 0,
            calls: 0,
            misuses,
            reads: 0,
            open_files,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Writes the tree as plain files. That is enough to find the card; the driver's own files are empty.
    pub fn write_tree(&self, root: &Path) {
        for (path, text) in self.state().tree() {
            fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text.unwrap_or_default()).unwrap();
        }
    }

    /// Panics unless the card is as a scan must leave it.
    #[track_caller]
    pub fn assert_restored(&self, context: &str) {
        let state = self.state();
        let left = (state.gpu.halted_count(), state.gfxoff_holds, &state.misuses[..]);
        assert_eq!(left, (0, 0, &[][..]), "halted waves, GFXOFF holds and misuses {context}");
    }
}

impl State {
    /// Every file's path, with its text unless the driver serves it.
    pub(crate) fn tree(&self) -> BTreeMap<String, Option<String>> {
        let chip = &self.gpu.chip;
        let address = self.pci_address;
        let name = format!("amdgpu dev={address} unique={address}\n");
        let mut texts = vec![
            ("kernel/debug/dri/0/name".into(), "i915 dev=0000:00:02.0 unique=0000:00:02.0\n".into()),
            ("kernel/debug/dri/129/name".into(), name.clone()),
            (format!("{CARD}/name"), name),
        ];
        for device in [format!("bus/pci/devices/{address}"), "class/drm/card1/device".into()] {
            texts.push((format!("{device}/device"), format!("{:#06x}\n", chip.pci_device)));
            for xcc in (0..chip.shape.xccs.into()).filter(|_| chip.family >= Family::Gfx9) {
                let [major, minor, revision] = chip.version;
                let numbers = [("major", major), ("minor", minor), ("revision", revision), ("num_instance", xcc)];
                let bases = chip.register_bases(xcc).iter().map(|base| format!("{base:#010x}\n")).collect();
                let files = numbers.map(|(name, number)| (name, format!("{number}\n")));
                for (name, text) in files.into_iter().chain([("base_addr", bases), ("harvest", "0x0\n".into())]) {
                    texts.push((format!("{device}/ip_discovery/die/0/GC/{xcc}/{name}"), text));
                }
            }
        }
        let rings = self.gpu.rings.keys().map(|ring| format!("ring_{ring}"));
        let served = DEVICE_FILES.map(String::from).into_iter().chain(rings);
        (texts.into_iter().map(|(path, text)| (path, Some(text))))
            .chain(served.map(|name| (format!("{CARD}/amdgpu_{name}"), None)))
            .filter(|(path, _)| !path.split('/').any(|part| self.faults.missing.contains(&part)))
            .collect()
    }

    /// Takes a path below the root, and returns a handle.
    pub fn open(&mut self, path: &str) -> Result<usize, Errno> {
        let text = self.tree().remove(path).ok_or(ENOENT)?;
        if let (None, Some(error)) = (&text, self.faults.open_error) {
            return Err(error);
        }
        self.open_files.push(OpenFile { name: path.rsplit('/').next().unwrap().into(), text, selection: [0; 11] });
        Ok(self.open_files.len() - 1)
    }

    fn begin(&mut self, handle: usize) -> Result<OpenFile, Errno> {
        let file = self.open_files[handle].clone();
        if file.text.is_none() {
            self.calls += 1;
            self.faults.before_call.as_mut().map_or(Ok(()), |hook| hook(&mut self.gpu, &file.name))?;
        }
        Ok(file)
    }

    pub fn ioctl(&mut self, handle: usize, request: u32, words: &[u32]) -> Result<(), Errno> {
        match (self.begin(handle)?.name.as_str(), request) {
            ("amdgpu_regs2", 0xc028_2000 | 0xc02c_2001) | ("amdgpu_gprwave", 0xc024_2000) => {}
            _ => return Err(EINVAL),
        }
        let selection = &mut self.open_files[handle].selection;
        *selection = [0; 11];
        selection[..words.len()].copy_from_slice(words);
        Ok(())
    }

    pub fn write(&mut self, handle: usize, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        let file = self.begin(handle)?;
        let value = u32::from_le_bytes(bytes.try_into().map_err(|_| EINVAL)?);
        match file.name.as_str() {
            "amdgpu_gfxoff" if value == 0 => self.gfxoff_holds += 1,
            "amdgpu_gfxoff" if self.gfxoff_holds == 0 => self.misuses.push("released GFXOFF without a hold".into()),
            "amdgpu_gfxoff" => self.gfxoff_holds -= 1,
            "amdgpu_regs" | "amdgpu_regs2" => {
                let (bank, address) = self.register_place(&file, offset)?;
                if self.is_powered() {
                    self.misuses.extend(self.gpu.write_register(bank, address, value).err());
                }
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    pub fn read(&mut self, handle: usize, offset: u64, size: usize) -> Result<Vec<u8>, Errno> {
        let file = self.begin(handle)?;
        let part = |bytes: &[u8], start: u64| bytes.iter().skip(start as usize).take(size).copied().collect::<Vec<_>>();
        if let Some(text) = &file.text {
            return Ok(part(text.as_bytes(), offset));
        }
        if file.name == "amdgpu_fence_info" {
            return Ok(part(self.gpu.fence_info().as_bytes(), offset));
        }
        if (offset | size as u64) & 3 != 0 {
            return Err(EINVAL);
        }
        let bits = |low: u32, count: u32| (offset >> low & ((1 << count) - 1)) as u32;
        let mut bytes = match file.name.trim_start_matches("amdgpu_") {
            "gca_config" => part(&bytes_of(&self.gpu.chip.config()), offset),
            "gfxoff" => bytes_of(&[(self.gfxoff_holds == 0).into()]),
            "gfxoff_status" => bytes_of(&[if self.gfxoff_holds > 0 { 2 } else { 0 }]),
            "vram" => self.gpu.memory.vram.read(offset, size),
            "iomem" => self.gpu.memory.system.read(offset, size),
            "regs" | "regs2" => {
                let (bank, address) = self.register_place(&file, offset)?;
                bytes_of(&[if self.is_powered() { self.gpu.read_register(bank, address) } else { u32::MAX }])
            }
            "wave" => {
                let bank = Bank { xcc: 0, se: bits(7, 8), sh: bits(15, 8), instance: bits(23, 8) };
                part(&self.record(bank, bits(37, 8), bits(31, 6)), bits(0, 7).into())
            }
            "gpr" | "gprwave" if size > 4096 => return Err(EINVAL),
            "gpr" => {
                let bank = Bank { xcc: 0, se: bits(12, 8), sh: bits(20, 8), instance: bits(28, 8) };
                let lane = (bits(60, 2) == 0).then(|| bits(52, 8));
                self.gprs(bank, [bits(44, 8), bits(36, 8)], lane, bits(0, 12) as usize / 4, size / 4)
            }
            "gprwave" => {
                let [wants_gprs, se, sh, instance, wave, simd, xcc, lane, vector, ..] = file.selection;
                let bank = Bank { xcc, se, sh, instance };
                // The kernel uses the offset twice: as the first register's number, and as a place in the result.
                let all = match wants_gprs {
                    0 => self.record(bank, simd, wave),
                    _ => self.gprs(bank, [simd, wave], (vector != 0).then_some(lane), offset as usize, size / 4),
                };
                part(&all, offset)
            }
            name => {
                let ring = self.gpu.rings.get(name.trim_start_matches("ring_")).ok_or(ENOENT)?;
                let words = [ring.read_pointer, ring.write_pointer, ring.write_pointer]
                    .into_iter()
                    .chain(ring.words.iter().copied());
                bytes_of(&words.skip(offset as usize / 4).take(size / 4).collect::<Vec<_>>())
            }
        };
        self.reads += 1;
        if self.faults.short_reads && self.reads % 2 == 1 {
            bytes.truncate(bytes.len().div_ceil(8) * 4);
        }
        Ok(bytes)
    }

    fn is_powered(&mut self) -> bool {
        let has_gfxoff = !self.faults.missing.contains(&"amdgpu_gfxoff");
        if has_gfxoff && self.gfxoff_holds == 0 {
            self.misuses.push("touched the graphics block without a hold on GFXOFF".into());
            return false;
        }
        !self.faults.stays_asleep
    }

    fn register_place(&mut self, file: &OpenFile, offset: u64) -> Result<(Option<Bank>, u64), Errno> {
        let (bank, address) = if file.name == "amdgpu_regs2" {
            let [_, banked, _, se, sh, instance, .., xcc] = file.selection;
            ((banked != 0).then_some(Bank { xcc, se, sh, instance }), offset)
        } else {
            let field = |low: u32| Some(offset >> low & 0x3ff).filter(|&n| n != 0x3ff).map_or(u32::MAX, |n| n as u32);
            let bank = Bank { xcc: 0, se: field(24), sh: field(34), instance: field(44) };
            ((offset >> 62 & 1 == 1).then_some(bank), offset & 0x3f_ffff)
        };
        let shape = self.gpu.chip.shape;
        let fits = |number: u32, count: u8| number == u32::MAX || number < count.into();
        if bank.is_some_and(|bank| !fits(bank.se, shape.ses) || !fits(bank.sh, shape.shs)) {
            return Err(EINVAL);
        }
        Ok((bank, address))
    }

    /// Whether the wave's registers can be read at all.
    fn reaches(&mut self, bank: Bank, simd: u32) -> bool {
        if bank.xcc >= self.gpu.chip.shape.xccs.into() || (self.gpu.chip.family.is_rdna() && simd != 0) {
            self.misuses.push(format!("read SIMD {simd} of {bank:?}"));
        }
        self.is_powered()
    }

    fn record(&mut self, bank: Bank, simd: u32, wave: u32) -> Vec<u8> {
        let mut words = self.gpu.record(bank, simd, wave);
        if !self.reaches(bank, simd) {
            words[1..].fill(u32::MAX);
        }
        bytes_of(&words[..words.len() - usize::from(self.faults.short_records)])
    }

    fn gprs(&mut self, bank: Bank, [simd, wave]: [u32; 2], lane: Option<u32>, first: usize, count: usize) -> Vec<u8> {
        let reaches = self.reaches(bank, simd);
        let value = |number| if reaches { self.gpu.gpr(bank, simd, wave, lane, number) } else { u32::MAX };
        bytes_of(&(first..first + count).map(value).collect::<Vec<_>>())
    }
}
