//! Puts a register that a debugger names, such as `s12`, `ttmp4` or `exec`, in its place in a wave.

use wavetrap_model::{Address, LaneMask, Register, Wave};

use crate::scan::leading_decimal;

/// No bank has more. The limit keeps a wrong number from reserving memory.
pub const MOST_REGISTERS: u16 = 512;

/// The number of `s12` or `v3`.
pub fn numbered(name: &str, prefix: &str) -> Option<u16> {
    match leading_decimal(name.strip_prefix(prefix)?)? {
        (number, "") if number < MOST_REGISTERS => Some(number),
        _ => None,
    }
}

/// SGPRs have no way to be absent, so one that would leave a gap is dropped.
pub fn set_sgpr(wave: &mut Wave, number: usize, value: u32) {
    let sgprs = &mut wave.gprs_mut().sgprs;
    if number == sgprs.len() {
        sgprs.push(value);
    } else if let Some(known) = sgprs.get_mut(number) {
        *known = value;
    }
}

pub fn set_ttmp(wave: &mut Wave, number: usize, value: u32) {
    if number < 16 {
        let ttmps = &mut wave.gprs_mut().ttmps;
        ttmps.resize(ttmps.len().max(number + 1), None);
        ttmps[number] = Some(value);
    }
}

/// Says whether the name is that of a register that we keep.
pub fn set_scalar(wave: &mut Wave, name: &str, value: u64) -> bool {
    if let Some(number) = numbered(name, "s") {
        set_sgpr(wave, number.into(), value as u32);
    } else if let Some(number) = numbered(name, "ttmp") {
        set_ttmp(wave, number.into(), value as u32);
    } else {
        match name.to_ascii_uppercase().as_str() {
            "PC" => wave.pc = Some(Address(value)),
            "EXEC" | "EXEC_LO" => wave.exec = Some(LaneMask(value)),
            "VCC" | "VCC_LO" => wave.vcc = Some(LaneMask(value)),
            other => match Register::from_name(other) {
                Some(register) => wave.registers.set(register, value as u32),
                None => return false,
            },
        }
    }
    true
}

/// Takes `v3` or `a3`.
pub fn set_vector(wave: &mut Wave, name: &str, lanes: &[u32]) -> Option<()> {
    let (number, is_accumulator) = numbered(name, "v").map(|n| (n, false)).or(numbered(name, "a").map(|n| (n, true)))?;
    if !matches!(lanes.len(), 32 | 64) {
        return None;
    }
    let gprs = wave.gprs_mut();
    if is_accumulator { &mut gprs.agprs } else { &mut gprs.vgprs }.set(number, lanes).then_some(())
}
