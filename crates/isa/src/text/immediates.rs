//! Modifiers and immediates: numbers, words from the tables, and the bit fields that have a notation of their own.

use super::Text;
use crate::form::{Style, Value};
use crate::{Encoded, Target};

impl Encoded {
    #[inline]
    pub(super) fn write_value(&self, out: &mut Vec<u8>, value: &Value) {
        let number = value.field.get(&self.bits);
        match value.style {
            Style::Words(words) => out.text(words[number as usize]),
            Style::Number { omit_zero: true, .. } if number == 0 => {}
            _ => self.write_number(out, value, number),
        }
    }

    fn write_number(&self, out: &mut Vec<u8>, value: &Value, mut number: u32) {
        match value.style {
            Style::Words(_) => {}
            Style::Number { prefix, signed, hex, .. } => {
                out.text(prefix);
                if signed && let negative @ ..0 = value.field.get_signed(&self.bits) {
                    out.push(b'-');
                    number = negative.unsigned_abs();
                }
                if hex { out.hex(number.into()) } else { out.decimal(number) }
            }
            Style::SmallOrHex => small_or_hex(out, number),
            Style::WaitCounts => wait_counts(out, number, self.target),
            Style::Dependencies => dependencies(out, number, self.target),
            Style::Delay => delay(out, number),
            Style::Message => self.write_message(out, number),
            Style::HardwareRegister => self.write_hardware_register(out, number),
            Style::Version => version(out, number),
            Style::IndexMode => index_mode(out, number),
            Style::LaneSelectors => list(out, " dpp8:[", (0..8).map(|lane| number >> (3 * lane) & 7), ",", "]"),
            Style::Swizzle => swizzle(out, number, self.target),
        }
    }

    fn write_message(&self, out: &mut Vec<u8>, number: u32) {
        // gfx11 widened the message over the bits of the operation and the stream.
        let (used, parts) = match self.target.has_renumbered_sopp() {
            true => (0xff, [number, 0, 0]),
            false => (0x37f, [number & 15, number >> 4 & 7, number >> 8]),
        };
        match self.table.messages.get(&(number & used)) {
            Some(text) => out.text(text),
            None if number & !used == 0 => list(out, "sendmsg(", parts, ", ", ")"),
            None => out.decimal(number),
        }
    }

    fn write_hardware_register(&self, out: &mut Vec<u8>, number: u32) {
        let register = number & 63;
        let first_bit = number >> 6 & 31;
        let bits = (number >> 11) + 1;
        out.text("hwreg(");
        match self.table.hardware_registers.get(&register) {
            Some(name) => out.text(name),
            None => out.decimal(register),
        }
        if (first_bit, bits) != (0, 32) {
            list(out, ", ", [first_bit, bits], ", ", "");
        }
        out.push(b')');
    }
}

fn list(out: &mut Vec<u8>, start: &str, numbers: impl IntoIterator<Item = u32>, separator: &str, end: &str) {
    let mut before = start;
    for number in numbers {
        out.text(std::mem::replace(&mut before, separator));
        out.decimal(number);
    }
    out.text(end);
}

fn small_or_hex(out: &mut Vec<u8>, number: u32) {
    if number <= 64 { out.decimal(number) } else { out.hex(number.into()) }
}

/// Takes each counter's name, value and limit. Those at their limit are left out, unless all are.
fn counters(out: &mut Vec<u8>, counters: &[(&str, u32, u32)]) {
    let waits = |&(_, value, limit): &(&str, u32, u32)| value & limit != limit;
    let waits_for_none = !counters.iter().any(waits);
    let mut before = "";
    for &(name, value, limit) in counters.iter().filter(|counter| waits_for_none || waits(counter)) {
        out.text(std::mem::replace(&mut before, " "));
        out.text(name);
        list(out, "(", [value & limit], "", ")");
    }
}

fn wait_counts(out: &mut Vec<u8>, number: u32, target: Target) {
    let [vm, export, lgkm] = match target.has_renumbered_sopp() {
        true => [number >> 10, number, number >> 4],
        false => [number & 15 | number >> 14 << 4, number >> 4, number >> 8],
    };
    let vm_limit = target.load_counter_limit().into();
    let lgkm_limit = target.lds_counter_limit().into();
    counters(out, &[("vmcnt", vm, vm_limit), ("expcnt", export, 7), ("lgkmcnt", lgkm, lgkm_limit)]);
}

