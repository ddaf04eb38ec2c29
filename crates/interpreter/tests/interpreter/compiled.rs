//! Compiled code leaves the same bits in registers and memory as the interpreter, at each level of host CPU.
//!
//! `WAVETRAP_TEST_BLOCKS` sets how many random blocks each target gets.

use wavetrap_compiler::is_candidate;
use wavetrap_isa::op::{Func, Op, Register, Use};
use wavetrap_isa::{Encoded, Instruction, Sreg, Target, Vreg, WaveSize};
use wavetrap_machine::{Fault, Options, SimdLevel, Site, Wave, WaveState};

use crate::bench::{Bench, SLOT_BYTES, as_bytes, levels, random, samples};
use crate::every_opcode::filled;

/// Each block starts at a multiple of 512 bytes.
const SLOTS_PER_BLOCK: usize = 512 / SLOT_BYTES as usize;

struct Engines {
    interpreter: Bench,
    compilers: Vec<(SimdLevel, Bench)>,
    blocks: Vec<String>,
}

impl Engines {
    /// Each block is its assembly, and how to show it. It ends in a trap, where all registers are live.
    fn new(target: &str, wave_size: WaveSize, blocks: Vec<(String, String)>) -> Engines {
        let slots: Vec<_> = blocks.iter().map(|(code, _)| format!("{code}\ns_trap 2\n.p2align 9")).collect();
        let bench = |options| Bench::with_options(target, wave_size, options, &slots);
        let compiling =
            |simd| Options { simd, compile_after: Some(0), drops_dead_registers: true, ..Options::default() };
        Engines {
            interpreter: bench(Options { compile_after: None, ..Options::default() }),
            compilers: levels().skip(1).map(|simd| (simd, bench(compiling(simd)))).collect(),
            blocks: blocks.into_iter().map(|(_, text)| text).collect(),
        }
    }

    /// `prepare` gives the wave, and may fill memory.
    fn compare(&mut self, block: usize, prepare: impl Fn(&mut Bench) -> Wave) {
        let run = |bench: &mut Bench| {
            let before = prepare(bench);
            let after = bench.run(block * SLOTS_PER_BLOCK, 1000, &before);
            let mut memory = vec![0; 4096];
            bench.buffer.read(bench.buffer.address, &mut memory).unwrap();
            memory.extend_from_slice(bench.lds());
            (before, after, memory)
        };
        let (before, expected, expected_memory) = run(&mut self.interpreter);
        for (level, bench) in &mut self.compilers {
            let (own_before, after, memory) = run(bench);
            let context = format!("with {level:?} and EXEC {:#x} after\n{}", before.exec(), self.blocks[block]);
            assert_eq!(after.state, expected.state, "{context}");
            if after.state != WaveState::Faulted(Fault::Trap(2)) {
                // An instruction was refused, where dead registers are stale.
                continue;
            }
            // Each engine has its own buffer, so a register that keeps an address differs.
            for (at, (got, wanted)) in after.scalars().iter().zip(expected.scalars()).enumerate() {
                let are_kept = (*got, *wanted) == (own_before.scalars()[at], before.scalars()[at]);
                assert!(got == wanted || are_kept, "s{at} is {got:#x} and not {wanted:#x} {context}");
            }
            assert_eq!(after.scc(), expected.scc(), "{context}");
            for register in (0..128).map(Vreg).chain((0..before.vector_counts().1).map(Vreg::agpr)) {
                let [got, wanted] = [&after, &expected].map(|wave| wave.vector(register).unwrap());
                let are_kept = Some(got) == own_before.vector(register) && Some(wanted) == before.vector(register);
                if let Some(lane) = (0..got.len()).find(|&lane| got[lane] != wanted[lane]).filter(|_| !are_kept) {
                    let old: Vec<_> = (0..12).map(|at| before.vector(Vreg(at)).unwrap()[lane]).collect();
                    panic!(
                        "{register:?}[{lane}] is {:#x} and not {:#x} {context}\nv0.. were {old:x?}",
                        got[lane], wanted[lane]
                    );
                }
            }
            assert!(memory == expected_memory, "memory differs {context}");
        }
    }

    fn assert_compiled(&self, least: usize) {
        for (level, bench) in &self.compilers {
            let count = bench.compiled_instructions();
            assert!(count >= least as u64, "only {count} instructions ran as compiled code with {level:?}");
        }
    }
}

