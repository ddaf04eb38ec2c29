//! Accesses that are made of plain ones and a step before or after: transposing loads, blocks of registers, LDS
//! operations with a second address, and the append counter.

use wavetrap_isa::op::{Action, MemoryOp, Space, Transfer, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Fault, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::numbers::formats::packed_bits;
use wavetrap_semantics::places::{Source, Translated};

use super::{copies, fast, formatted, general};
use crate::code::{AccessForm, Context, Next, Read, Registers, Uop};
use crate::cross_lane;
use crate::lowering::Lowering;

/// `sources` are those of a plain access, less the data.
pub(super) fn lower(lowering: &mut Lowering, mut form: AccessForm, mut sources: [Source; 4]) -> Translated {
    let instruction = &lowering.site.instruction;
    let op = form.op;
    let dwords = op.dwords() as u16;
    let m0 = Source::scalar(Sreg::M0.0);
    let data = if op.action == Action::Store { instruction.src[0] } else { instruction.dst };
    match op.transfer {
        Transfer::Plain => {}
        Transfer::Async => copies::lower_async(lowering, form, sources)?,
        Transfer::Tensor => copies::lower_tensor(lowering, form)?,
        Transfer::Formatted { .. } => {
            let registers = lowering.places.row(data, dwords)?;
            sources[2] = Source::vector(registers);
            sources[3] = lowering.scalar_source(instruction.addressing.scalar_offset, Type::U32)?;
            formatted::lower(lowering, form, sources, registers)?;
        }
        Transfer::Transposed { .. } => {
            let is_shared = op.transposition(instruction.wave_size.lanes()).is_some_and(|it| it.is_shared);
            let loaded = lowering.places.temporary(dwords)?;
            let dst = lowering.places.row(data, dwords >> u16::from(is_shared))?;
            if is_shared {
                lowering.emit(load_in_lower_lanes, &sources).to(loaded).form = form;
            } else {
                fast::emit(lowering, form, &sources, loaded);
            }
            let ignores_exec = op.space == Space::Lds && instruction.target.has_deep_wmma();
            if ignores_exec {
                lowering.emit(load_in_idle_lanes, &sources).to(loaded).form = form;
            }
            lowering.emit(transpose, &[Source::vector(loaded)]).to(dst).with([ignores_exec.into(), 0]).form = form;
        }
        Transfer::Block => {
            // The address may be among the registers that are loaded.
            if sources[0].is_vector {
                sources[0] = lowering.copied(sources[0], if form.is_wide { Type::U64 } else { Type::U32 })?;
            }
            let first = lowering.places.row(data, 32)?;
            for register in 0..32 {
                let row = lowering.places.after(first, register);
                let offsets = [form.offsets[0] + 4 * i32::from(register), 0];
                sources[2] = Source::vector(row);
                lowering.emit(if_in_block, &sources).to(row).with([register.into(), 0]).form =
                    AccessForm { offsets, ..form };
            }
        }
        Transfer::FromLds => {
            // The distance in dwords is in the offset's low 15 bits or, if its top bit is set, in the address's high 15.
            let offset = Source::constant(form.offsets[0] as u64);
            let first = Lowering::concrete::<false, _, _>(
                |address: u32, offset: u32| if offset >> 15 != 0 { address & 0x1_ffff } else { address },
            );
            let second = Lowering::concrete::<false, _, _>(|first: u32, address: i32, offset: i32| {
                first.wrapping_add_signed(4 * if offset >> 15 != 0 { address >> 17 } else { offset << 17 >> 17 })
            });
            let first = lowering.compute(first, &[sources[0], offset], 1)?;
            let second = lowering.compute(second, &[first, sources[0], offset], 1)?;
            let value = lowering.places.temporary(dwords)?;
            let old = lowering.places.temporary(dwords)?;
            form.offsets = [0; 2];
            fast::emit(
                lowering,
                AccessForm { op: MemoryOp { action: Action::Load, ..op }, ..form },
                &[second, sources[1]],
                value,
            );
            fast::emit(lowering, form, &[first, sources[1], Source::vector(value)], old);
        }
        Transfer::Counts => {
            let address = lowering.compute(Lowering::concrete::<false, _, _>(|m0: u32| m0 & 0xffff), &[m0], 1)?;
            let one = lowering.copied(Source::constant(1), Type::U32)?;
            let counts = lowering.places.temporary(1)?;
            let first = lowering.places.temporary_pair()?;
            let dst = lowering.places.row(data, 1)?;
            fast::emit(lowering, form, &[address, Source::constant(u32::MAX.into()), one], counts);
            lowering.emit(cross_lane::read_first_lane, &[Source::vector(counts)]).to_scalar(first);
            lowering.copy(Source::scalar(first), dst);
        }
    }
    Ok(())
}

/// For observers: the registers that are stored and loaded, where they are not the instruction's first.
pub(super) fn block_register(uop: &Uop, operand: Operand) -> Operand {
    if uop.form.op.transfer == Transfer::Block { operand.part(uop.extra[0] as u8) } else { operand }
}

fn if_in_block(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if wave.scalar(Sreg::M0) >> uop.extra[0] & 1 != 0 { general::run(wave, uop, context) } else { uop.next() }
}

fn load_in_lower_lanes(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let exec = wave.exec();
    wave.set_mask(Sreg::EXEC.0, exec & u64::from(u32::MAX));
    let next = general::run(wave, uop, context);
    wave.set_mask(Sreg::EXEC.0, exec);
    next
}

fn all_lanes(wave: &Wave) -> u64 {
    u64::MAX >> (64 - wave.lanes())
}

fn load_in_idle_lanes(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let exec = wave.exec();
    if exec == 0 || exec == all_lanes(wave) {
        return uop.next();
    }
    wave.set_mask(Sreg::EXEC.0, all_lanes(wave) & !exec);
    let next = general::run(wave, uop, context);
    wave.set_mask(Sreg::EXEC.0, exec);
    next
}

fn transpose(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let ignores_exec = uop.extra[0] != 0;
    if wave.exec() == 0 {
        return uop.next();
    } else if wave.exec() != all_lanes(wave) && !ignores_exec && uop.site().instruction.target.has_deep_wmma() {
        return context.fault(
            wave,
            uop,
            Fault::Unsupported("a transposing load in only some lanes, which is undefined"),
        );
    }
    let Some(layout) = uop.form.op.transposition(wave.lanes()) else { return uop.next() };
    let bits = layout.bits;
    let count = layout.items();
    for lane in lanes_of(if ignores_exec { all_lanes(wave) } else { wave.exec() }) {
        let column = (0..count).fold(0u128, |column, item| {
            let from = layout.source(lane, item);
            let word = |register| uop.src[0].lane(wave, register, from.lane);
            column | u128::from(packed_bits(word, from.item * bits, bits)) << (item * bits)
        });
        (0..count * bits / 32).for_each(|word| wave.lanes_mut(uop.dst, word)[lane] = (column >> (32 * word)) as u32);
    }
    uop.next()
}
