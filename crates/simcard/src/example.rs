//! Made-up waves for any family, spread to the far corners of its chip, in which no two registers are alike.

use wavetrap_model::{
    Address, CodeBytes, Family, LaneMask, Register, Registers, Shader, Slot, Snapshot, Source, VectorRegisters, Wave,
    WaveFacts,
};

use crate::Chip;
use crate::gpu::bytes_of;

const VMID: u8 = 9;

/// `count` halted waves in a branch to itself. Their shader crosses a page.
pub fn example(family: Family, count: usize) -> Snapshot {
    let address = Address(if family < Family::Gfx9 { 0x12_3456_7f00 } else { 0x7f12_3456_7f00 });
    let [branch_to_itself, end] =
        if family < Family::Gfx11 { [0xbf82_ffff, 0xbf81_0000] } else { [0xbfa0_ffff, 0xbfb0_0000] };
    let code = [vec![0xbf80_0000; 70], vec![branch_to_itself, end], vec![0xbf9f_0000; 5]].concat();
    let mut waves: Vec<Wave> = (0..count).map(|index| wave(family, index, address.plus(280))).collect();
    waves.sort_by_key(|wave| wave.slot);
    let vmid = Some(VMID);
    let stage = Some("compute".into());
    Snapshot {
        source: Source::Live,
        family: Some(family),
        waves,
        code: vec![CodeBytes { part: 0, vmid, address, bytes: bytes_of(&code) }],
        shaders: vec![Shader { vmid, address, size: 288, stage, registers: Vec::new() }],
        ..Snapshot::default()
    }
}

fn slot(family: Family, index: usize) -> Slot {
    let shape = Chip::of(family).shape;
    let sizes = [shape.xccs, shape.ses, shape.shs, shape.cus, 4, family.nearest_target().waves_per_simd() as u8]
        .map(usize::from);
    let total: usize = sizes.iter().product();
    // A prime stride visits every slot once, starting with the very last.
    let mut number = total - 1 - index * 1009 % total;
    let [xcc, se, sh, cu, simd, wave] = sizes.map(|size| {
        let digit = number % size;
        number /= size;
        digit as u8
    });
    Slot { xcc: (shape.xccs > 1).then_some(xcc), se, sh, cu, simd, wave }
}

fn wave(family: Family, index: usize, pc: Address) -> Wave {
    let slot = slot(family, index);
    let vcc = LaneMask(index as u64 + 1);
    let wave_size = if family.is_rdna() && index.is_multiple_of(2) { 32 } else { 64 };
    let agprs = if matches!(family, Family::Gfx90a | Family::Gfx942) { 8 } else { 0 };
    let exec = LaneMask::first(wave_size.into());
    let halted = true;
    let facts =
        WaveFacts { slot, pc, wave_size, exec, vcc, halted, sgprs: 32, vgprs: 8, agprs, ..WaveFacts::default() };
    let mut registers = Registers::modelled(family, &facts);
    registers.set_field(if family.is_rdna() { Register::HwId2 } else { Register::HwId }, "VM_ID", VMID.into());
    registers.set_field(Register::Status, "TRAP_EN", 1);
    let mut wave = Wave { slot: Some(slot), vcc: Some(vcc), ..Wave::from_registers(registers) };

    let mut values = (index as u32) << 16..;
    let mut take = |count: u32| values.by_ref().take(count as usize).collect::<Vec<u32>>();
    let gprs = wave.gprs_mut();
    gprs.sgprs = if family.is_rdna() { [take(106), vec![vcc.0 as u32, 0]].concat() } else { take(32) };
    gprs.ttmps = take(if family < Family::Gfx9 { 12 } else { 16 }).into_iter().map(Some).collect();
    if family >= Family::Gfx9 {
        gprs.vgprs = VectorRegisters::new(wave_size, take(8 * u32::from(wave_size)));
    }
    if agprs > 0 {
        gprs.agprs = VectorRegisters::new(wave_size, take(agprs * 64));
    }
    wave
}