fn dependencies(out: &mut Vec<u8>, number: u32, target: Target) {
    let all = [
        ("depctr_hold_cnt", number >> 7, 1),
        ("depctr_sa_sdst", number, 1),
        ("depctr_va_vdst", number >> 12, 15),
        ("depctr_va_sdst", number >> 9, 7),
        ("depctr_va_ssrc", number >> 8, 1),
        ("depctr_va_vcc", number >> 1, 1),
        ("depctr_vm_vsrc", number >> 2, 7),
    ];
    let (fields, unused) = if target.has_hold_counter() { (&all[..], 0x60) } else { (&all[1..], 0xe0) };
    if number & unused == 0 { counters(out, fields) } else { out.hex(number.into()) }
}

fn delay(out: &mut Vec<u8>, number: u32) {
    const CAUSES: [&str; 11] = [
        "VALU_DEP_1",
        "VALU_DEP_2",
        "VALU_DEP_3",
        "VALU_DEP_4",
        "TRANS32_DEP_1",
        "TRANS32_DEP_2",
        "TRANS32_DEP_3",
        "FMA_ACCUM_CYCLE_1",
        "SALU_CYCLE_1",
        "SALU_CYCLE_2",
        "SALU_CYCLE_3",
    ];
    const SKIPS: [&str; 5] = ["NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];
    let mut before = "";
    for (start, value, names, invalid) in [
        ("instid0(", number & 15, &CAUSES[..], "/* invalid instid value */"),
        ("instskip(", number >> 4 & 7, &SKIPS[..], "/* invalid instskip value */"),
        ("instid1(", number >> 7 & 15, &CAUSES[..], "/* invalid instid value */"),
    ] {
        if value != 0 {
            out.text(std::mem::replace(&mut before, " | "));
            out.text(start);
            out.text(names.get(value as usize - 1).unwrap_or(&invalid));
            out.push(b')');
        }
    }
    if before.is_empty() {
        out.push(b'0');
    }
}

fn version(out: &mut Vec<u8>, number: u32) {
    if number & 0x1f00 != 0 {
        return out.hex(number.into());
    }
    let flags = number >> 13;
    (1..flags.count_ones()).for_each(|_| out.push(b'('));
    match number & 0xff {
        0 => out.text("UC_VERSION_GFX7"),
        4 => out.text("UC_VERSION_GFX10"),
        6 => out.text("UC_VERSION_GFX11"),
        9 => out.text("UC_VERSION_GFX12"),
        other => out.decimal(other),
    }
    let mut before = "|";
    for name in set_names(flags, &["UC_VERSION_W64_BIT", "UC_VERSION_W32_BIT", "UC_VERSION_MDP_BIT"]) {
        out.text(std::mem::replace(&mut before, ")|"));
        out.text(name);
    }
}

fn set_names(flags: u32, names: &'static [&'static str]) -> impl Iterator<Item = &'static str> {
    names.iter().enumerate().filter(move |(bit, _)| flags >> bit & 1 != 0).map(|(_, name)| *name)
}

fn index_mode(out: &mut Vec<u8>, number: u32) {
    if number > 15 {
        return out.hex(number.into());
    }
    out.text("gpr_idx(");
    let mut before = "";
    for name in set_names(number, &["SRC0", "SRC1", "SRC2", "DST"]) {
        out.text(std::mem::replace(&mut before, ","));
        out.text(name);
    }
    out.push(b')');
}

fn swizzle(out: &mut Vec<u8>, number: u32, target: Target) {
    let mut named = |name: &str, numbers: &[u32]| {
        out.text(" offset:swizzle(");
        list(out, name, numbers.iter().copied(), ",", ")");
    };
    let [and, or, xor] = [0, 5, 10].map(|shift| number >> shift & 31);
    let group = 32 - and;
    match number {
        0 => {}
        0xe000.. if target.has_swizzle_rotations() => named("FFT,", &[and]),
        0xc000.. if target.has_swizzle_rotations() => named("ROTATE,", &[xor & 1, or]),
        0x8000..0x8100 => named("QUAD_PERM,", &[0, 2, 4, 6].map(|shift| number >> shift & 3)),
        0x8100.. => list(out, " offset:", [number], "", ""),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => named("SWAP,", &[xor]),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => named("REVERSE,", &[xor + 1]),
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => named("BROADCAST,", &[group, or]),
        _ => {
            out.text(" offset:swizzle(BITMASK_PERM,\"");
            // What becomes of each bit of a lane's number: cleared, preserved, inverted or set.
            let [from_zero, from_one] = [or ^ xor, (and | or) ^ xor];
            out.extend((0..5).rev().map(|bit| b"0pi1"[(2 * (from_zero >> bit & 1) + (from_one >> bit & 1)) as usize]));
            out.text("\")");
        }
    }
}