fn block_of(instructions: &[Instruction]) -> (String, String) {
    let code: Vec<_> = instructions.iter().map(as_bytes).collect();
    let text: Vec<_> = instructions.iter().map(|instruction| instruction.encoded.to_string()).collect();
    (code.join("\n"), text.join("\n"))
}

fn works_on_registers(instruction: &Instruction) -> bool {
    let op = instruction.op();
    let site = Site::new(0, 0, *instruction, op);
    let mut registers = site.effects.reads.iter().chain(&site.effects.writes).flat_map(Use::registers);
    let is_allocated = |register| !matches!(register, Register::Vector(Vreg(number)) if number % 256 >= 128);
    is_candidate(&site) && !matches!(op, Op::Memory(_) | Op::Control(_)) && registers.all(is_allocated)
}

/// Random registers, with the denormal and IEEE modes of the block, and on every other block a full EXEC.
fn random_wave(bench: &Bench, block: usize, seed: u64) -> Wave {
    let mut wave = filled(bench.fresh.clone(), seed);
    if block.is_multiple_of(2) && seed % 8 != 7 {
        wave.scalars_mut()[Sreg::EXEC.0.into()..].fill(!0);
    }
    wave.mode ^= [0, 0, 0xf0, 0x300, 0x80_0010][block / 2 % 5];
    wave
}

fn check_every_opcode(name: &str, wave_size: WaveSize) {
    let mut samples = samples(Target::from_name(name).unwrap(), wave_size);
    let filler = *samples.iter().find(|sample| sample.encoded.to_string().starts_with("s_cmp_eq_u32")).unwrap();
    samples.retain(works_on_registers);
    let blocks = samples.iter().flat_map(|&sample| [(); 2].map(|()| block_of(&[sample, filler]))).collect();
    let mut engines = Engines::new(name, wave_size, blocks);
    for block in 0..2 * samples.len() {
        // These are compiled in their cheap form first, and whole once that has failed often enough.
        let has_usual_form = matches!(samples[block / 2].op(), Op::Alu(alu)
            if matches!(alu.func, Func::DivScale | Func::DivFmas | Func::DivFixup | Func::Ldexp));
        for seed in 0..if has_usual_form { 100 } else { 6 } {
            engines.compare(block, |bench| random_wave(bench, block, seed + 8 * block as u64));
        }
    }
    engines.assert_compiled(8 * samples.len());
}

