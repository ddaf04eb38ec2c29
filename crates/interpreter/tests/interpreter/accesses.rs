//! Loads and stores of each size, in the patterns that have paths of their own, against a copy lane by lane.

use wavetrap_isa::{Sreg, Vreg, WaveSize};
use wavetrap_machine::{SimdLevel, Wave, WaveState, lanes_of};

use crate::bench::{Bench, levels, random};

const SIZES: [(usize, &str, &str); 6] = [
    (1, "u8", "b8"),
    (2, "u16", "b16"),
    (4, "b32", "b32"),
    (8, "b64", "b64"),
    (12, "b96", "b96"),
    (16, "b128", "b128"),
];
const MASKS: [u64; 6] = [!0, !1, 0xffff_ffff, 0xff00_0000_00ff_ff00, 0x5555_5555_5555_5555, 1 << 31];
const MEMORY_BYTES: usize = 4096;
const IMMEDIATE: usize = 16;
const DATA: u16 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Pointer,
    BaseAndOffset,
    Lds,
}

fn assembly(form: Form, (bytes, loaded, stored): (usize, &str, &str), is_store: bool) -> String {
    let data = format!("v[{DATA}:{}]", usize::from(DATA) + bytes.div_ceil(4) - 1);
    let (name, address, base) = match form {
        Form::Pointer => ("global", "v[0:1]", ", off"),
        Form::BaseAndOffset => ("global", "v0", ", s[0:1]"),
        Form::Lds => ("ds", "v0", ""),
    };
    match is_store {
        true => format!("{name}_store_{stored} {address}, {data}{base} offset:{IMMEDIATE}"),
        false => format!("{name}_load_{loaded} {data}, {address}{base} offset:{IMMEDIATE}"),
    }
}

/// For each lane, the number of its element. The last patterns are one lane away from a regular one.
fn patterns(seed: &mut u64) -> Vec<Vec<usize>> {
    let of = |element: &dyn Fn(usize) -> usize| (0..64).map(element).collect();
    vec![
        of(&|lane| lane + 3),
        of(&|_| 9),
        of(&|lane| lane % 16 + lane / 16 * 40),
        of(&|lane| lane / 8),
        of(&|lane| 63 - lane),
        (0..64).map(|_| random(seed) as usize % 100).collect(),
        of(&|lane| if lane == 29 { 200 } else { lane }),
        of(&|lane| if lane == 63 { 200 } else { 5 }),
    ]
}

fn memory(bench: &mut Bench, form: Form) -> Vec<u8> {
    let mut bytes = bench.lds().to_vec();
    if form != Form::Lds {
        bench.buffer.read(bench.buffer.address, &mut bytes).unwrap();
    }
    bytes
}

fn prepared(bench: &mut Bench, form: Form, offsets: &[usize], exec: u64, seed: &mut u64) -> Wave {
    let (mut wave, base) = (bench.fresh.clone(), bench.buffer.address);
    let bytes: Vec<_> = (0..MEMORY_BYTES).map(|_| random(seed) as u8).collect();
    bench.lds().copy_from_slice(&bytes);
    bench.buffer.write(base, &bytes).unwrap();
    wave.scalars_mut()[..2].copy_from_slice(&[base as u32, (base >> 32) as u32]);
    wave.scalars_mut()[Sreg::EXEC.0.into()..].copy_from_slice(&[exec as u32, (exec >> 32) as u32]);
    (0..DATA + 4).for_each(|register| wave.vector_mut(Vreg(register)).unwrap().fill_with(|| random(seed)));
    for lane in lanes_of(wave.exec()) {
        let address = offsets[lane] as u64 + if form == Form::Pointer { base } else { 0 };
        wave.vector_mut(Vreg(0)).unwrap()[lane] = address as u32;
        wave.vector_mut(Vreg(1)).unwrap()[lane] = (address >> 32) as u32;
    }
    wave
}

