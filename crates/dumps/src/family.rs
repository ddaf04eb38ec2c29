//! Which chip a dump is from. Few dumps say, yet every bit field depends on it.
//!
//! Readers give each wave a first guess from the names of its registers. Here that is refined from bits and
//! instructions that only later chips have, or replaced by what was stated, and only then are the registers decoded.

use wavetrap_model::Register::*;
use wavetrap_model::{Family, Registers, Snapshot, VectorRegisters, Wave};

pub fn settle(snapshot: &mut Snapshot, hint: Option<Family>) {
    let stated = snapshot.family();
    let signs = snapshot.waves.iter().filter(|wave| !wave.torn).filter_map(|wave| sign_in_registers(&wave.registers));
    let signs = signs.chain(snapshot.listing.iter().filter_map(|entry| sign_in_instruction(&entry.text))).chain(hint);
    let mut seen = [false; Family::ALL.len()];
    signs.for_each(|family| seen[family as usize] = true);
    let mut counts = [0usize; Family::ALL.len()];
    for wave in snapshot.waves.iter_mut().filter(|wave| !wave.registers.is_empty()) {
        let guess = wave.registers.family;
        let later: &[Family] = match guess {
            Family::Gfx9 | Family::Gfx90a => &[Family::Gfx942, Family::Gfx90a],
            Family::Gfx1030 if wave.registers.get(InstDw0).is_none() => &[Family::Gfx11],
            _ => &[],
        };
        // One paste can hold dumps of two machines.
        let fits = |family: &Family| layout(*family) == layout(guess) || wave.slot.is_none();
        let refined = later.iter().copied().find(|&family| seen[family as usize]);
        wave.registers.family = stated.filter(fits).or(refined).unwrap_or(guess);
        counts[wave.registers.family as usize] += 1;
        if wave.slot.is_some() || wave.registers.get(PcLo).is_some() {
            decode(wave);
        }
    }
    if stated.is_none() {
        let commonest = Family::ALL
            .into_iter()
            .filter(|&family| counts[family as usize] > 0)
            .max_by_key(|&family| counts[family as usize]);
        snapshot.family = commonest.or(Family::ALL.into_iter().rfind(|&family| seen[family as usize]));
        snapshot.family_inferred = snapshot.family.is_some();
    }
}

/// Families of one layout cannot be told apart by the names of their registers.
fn layout(family: Family) -> u8 {
    u8::from(family.is_rdna()) + u8::from(family == Family::Gfx12)
}

fn sign_in_registers(registers: &Registers) -> Option<Family> {
    // Bits that are reserved on gfx900.
    const WIDER_ALLOCATION: u32 = 0x00c0_c0c0;
    const FIFTH_ENGINE: u32 = 1 << 15;
    const SCRATCH_OR_IDLE: u32 = 0x9000_0000;
    let has = |register, bits| registers.get(register).is_some_and(|value| value & bits != 0);
    let is_gfx9 = matches!(registers.family, Family::Gfx9 | Family::Gfx90a);
    let sign = if is_gfx9 && has(Status, SCRATCH_OR_IDLE) {
        Family::Gfx942
    } else if is_gfx9 && (has(GprAlloc, WIDER_ALLOCATION) || has(HwId, FIFTH_ENGINE)) {
        Family::Gfx90a
    } else {
        return None;
    };
    (!registers.is_torn()).then_some(sign)
}

fn sign_in_instruction(text: &str) -> Option<Family> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    if starts(&["s_wait_", "s_barrier_"]) {
        Some(Family::Gfx12)
    } else if starts(&[
        "s_delay_alu",
        "v_dual_",
        "s_load_b",
        "global_load_b",
        "global_store_b32",
        "scratch_store_b32",
        "ds_load_",
    ]) {
        Some(Family::Gfx11)
    } else if starts(&["v_lshl_add_u64", "v_mov_b64"]) || text.contains(" sc0") || text.contains(" sc1") {
        Some(Family::Gfx942)
    } else {
        starts(&["v_mfma_", "v_accvgpr_", "v_pk_fma_f32"]).then_some(Family::Gfx90a)
    }
}

/// Fills in a wave that came as raw registers.
fn decode(wave: &mut Wave) {
    let decoded = Wave::from_registers(wave.registers.clone());
    wave.pc = decoded.pc;
    wave.exec = decoded.exec.or(wave.exec);
    wave.torn |= decoded.torn;
    if wave.torn {
        // A heading takes its SIMD and wave from the torn HW_ID.
        wave.slot = None;
        wave.gprs = None;
        return;
    }
    wave.vmid = decoded.vmid;
    wave.halted = decoded.halted;
    wave.wave_size = decoded.wave_size;
    wave.slot = wave.slot.or(decoded.slot);
    // In a record that was cut before the wave's size, the high half may or may not be part of EXEC.
    wave.exec = wave.exec.filter(|exec| wave.wave_size.is_some() || exec.0 >> 32 == 0);
    // From gfx10, umr's heading has its own index of the unit, and not the WGP's.
    if let (Some(slot), Some(own)) = (&mut wave.slot, decoded.slot.filter(|_| wave.registers.family.is_rdna())) {
        slot.cu = own.cu;
    }
    let Some(gprs) = &mut wave.gprs else { return };
    // umr prints 64 lanes whatever the wave has, and lists the TTMPs again as s108 to s123.
    gprs.sgprs.truncate(108);
    if wave.wave_size == Some(32) && gprs.vgprs.lanes == 64 {
        let words = gprs.vgprs.words.chunks(64).flat_map(|register| &register[..32]).copied().collect();
        gprs.vgprs = VectorRegisters { lanes: 32, words, ..std::mem::take(&mut gprs.vgprs) };
    }
}
