//! What umr recorded on real cards: its test vectors, and its listings of waves.

use wavetrap_model::{
    Address, CodeBytes, Family, Register, Registers, Shader, Snapshot, Source, VectorRegisters, Wave,
};

use crate::{Chip, Gpu, Ring};

fn hex(text: &str) -> u64 {
    let digits = text.trim().trim_start_matches("0x");
    u64::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("`{text}` is not hex"))
}

fn words(list: &str) -> Vec<u32> {
    list.split([',', ' ']).filter(|word| !word.is_empty()).map(|word| hex(word) as u32).collect()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl Gpu {
    /// Loads the registers, memory and graphics ring of a test vector, whose lines read `KIND@ADDRESS = { DATA }`.
    pub fn from_test_vector(chip: Chip, text: &str) -> Gpu {
        let mut gpu = Gpu::new(chip);
        for line in text.lines() {
            let line = line.split(';').next().unwrap();
            let (Some((key, _)), Some(data)) = (line.split_once('='), between(line, "{", "}")) else { continue };
            let (kind, address) = key.split_once('@').map_or((key, 0), |(kind, address)| (kind, hex(address)));
            let digits = data.trim();
            let bytes = || (0..digits.len() / 2).map(|at| hex(&digits[at * 2..][..2]) as u8).collect::<Vec<u8>>();
            match kind.trim() {
                "MMIO" => drop(gpu.registers.insert(address, words(data)[0])),
                "VRAM" => gpu.memory.vram.write(address, &bytes()),
                "SYSRAM" => gpu.memory.system.write(address, &bytes()),
                "RINGDATA" => {
                    let file = words(data);
                    let (_, ring) = gpu.rings.iter_mut().find(|(name, _)| name.starts_with("gfx")).unwrap();
                    *ring = Ring { read_pointer: file[0], write_pointer: file[1], words: file[3..].to_vec(), ..*ring };
                }
                _ => {}
            }
        }
        gpu
    }
}

/// Reads a clean listing in umr's block layout. It is kept apart from the product's reader, which it helps to check.
pub fn umr_listing(family: Family, text: &str) -> Snapshot {
    let mut snapshot = Snapshot { source: Source::Dump, family: Some(family), ..Snapshot::default() };
    for block in text.split("Main Registers:").skip(1) {
        let mut registers = Registers::new(family);
        for (name, value) in block.split("ixSQ_WAVE_").filter_map(|cell| cell.split_once(": ")) {
            Register::from_name(name).inspect(|&register| registers.set(register, hex(&value[..8]) as u32));
        }
        let mut wave = Wave::from_registers(registers);
        let lanes = wave.wave_size.unwrap_or(64);
        for line in block.lines().map(|line| line.trim_start_matches([' ', '*'])) {
            let list = || words(between(line, "{", "}").unwrap());
            let code_place = |start, end| between(line, start, end).and_then(|place| place.split_once('@'));
            if line.starts_with(">SGPRS") {
                wave.gprs_mut().sgprs.extend(list());
            } else if line.starts_with(">TTMP") {
                wave.gprs_mut().ttmps.extend(list().into_iter().map(Some));
            } else if line.starts_with('[') && line.contains("] = {") {
                let mut words = std::mem::take(&mut wave.gprs_mut().vgprs.words);
                words.extend(&list()[..lanes.into()]);
                wave.gprs_mut().vgprs = VectorRegisters::new(lanes, words);
            } else if let Some((_, address)) = code_place("found shader at: ", " of") {
                let size = between(line, " of ", " bytes").unwrap().parse().unwrap();
                let shader = Shader { vmid: wave.vmid, address: Address(hex(address)), size, ..Shader::default() };
                if !snapshot.shaders.contains(&shader) {
                    snapshot.shaders.push(shader);
                }
            } else if let Some((_, sum)) = code_place("pgm[", "]") {
                let address = Address(sum.split('+').map(hex).sum());
                let bytes = (hex(&line.split_once("= ").unwrap().1[..10]) as u32).to_le_bytes().into();
                snapshot.code.push(CodeBytes { part: 0, vmid: wave.vmid, address, bytes });
            }
        }
        snapshot.waves.push(wave);
    }
    snapshot
}