/// A sample with a few bits changed, which gives other registers, constants and modifiers.
fn mutated(sample: &Instruction, state: &mut u64) -> Option<Instruction> {
    let mut bytes = [sample.encoded.bytes(), &random(state).to_le_bytes()].concat();
    for _ in 0..random(state) % 4 {
        let bit = random(state) as usize % (8 * sample.encoded.size());
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    let instruction = Encoded::read(sample.target, sample.wave_size, &bytes).ok()?.decode();
    Some(instruction).filter(works_on_registers)
}

fn check_random_blocks(name: &str, wave_size: WaveSize) {
    const COMMON: [&str; 9] =
        ["v_cmp_lt", "v_cmpx_ne", "v_cndmask", "v_add_co", "v_addc", "s_and_", "s_or_", "s_cselect", "v_readfirst"];
    let count: usize = std::env::var("WAVETRAP_TEST_BLOCKS").map_or(300, |count| count.parse().unwrap());
    let mut all = samples(Target::from_name(name).unwrap(), wave_size);
    all.retain(works_on_registers);
    let common: Vec<_> =
        all.iter().filter(|it| COMMON.iter().any(|stem| it.mnemonic.starts_with(stem))).copied().collect();
    for batch in 0..count.div_ceil(1000) {
        let mut state = batch as u64;
        let mut instruction = || {
            let pool = if random(&mut state).is_multiple_of(3) { &common } else { &all };
            mutated(&pool[random(&mut state) as usize % pool.len()], &mut state)
        };
        let mut block = |index: usize| {
            let instructions: Vec<_> =
                std::iter::repeat_with(&mut instruction).flatten().take(2 + index % 23).collect();
            block_of(&instructions)
        };
        let blocks = count.min(1000);
        let mut engines = Engines::new(name, wave_size, (0..blocks).map(&mut block).collect());
        for (block, seed) in (0..blocks).flat_map(|block| (0..8).map(move |seed| (block, seed))) {
            engines.compare(block, |bench| random_wave(bench, block, seed + 8 * (block + 1000 * batch) as u64));
        }
        engines.assert_compiled(8 * blocks);
    }
}

/// Each lane's offset, in elements.
const PATTERNS: [fn(u32) -> u32; 8] = [
    |lane| lane,
    |_| 0,
    |lane| lane % 16,
    |lane| lane / 16 * 20,
    |lane| lane % 4 + lane / 8 * 5,
    |lane| 63 - lane,
    |lane| lane * 37 % 64,
    |lane| lane % 16 + lane / 16 * 24,
];

/// Each access is followed by its bytes for a lane. v0 and v1 are an address, v2 an offset, and s[4:7] a buffer.
fn check_accesses(name: &str, wave_size: WaveSize, accesses: &[(&str, u32)]) {
    let cases: Vec<_> =
        accesses.iter().flat_map(|access| (0..2 * PATTERNS.len()).map(move |it| (access, it))).collect();
    let text = |access: &str| format!("v_xor_b32 v9, v9, v8\n{}\nv_xor_b32 v20, v8, v9", access.replace("; ", "\n"));
    let blocks =
        cases.iter().map(|((access, _), variant)| (text(access), format!("{access}, variant {variant}"))).collect();
    let mut engines = Engines::new(name, wave_size, blocks);
    for (block, &(&(_, bytes), variant)) in cases.iter().enumerate() {
        for round in 0..10 {
            engines.compare(block, |bench| {
                let seed = (round + 8 * block) as u64;
                let mut wave = random_wave(bench, variant, seed);
                wave.mode = bench.fresh.mode;
                let mut state = seed;
                let content: Vec<_> = (0..1024).flat_map(|_| random(&mut state).to_le_bytes()).collect();
                bench.buffer.write(bench.buffer.address, &content).unwrap();
                bench.lds().copy_from_slice(&content);
                // The last rounds break the pattern in one lane, and go past the end.
                let start = if round == 9 { 4096 - 40 * bytes } else { 16 * round as u32 + 64 };
                let offset =
                    |lane: u32| start + bytes * (PATTERNS[variant / 2](lane) + u32::from((round, lane) == (8, 5)));
                let base = bench.buffer.address;
                for lane in 0..wave.lanes() {
                    let address = base + u64::from(offset(lane as u32));
                    for (register, word) in (0..).zip([address as u32, (address >> 32) as u32, offset(lane as u32)]) {
                        wave.vector_mut(Vreg(register)).unwrap()[lane] = word;
                    }
                }
                let records = if round == 6 { 200 } else { 4096 };
                wave.scalars_mut()[4..9].copy_from_slice(&[base as u32, (base >> 32) as u32, records, 3 << 28, 32]);
                wave
            });
        }
    }
    engines.assert_compiled(8 * cases.len());
}

#[test]
fn accesses_in_wave64() {
    let accesses = [
        ("global_load_dword v8, v[0:1], off offset:-16", 4),
        ("global_load_dwordx2 v[8:9], v2, s[4:5]", 8),
        ("flat_load_dwordx4 v[8:11], v[0:1]", 16),
        ("global_load_sbyte v8, v[0:1], off", 1),
        ("global_load_short_d16_hi v8, v[0:1], off", 2),
        ("global_store_dword v[0:1], v9, off offset:8", 4),
        ("global_store_short_d16_hi v2, v9, s[4:5]", 2),
        ("global_store_dwordx3 v[0:1], v[8:10], off", 12),
        ("buffer_load_dword v8, v2, s[4:7], s8 offen offset:4", 4),
        ("buffer_store_dwordx2 v[8:9], v2, s[4:7], 0 offen", 8),
        ("ds_read2_b32 v[8:9], v2 offset0:9 offset1:1", 4),
        ("ds_write2st64_b32 v2, v8, v9 offset1:1", 4),
        ("ds_read_b128 v[8:11], v2", 16),
        ("ds_write_b128 v2, v[8:11]", 16),
        ("ds_read_b64 v[10:11], v2; v_mul_f64 v[8:9], v[10:11], v[12:13]", 8),
        ("ds_read_b32 v8, v2 offset:4; ds_write_b32 v2, v8; ds_read_u16 v9, v2 offset:6", 4),
        (
            "global_load_dword v8, v[0:1], off; global_store_dword v[0:1], v8, off offset:4; s_load_dword s9, s[4:5], 0x48",
            4,
        ),
        ("s_load_dwordx4 s[12:15], s[4:5], 0x40; global_store_dword v[0:1], v9, off", 4),
        ("v_cmp_gt_u32 vcc, v8, v9; s_and_saveexec_b64 s[10:11], vcc; ds_write_b32 v2, v9", 4),
    ];
    check_accesses("gfx942", WaveSize::Wave64, &accesses);
}

#[test]
fn accesses_in_wave32() {
    let accesses = [
        ("global_load_b32 v8, v[0:1], off; global_load_b32 v9, v[0:1], off offset:128", 4),
        ("global_load_b64 v[8:9], v2, s[4:5]", 8),
        ("global_load_d16_i8 v8, v[0:1], off", 1),
        ("global_store_b32 v2, v9, s[4:5]", 4),
        ("global_store_b8 v[0:1], v9, off", 1),
        ("buffer_load_b128 v[8:11], v2, s[4:7], 0 offen", 16),
        ("ds_load_2addr_b64 v[8:11], v2 offset1:3", 8),
        ("v_add_nc_u32 v3, -64, v2; ds_store_b32 v3, v9 offset:64", 4),
    ];
    check_accesses("gfx1100", WaveSize::Wave32, &accesses);
}

/// A turn ends after the same instruction, wherever in a loop that is.
#[test]
fn a_compiled_loop_counts_its_instructions() {
    let code = "s_movk_i32 s0, 5000\n1:\nv_mad_u32_u24 v1, v1, 3, v0\ns_sub_u32 s0, s0, 1\ns_cmp_lg_u32 s0, 0\ns_cbranch_scc1 1b";
    let mut engines = Engines::new("gfx942", WaveSize::Wave64, vec![(code.into(), code.into())]);
    for count in [255, 256, 257, 1000, 1001, 1002, 1003, 20_000, 20_001, 30_000] {
        let before = random_wave(&engines.interpreter, 0, count);
        let expected = engines.interpreter.run(0, count, &before);
        for (_, bench) in &mut engines.compilers {
            let after = bench.run(0, count, &random_wave(bench, 0, count));
            assert_eq!(
                (after.scalar(Sreg(0)), after.pc % 512),
                (expected.scalar(Sreg(0)), expected.pc % 512),
                "{count}"
            );
            assert_eq!(after.vector(Vreg(1)), expected.vector(Vreg(1)), "{count}");
        }
    }
    engines.assert_compiled(50_000);
}

/// Both workers are alive, so the second cannot inherit the first one's blocks. It gets only the images.
#[test]
fn workers_share_compiled_code() {
    const LAPS: u32 = 5000;
    let code = format!(
        "s_movk_i32 s0, {LAPS}
        v_mov_b32 v1, 0
        v_lshlrev_b32 v2, 2, v0
        1:
        v_add_u32 v1, s1, v1
        global_store_dword v2, v1, s[4:5]
        s_sub_u32 s0, s0, 1
        s_cmp_lg_u32 s0, 0
        s_cbranch_scc1 1b
        s_trap 2"
    );
    let add_up = |bench: &mut Bench, step: u32| {
        let mut wave = bench.fresh.clone();
        let address = bench.buffer.address;
        wave.scalars_mut()[1..6].copy_from_slice(&[step, 0, 0, address as u32, (address >> 32) as u32]);
        bench.run(0, 100_000, &wave);
    };
    let sum = |bench: &Bench| {
        let mut bytes = [0; 4];
        bench.buffer.read(bench.buffer.address + 4 * 63, &mut bytes).unwrap();
        u32::from_le_bytes(bytes)
    };
    for simd in levels().skip(1) {
        let options = Options { simd, compile_after: Some(0), ..Options::default() };
        let mut first = Bench::with_options("gfx942", WaveSize::Wave64, options.clone(), std::slice::from_ref(&code));
        let mut second = first.sibling(options);

        add_up(&mut first, 3);
        let compilations = first.compilations();
        assert!(compilations > 0);

        add_up(&mut second, 7);
        assert_eq!(second.compilations(), compilations, "the second worker compiled for itself with {simd:?}");
        assert!(second.compiled_instructions() > u64::from(4 * LAPS));
        assert_eq!([sum(&first), sum(&second)], [3 * LAPS, 7 * LAPS]);
    }
}

macro_rules! for_targets {
    ($($name:ident $wave_size:ident),*) => {$(
        mod $name {
            #[test]
            fn every_opcode() {
                super::check_every_opcode(stringify!($name), super::WaveSize::$wave_size);
            }

            #[test]
            fn random_blocks() {
                super::check_random_blocks(stringify!($name), super::WaveSize::$wave_size);
            }
        }
    )*};
}
for_targets!(gfx803 Wave64, gfx950 Wave64, gfx1100 Wave32, gfx1201 Wave64, gfx1250 Wave32);
