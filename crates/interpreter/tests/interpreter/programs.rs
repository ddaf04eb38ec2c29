//! Random programs with loops and branches leave the same bytes in memory on both engines, after the same count.
//!
//! They work on few registers and store only some, so most values die in some lanes. Their loads and stores take
//! addresses from data. `WAVETRAP_TEST_BLOCKS` sets how many each target gets.

use std::fmt::Write;

use wavetrap_isa::{Target, Vreg};
use wavetrap_machine::{Options, Wave};

use crate::bench::{Bench, SLOT_BYTES, levels, random};

/// Each starts at a multiple of this. Some are long enough for a block to end inside them.
const PROGRAM_BYTES: u64 = 4096;
const DEEPEST: u32 = 3;

/// v0 to v5 and s0 to s3 hold values, v6 is an address, and v7 the lane's offset. s[4:5] is the buffer. Each level of
/// nesting has a mask from s20 on, and a counter from s40 on.
struct Writer {
    state: u64,
    is_wave32: bool,
    text: String,
    labels: u32,
}

impl Writer {
    fn below(&mut self, limit: u32) -> u32 {
        random(&mut self.state) % limit
    }

    /// `V` and `S` stand for any register of a value, and `;` ends a line.
    fn add(&mut self, lines: &str) {
        let masks = if self.is_wave32 { ["b32", "exec_lo", "vcc_lo"] } else { ["b64", "exec", "vcc"] };
        let lines = ["BITS", "EXEC", "MASK"].iter().zip(masks).fold(lines.to_owned(), |it, (a, b)| it.replace(a, b));
        for character in lines.chars().chain([';']) {
            let number = self.below(12);
            match character {
                'V' => write!(self.text, "v{}", number % 6).unwrap(),
                'S' => write!(self.text, "s{}", number % 4).unwrap(),
                ';' => self.text.push('\n'),
                other => self.text.push(other),
            }
        }
    }

    fn simple(&mut self) {
        let (load, store) = if self.is_wave32 { ("load_b32", "store_b32") } else { ("load_dword", "store_dword") };
        let (read, write) = if self.is_wave32 { ("load_u8", "store_b16") } else { ("read_u8", "write_b16") };
        let choices = [
            "v_xor_b32 V, V, V",
            "v_mad_u32_u24 V, V, V, S",
            "v_mov_b32 V, S",
            "v_mov_b32 V, 0",
            "v_cvt_f32_u32 V, S; v_rcp_f32 V, V",
            "v_mov_b32 v5, S; v_cvt_f32_u32 v5, v5; v_rcp_f32 v5, v5; v_cmp_lt_f32 MASK, 0, v5; v_cndmask_b32 V, V, V, MASK",
            "v_cmp_lt_u32 MASK, V, V; v_cndmask_b32 V, V, V, MASK",
            "s_add_u32 S, S, 77",
            "v_readlane_b32 S, V, 9",
            "v_readfirstlane_b32 S, V",
            "v_mov_b32_dpp V, V row_shr:1",
            &format!("v_and_b32 v6, 0x7fc, V; global_{load} V, v6, s[4:5] offset:8"),
            &format!("v_and_b32 v6, 0x7fc, V; global_{store} v6, V, s[4:5] offset:16"),
            &format!("global_{load} V, v7, s[4:5] offset:64"),
            &format!("v_and_b32 v6, 0x7f, V; ds_{read} V, v6 offset:3"),
            &format!("v_and_b32 v6, 0x7e, V; ds_{write} v6, V"),
        ];
        let choice = self.below(choices.len() as u32);
        self.add(choices[choice as usize]);
    }

