//! A stand-alone program from GCC, started as `gcn-run` would: constructors, `main` and destructors, on one wave.

use std::sync::Arc;

use wavetrap_code::{CodeObject, Compiler};
use wavetrap_machine::{Dispatch, Kernel, Program, Purpose};
use wavetrap_print::Host;
use wavetrap_system::{Console, Device, Outcome};

use super::{ARGUMENT_SLACK, Grid, Launch, Prepared, place, queue};
use crate::error::Error;

/// GCC's lanes lie along y.
const ONE_WAVE: [u32; 3] = [1, 64, 1];
const LDS_BYTES: u32 = 64 << 10;
const HEAP_BYTES: u64 = 10 << 20;
/// For each lane. The program uses the lanes' shares together, as one stack.
const STACK_BYTES: u32 = 16 << 10;

pub struct GccProgram {
    constructors: Dispatch,
    destructors: Dispatch,
}

impl GccProgram {
    pub fn recognises(code: &CodeObject, kernel: usize) -> bool {
        code.compiler() == Compiler::Gcc && code.kernels()[kernel].name == "main"
    }

    /// `words` are `argv`, from the name of the file on. The dispatch is that of `main`.
    pub fn prepare(
        device: &Device,
        code: CodeObject,
        words: &[String],
        stack_bytes: Option<u32>,
    ) -> Result<Prepared, Error> {
        let memory = &device.system.memory;
        let stack_bytes = stack_bytes.unwrap_or(STACK_BYTES);
        let program = Program::load(memory, words.first().map_or("", String::as_str), Arc::new(code), |_| None)?;
        let launch = Launch { dimensions: 3, ..Launch::new(Grid::Items(ONE_WAVE), ONE_WAVE, Vec::new()) };
        let (host, ring) = Host::for_gcc(memory)?;
        let arguments = arguments(device, words, ring, stack_bytes)?;
        let queue = place(memory, "queue", &queue())?;
        let dispatch = |name: &str, id: u64| -> Result<Dispatch, Error> {
            let index = program.code.kernels().iter().position(|kernel| kernel.name == name);
            let index = index.ok_or_else(|| Error::Refused(format!("the program has no kernel `{name}`")))?;
            let mut dispatch = Dispatch {
                kernel: Kernel::new(program.clone(), index),
                grid_size: ONE_WAVE,
                group_size: ONE_WAVE,
                lds_bytes: LDS_BYTES,
                scratch_bytes: stack_bytes,
                arguments,
                packet: 0,
                queue,
                id,
                tensors: None,
            };
            dispatch.validate()?;
            dispatch.packet = place(memory, "dispatch packet", &launch.packet(&dispatch))?;
            Ok(dispatch)
        };
        let constructors = dispatch("_init_array", 0)?;
        let main = dispatch("main", 1)?;
        let program = GccProgram { constructors, destructors: dispatch("_fini_array", 2)? };
        super::check_places(device, &main.kernel)?;
        device.printer.attach(host, &main.kernel);
        Ok(Prepared { dispatch: main, outputs: Vec::new(), program: Some(program) })
    }

    /// Runs what comes before `main`.
    pub fn start(&self, device: &Arc<Device>, console: &mut dyn Console) -> Result<Outcome, Error> {
        Ok(device.run(self.constructors.clone(), console)?)
    }

    /// Runs what comes after `main`, and gives the exit status.
    pub fn end(&self, device: &Arc<Device>, console: &mut dyn Console) -> Result<(Outcome, u8), Error> {
        let status = device.printer.exit_status().unwrap_or_else(|| {
            device.system.note("the program ended without setting an exit status".into());
            u8::MAX
        });
        Ok((device.run(self.destructors.clone(), console)?, status))
    }
}

/// `argc`, `argv`, the ring, the heap, no team arena, and the stack that GCC 13 and later take from here.
fn arguments(device: &Device, words: &[String], ring: u64, stack_bytes: u32) -> Result<u64, Error> {
    let memory = &device.system.memory;
    let bytes = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    // String functions read whole aligned words.
    let string = |word: &String| place(memory, "argument string", &[word.as_bytes(), &[0; 16]].concat());
    let pointers: Vec<u64> = words.iter().map(string).chain([Ok(0)]).collect::<Result<_, _>>()?;
    let argv = place(memory, "argv", &bytes(&pointers))?;
    let named = |name: &str| Purpose { name: Some(name.into()), is_written: true, ..Purpose::default() };
    let heap = memory.allocate(HEAP_BYTES, named("heap"))?;
    heap.write(heap.address, &HEAP_BYTES.to_le_bytes());
    let stack = memory.allocate(64 * u64::from(stack_bytes), named("stack"))?;
    let fields = [words.len() as u64, argv, ring, heap.address, 0, stack.address, stack.size << 32];
    place(memory, "kernel arguments", &[bytes(&fields), vec![0; ARGUMENT_SLACK]].concat())
}