fn copy_by_lane(wave: &mut Wave, memory: &mut [u8], offsets: &[usize], bytes: usize, is_store: bool) {
    for lane in lanes_of(wave.exec()) {
        for (place, register) in memory[offsets[lane] + IMMEDIATE..][..bytes].chunks_mut(4).zip(DATA..) {
            let word = &mut wave.vector_mut(Vreg(register)).unwrap()[lane];
            if is_store {
                place.copy_from_slice(&word.to_le_bytes()[..bytes.min(4)]);
            } else {
                *word = place.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            }
        }
    }
}

fn check(wave_size: WaveSize, level: SimdLevel) {
    let forms = [Form::Pointer, Form::BaseAndOffset, Form::Lds].into_iter();
    let cases =
        forms.flat_map(|form| SIZES.into_iter().flat_map(move |size| [(form, size, false), (form, size, true)]));
    let cases: Vec<_> = cases.collect();
    let slots: Vec<_> = cases.iter().map(|&(form, size, is_store)| assembly(form, size, is_store)).collect();
    let (mut bench, seed) = (Bench::new("gfx1100", wave_size, level, &slots), &mut 1);
    for (slot, &(form, (bytes, ..), is_store)) in cases.iter().enumerate() {
        for (elements, exec) in patterns(seed).iter().flat_map(|pattern| MASKS.map(|exec| (pattern, exec))) {
            let offsets: Vec<_> = elements.iter().map(|element| element * bytes).collect();
            let mut expected = prepared(&mut bench, form, &offsets, exec, seed);
            let mut expected_memory = memory(&mut bench, form);
            let after = bench.run(slot, 1, &expected);
            copy_by_lane(&mut expected, &mut expected_memory, &offsets, bytes, is_store);
            let case = format!("{} at {level:?}, EXEC {exec:#x}, elements {elements:?}", slots[slot]);
            assert_eq!(after.state, WaveState::Ready, "{case}");
            assert!((0..DATA + 5).map(Vreg).all(|at| after.vector(at) == expected.vector(at)), "{case}");
            assert!(memory(&mut bench, form) == expected_memory, "{case}");
        }
    }
}

#[test]
fn in_wave32() {
    levels().for_each(|level| check(WaveSize::Wave32, level));
}

#[test]
fn in_wave64() {
    levels().for_each(|level| check(WaveSize::Wave64, level));
}

/// The lane is near enough for the low word of its address to look right, or just past the end.
#[test]
fn a_lane_outside_loads_zero() {
    let slots = [assembly(Form::Pointer, SIZES[2], false)];
    for level in levels() {
        let mut bench = Bench::new("gfx1100", WaveSize::Wave64, level, &slots);
        let offsets: Vec<_> = (0..64).map(|lane| 4 * lane).collect();
        for (register, lane, change) in [(1, 0, 1), (1, 63, 1), (0, 40, (MEMORY_BYTES - IMMEDIATE - 4 * 40) as u32)] {
            let mut wave = prepared(&mut bench, Form::Pointer, &offsets, !0, &mut 7);
            let loaded = bench.run(0, 1, &wave).vector(Vreg(DATA)).unwrap().to_vec();
            wave.vector_mut(Vreg(register)).unwrap()[lane] += change;
            let expected: Vec<_> = (0..64).map(|other| if other == lane { 0 } else { loaded[other] }).collect();
            assert_eq!(bench.run(0, 1, &wave).vector(Vreg(DATA)).unwrap(), expected, "lane {lane} at {level:?}");
        }
    }
}

#[test]
fn a_load_across_the_end_gets_the_bytes_inside() {
    let slots = [assembly(Form::Pointer, SIZES[2], false)];
    for level in levels() {
        let mut bench = Bench::new("gfx1100", WaveSize::Wave64, level, &slots);
        let offsets: Vec<_> = (0..64).map(|lane| 4 * lane).collect();
        let mut wave = prepared(&mut bench, Form::Pointer, &offsets, !0, &mut 7);
        let [last_word, across] = [(MEMORY_BYTES - IMMEDIATE - 4) as u32, 1].map(|step| {
            wave.vector_mut(Vreg(0)).unwrap()[0] += step;
            bench.run(0, 1, &wave).vector(Vreg(DATA)).unwrap()[0]
        });
        assert!(across != 0 && across == last_word >> 8, "{across:#x} after {last_word:#x} at {level:?}");
    }
}