    fn body(&mut self, depth: u32) {
        for _ in 0..=self.below(4) {
            let saved = 20 + 2 * depth;
            let saved = if self.is_wave32 { format!("s{saved}") } else { format!("s[{saved}:{}]", saved + 1) };
            let count = format!("s{}", 40 + depth);
            self.labels += 2;
            let (top, end) = (self.labels, self.labels + 1);
            let restore = format!("{end}:; s_or_BITS EXEC, EXEC, {saved}");
            let again = format!("s_sub_u32 {count}, {count}, 1; s_cbranch_scc1 {end}f");
            let parts = match self.below(if depth < DEEPEST { 9 } else { 1 }) {
                1 => vec![
                    format!("v_cmp_lt_u32 MASK, V, V; s_and_saveexec_BITS {saved}, MASK; s_cbranch_execz {end}f"),
                    restore,
                ],
                2 => vec![
                    format!("v_cmp_ne_u32 MASK, V, V; s_and_saveexec_BITS {saved}, MASK"),
                    format!("s_xor_BITS EXEC, EXEC, {saved}"),
                    format!("s_mov_BITS EXEC, {saved}"),
                ],
                3 => vec![
                    format!("s_mov_BITS {saved}, EXEC; s_mov_b32 {count}, 5; {top}:"),
                    format!("v_cmp_lt_u32 MASK, V, V; s_andn2_BITS EXEC, EXEC, MASK; s_cbranch_execz {end}f"),
                    format!("{again}; s_branch {top}b; {restore}"),
                ],
                4 => vec![format!("s_bitcmp1_b32 S, 2; s_cbranch_scc1 {end}f"), format!("{end}:")],
                _ => {
                    self.simple();
                    continue;
                }
            };
            for (index, part) in parts.iter().enumerate() {
                if index > 0 {
                    self.body(depth + 1);
                }
                self.add(part);
            }
        }
    }

    fn program(seed: u64, is_wave32: bool) -> String {
        let mut writer = Writer { state: seed, is_wave32, text: String::new(), labels: 0 };
        while writer.text.lines().count() < 5 + seed as usize % 150 {
            writer.body(0);
        }
        let (read, store) = if is_wave32 { ("load_b32", "store_b32") } else { ("read_b32", "store_dword") };
        writer.add(&format!("global_{store} v7, V, s[4:5] offset:2304; global_{store} v7, V, s[4:5] offset:2560"));
        writer.add(&format!("ds_{read} v6, v7; global_{store} v7, v6, s[4:5] offset:2816; s_endpgm"));
        writer.text + &format!(".balign {PROGRAM_BYTES}")
    }
}

fn run(bench: &mut Bench, program: usize, seed: u64) -> (Vec<u8>, u64) {
    let mut state = seed;
    let content: Vec<_> = (0..1024).flat_map(|_| random(&mut state).to_le_bytes()).collect();
    bench.buffer.write(bench.buffer.address, &content).unwrap();
    bench.lds().copy_from_slice(&content);
    let mut wave: Wave = bench.fresh.clone();
    for register in 0..6 {
        wave.vector_mut(Vreg(register)).unwrap().fill_with(|| random(&mut state));
    }
    wave.vector_mut(Vreg(7)).unwrap().iter_mut().zip(0..).for_each(|(offset, lane)| *offset = 4 * lane);
    let address = bench.buffer.address;
    wave.scalars_mut()[..6].copy_from_slice(&[
        0,
        7,
        seed as u32 / 4,
        random(&mut state),
        address as u32,
        (address >> 32) as u32,
    ]);
    let count = bench.run_to_end(program * (PROGRAM_BYTES / SLOT_BYTES) as usize, &wave);
    let mut memory = vec![0; 4096];
    bench.buffer.read(address, &mut memory).unwrap();
    (memory, count)
}

fn check(target: &str) {
    const BATCH: u64 = 100;
    let count: u64 = std::env::var("WAVETRAP_TEST_BLOCKS").map_or(BATCH, |count| count.parse().unwrap());
    let wave_size = Target::from_name(target).unwrap().default_wave_size();
    for first in (0..count).step_by(BATCH as usize) {
        let programs: Vec<_> =
            (first..first + BATCH).map(|seed| Writer::program(seed, wave_size.lanes() == 32)).collect();
        let bench = |options| Bench::with_options(target, wave_size, options, &programs);
        let mut interpreter = bench(Options { compile_after: None, ..Options::default() });
        for simd in levels().skip(1) {
            let mut compiler =
                bench(Options { simd, compile_after: Some(0), drops_dead_registers: true, ..Options::default() });
            for (index, seed) in (0..programs.len()).flat_map(|index| (0..16).map(move |seed| (index, seed))) {
                let is_same = run(&mut compiler, index, seed) == run(&mut interpreter, index, seed);
                assert!(is_same, "with {simd:?} and seed {seed}:\n{}", programs[index]);
            }
            assert!(compiler.compiled_instructions() > 500 * BATCH);
        }
    }
}

#[test]
fn in_wave64() {
    check("gfx942");
}

#[test]
fn in_wave32() {
    check("gfx1100");
}
