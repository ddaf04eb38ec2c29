//! One wave whose registers a test sets, and whose PC it points at any instruction.

use std::sync::Arc;

use wavetrap_code::CodeObject;
use wavetrap_isa::op::Op;
use wavetrap_isa::{Encoded, Encoding, Instruction, Target, WaveSize};
use wavetrap_machine::*;
use wavetrap_testkit::Build;

pub const SLOT_BYTES: u64 = 32;

pub struct Bench {
    execution: Execution,
    id: WaveId,
    entry: u64,
    pub fresh: Wave,
    /// 4 KiB of global memory.
    pub buffer: Arc<Allocation>,
}

impl Bench {
    /// `id` is a target with any features. Each of `slots` is assembly for at most [`SLOT_BYTES`].
    pub fn new(id: &str, wave_size: WaveSize, simd: SimdLevel, slots: &[String]) -> Bench {
        Bench::with_options(id, wave_size, Options { simd, ..Options::default() }, slots)
    }

    pub fn with_options(id: &str, wave_size: WaveSize, options: Options, slots: &[String]) -> Bench {
        let target = Target::from_name(id).unwrap();
        let (lanes, is_rdna) = (wave_size.lanes() as u32, target.has_wave32());
        let code: String = slots.iter().map(|slot| format!("{slot}\n.p2align 5\n")).collect();
        let wave32 =
            if is_rdna { format!(".amdhsa_wavefront_size32 {}", u8::from(lanes == 32)) } else { String::new() };
        let (vgprs, agprs) = if target.has_unified_vgprs() { (256, ".amdhsa_accum_offset 128") } else { (128, "") };
        let source = format!(
            ".text\n.globl test\n.p2align 9\n.type test,@function\ntest:\n{code}s_endpgm\n.rodata\n.p2align 6
            .amdhsa_kernel test\n.amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr 96\n{wave32}\n{agprs}
            .amdhsa_float_denorm_mode_32 3\n.end_amdhsa_kernel
            .amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels: [{{.name: test, .symbol: test.kd, \
            .kernarg_segment_size: 0, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .wavefront_size: {lanes}, \
            .private_segment_fixed_size: 0, .sgpr_count: 96, .vgpr_count: {vgprs}, .max_flat_workgroup_size: 64}}]
            .end_amdgpu_metadata"
        );
        let build = Build::assembly(&source).flags((is_rdna && lanes == 64).then_some("-mwavefrontsize64"));
        let (memory, code) = (Memory::new(), Arc::new(CodeObject::parse(build.bytes(id)).unwrap()));
        let kernel = Kernel::new(Program::load(&memory, "test", code, |_| None).unwrap(), 0);
        Bench::of_kernel(memory, kernel, lanes, options)
    }

    /// Another worker for the same kernel, with its own wave and buffer.
    pub fn sibling(&self, options: Options) -> Bench {
        let kernel = self.execution.dispatch().kernel.clone();
        Bench::of_kernel(self.execution.memory().clone(), kernel, self.fresh.lanes() as u32, options)
    }

    fn of_kernel(memory: Arc<Memory>, kernel: Arc<Kernel>, lanes: u32, options: Options) -> Bench {
        let (entry, buffer) = (kernel.entry(), memory.allocate(4096, Purpose::default()).unwrap());
        let (grid_size, group_size, arguments) = ([lanes, 1, 1], [lanes, 1, 1], buffer.address);
        let dispatch = Dispatch {
            kernel,
            grid_size,
            group_size,
            lds_bytes: 4096,
            scratch_bytes: 0,
            arguments,
            packet: 0,
            queue: 0,
            id: 0,
            tensors: None,
        };
        let options = Options { threads: 1, seed: Some(0), exact_bounds: true, ..options };
        let mut execution =
            Execution::new(memory, dispatch, options, wavetrap_interpreter::engine, |_| Vec::new()).unwrap();
        let id = execution.next_wave().unwrap();
        let fresh = execution.wave(id).unwrap().1.clone();
        Bench { execution, id, entry, fresh, buffer }
    }

    pub fn of_samples(samples: &[Instruction], simd: SimdLevel) -> Bench {
        let Instruction { target, wave_size, .. } = samples[0];
        // Banks would last into the next slot.
        let after = if target.has_banks() { "\ns_set_vgpr_msb 0" } else { "" };
        Bench::new(
            target.name(),
            wave_size,
            simd,
            &samples.iter().map(|sample| as_bytes(sample) + after).collect::<Vec<_>>(),
        )
    }

    /// Runs `count` instructions from the start of a slot, on a copy of `wave`.
    pub fn run(&mut self, slot: usize, count: u64, wave: &Wave) -> Wave {
        self.place(slot, wave);
        self.execution.run_wave(self.id, count);
        self.execution.wave(self.id).unwrap().1.clone()
    }

    /// Gives how many instructions it ran. Of all that it did, only global memory stays.
    pub fn run_to_end(&mut self, slot: usize, wave: &Wave) -> u64 {
        let before = self.execution.checkpoint();
        self.place(slot, wave);
        let (_, count) = self.execution.run_wave(self.id, 1 << 20).unwrap();
        assert!(self.execution.wave(self.id).is_none(), "{:?}", self.execution.wave(self.id).unwrap().1.state);
        self.execution.restore(&before);
        count
    }

    fn place(&mut self, slot: usize, wave: &Wave) {
        let own = self.execution.wave_mut(self.id).unwrap().1;
        own.clone_from(wave);
        own.set_pc(self.entry + slot as u64 * SLOT_BYTES);
    }

    pub fn compiled_instructions(&self) -> u64 {
        self.execution.compiled_instructions()
    }

    pub fn compilations(&self) -> usize {
        wavetrap_interpreter::compilations(&self.execution.dispatch().kernel)
    }

    pub fn lds(&mut self) -> &mut [u8] {
        &mut self.execution.wave_mut(self.id).unwrap().0.lds
    }
}

pub fn as_bytes(sample: &Instruction) -> String {
    format!(".byte {}", format!("{:?}", sample.encoded.bytes()).trim_matches(['[', ']']))
}

/// One sample of each opcode in each encoding, with and without DPP and SDWA. Each half of VOPD is there once.
pub fn samples(target: Target, wave_size: WaveSize) -> Vec<Instruction> {
    let mut seen = std::collections::HashSet::new();
    let all = Encoded::samples(target, wave_size).map(|encoded| encoded.decode());
    let is_new = |sample: &Instruction| {
        let form =
            (sample.encoding, sample.modifiers.dpp.is_some(), sample.modifiers.sdwa.is_some(), sample.addressing.gds);
        seen.insert((sample.mnemonic, form)) | sample.dual.is_some_and(|half| seen.insert((half.mnemonic, form)))
    };
    let is_compute = |sample: &Instruction| !matches!(sample.encoding, Encoding::Image | Encoding::Export);
    all.filter(is_compute).filter(is_new).collect()
}

/// Whether a wave can run it and still be there afterwards.
pub fn keeps_wave(op: &Op) -> bool {
    !matches!(op, Op::Control(wavetrap_isa::op::Control::End))
}

pub fn random(state: &mut u64) -> u32 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*state >> 32) as u32
}

/// Those that this CPU has.
pub fn levels() -> impl Iterator<Item = SimdLevel> {
    [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512].into_iter().filter(|level| *level <= SimdLevel::detect())
}
