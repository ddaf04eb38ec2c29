//! Every opcode that works on registers, on edge and random values, under a partial EXEC.

use wavetrap_isa::op::{Effects, Op, Register, Routing, Use};
use wavetrap_isa::{Instruction, Sreg, Target, Vreg, WaveSize};
use wavetrap_machine::{Wave, WaveState, lanes_of};

use crate::bench::{Bench, levels, random, samples};
use crate::reference;

/// Integer limits, and zeros, denormals, ones, halves, limits, infinities and NaNs in each float format.
const EDGES: [u32; 24] = [
    0,
    1,
    2,
    31,
    32,
    !0,
    0x7fff_ffff,
    0x8000_0000,
    0x00ff_ffff,
    0x0080_0000,
    0x3f80_0000,
    0xbfc0_0000,
    0x4020_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0000,
    0x4f00_0000,
    0x3c00_8000,
    0x7c00_7bff,
    0x8001_7e00,
    0x7fff_c100,
    0x3ff0_0000,
    0xfff0_0000,
];

fn registers(wave: &Wave) -> impl Iterator<Item = Vreg> + use<> {
    (0..80).map(Vreg).chain((0..wave.vector_counts().1.min(80)).map(Vreg::agpr))
}

pub fn filled(mut wave: Wave, mut seed: u64) -> Wave {
    let mut value = || match random(&mut seed) % 3 {
        0 => EDGES[random(&mut seed) as usize % EDGES.len()],
        // Near one, both as an f32 and as two f16.
        1 => random(&mut seed) & 0x87ff_8fff | 0x3c00_3000,
        _ => random(&mut seed),
    };
    for register in registers(&wave) {
        wave.vector_mut(register).unwrap().fill_with(&mut value);
    }
    wave.scalars_mut()[..usize::from(Sreg::NULL.0)].fill_with(&mut value);
    wave.scalars_mut()[Sreg::EXEC.0.into()..].fill_with(|| value() | value() & 0x7fff_fffe);
    wave.scalars_mut()[usize::from(Sreg::M0.0)] = 0;
    wave.set_scc(value() & 1 != 0);
    wave
}

fn words(wave: &Wave, register: Register) -> Vec<u32> {
    match register {
        Register::Vector(register) => wave.vector(register).unwrap().to_vec(),
        Register::Scalar(register) => vec![wave.scalar(register)],
        Register::Scc => vec![wave.scc().into()],
    }
}

fn copy(from: &Wave, into: &mut Wave, uses: &[Use]) {
    for register in uses.iter().flat_map(Use::registers) {
        match register {
            Register::Vector(at) => into.vector_mut(at).unwrap().copy_from_slice(from.vector(at).unwrap()),
            Register::Scalar(at) => into.scalars_mut()[usize::from(at.0)] = from.scalar(at),
            Register::Scc => into.set_scc(from.scc()),
        }
    }
}

/// The checkers rely on the declared effects: nothing else is written, and nothing else changes the results.
fn check_effects(
    bench: &mut Bench,
    slot: usize,
    sample: &Instruction,
    [before, after, other]: [&Wave; 3],
) -> Result<(), String> {
    let effects = Effects::of(sample, &sample.op());
    let mut restored = after.clone();
    copy(before, &mut restored, &effects.writes);
    let is_same = |a: &Wave, b: &Wave| a.scalars() == b.scalars() && a.scc() == b.scc();
    if !is_same(&restored, before) || registers(before).any(|at| restored.vector(at) != before.vector(at)) {
        return Err("writes a register that it does not declare".into());
    }
    let mut scrambled = other.clone();
    copy(before, &mut scrambled, &effects.reads);
    if effects.routing == Routing::AcrossLanes {
        copy(before, &mut scrambled, &effects.writes);
    }
    let again = bench.run(slot, 1, &scrambled);
    for (write, register) in effects.writes.iter().flat_map(|write| write.registers().map(move |at| (write, at))) {
        let [old, new, again] = [before, after, &again].map(|wave| words(wave, register));
        let is_masked = effects.routing == Routing::PerLane && old.len() > 1;
        for lane in 0..old.len() {
            let bits = if is_masked && before.exec() >> lane & 1 == 0 { 0 } else { write.bits };
            if (old[lane] ^ new[lane]) & !bits != 0 {
                return Err(format!("changes other bits of {register:?} in lane {lane}"));
            } else if (again[lane] ^ new[lane]) & bits != 0 {
                return Err(format!("{register:?} depends on a register that it does not declare"));
            }
        }
    }
    Ok(())
}

fn check_target(name: &str, wave_size: WaveSize) {
    let mut samples = samples(Target::from_name(name).unwrap(), wave_size);
    samples.retain(|sample| !matches!(sample.op(), Op::Memory(_) | Op::Control(_) | Op::Unsupported));
    let mut benches: Vec<_> = levels().map(|level| Bench::of_samples(&samples, level)).collect();
    let waves: Vec<_> = (0..7).map(|seed| filled(benches[0].fresh.clone(), seed)).collect();
    let (mut failures, mut referenced) = (Vec::new(), 0);
    for (slot, sample) in samples.iter().enumerate() {
        let (before, other) = (&waves[slot % 7], &waves[(slot + 1) % 7]);
        let results: Vec<_> = benches.iter_mut().map(|bench| bench.run(slot, 1, before)).collect();
        let after = &results[0];
        let mut check = || {
            if after.state != WaveState::Ready {
                // What cannot be lowered is listed on the coverage page.
                return Ok(());
            }
            check_effects(&mut benches[0], slot, sample, [before, after, other])?;
            for register in Effects::of(sample, &sample.op()).writes.iter().flat_map(Use::registers) {
                let agrees = |wave| words(wave, register) == words(after, register);
                if !results[1..].iter().all(agrees) {
                    return Err(format!("{register:?} differs between levels of host CPU"));
                }
            }
            for lane in lanes_of(before.exec()) {
                referenced += usize::from(reference::check(sample, before, after, lane)?);
            }
            Ok(())
        };
        failures.extend(check().err().map(|error: String| format!("{}: {error}", sample.encoded)));
    }
    assert!(failures.is_empty(), "{} on {name}:\n{}", failures.len(), failures.join("\n"));
    assert!(referenced > 3000, "only {referenced} results were compared with the reference");
}

#[test]
fn gfx803() {
    check_target("gfx803", WaveSize::Wave64);
}

#[test]
fn gfx950() {
    check_target("gfx950", WaveSize::Wave64);
}

#[test]
fn gfx1030() {
    check_target("gfx1030", WaveSize::Wave32);
}

#[test]
fn gfx1100_in_wave64() {
    check_target("gfx1100", WaveSize::Wave64);
}

#[test]
fn gfx1250() {
    check_target("gfx1250", WaveSize::Wave32);
}

#[test]
fn gfx1201() {
    check_target("gfx1201", WaveSize::Wave32);
}
