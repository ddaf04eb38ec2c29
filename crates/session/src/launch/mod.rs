//! Sets up a dispatch as a runtime would: its arguments, the hidden ones, the dispatch packet and the queue.

mod argument;
mod binding;
mod element;
mod gcc_program;
mod image;
mod npy;
mod placed;

use std::sync::Arc;

use wavetrap_code::{CodeObject, ValueKind};
use wavetrap_machine::{Allocation, Dispatch, Kernel, Memory, PRIVATE_APERTURE, Program, Purpose, SHARED_APERTURE};
use wavetrap_model::Tensors;
use wavetrap_print::Host;
use wavetrap_system::printing::DEFAULT_BUFFER_BYTES;
use wavetrap_system::{Console, Device, Outcome};

pub use argument::{Argument, Content};
pub(crate) use binding::Bound;
pub use binding::Output;
pub use gcc_program::GccProgram;
pub use image::ImageOptions;
pub use placed::PlacedBuffer;

use crate::error::Error;

/// The least that HIP gives a kernel whose stack the compiler could not bound: its default `hipLimitStackSize`.
const DYNAMIC_STACK_BYTES: u32 = 1 << 10;
/// Runtimes round the arguments up, and compilers read past the declared ones.
const ARGUMENT_SLACK: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// Where `amd_queue_t` keeps the high words of the LDS and scratch apertures, and its size.
const QUEUE_APERTURES: usize = 64;
const QUEUE_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    Groups([u32; 3]),
    Items([u32; 3]),
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: Grid,
    pub block: [u32; 3],
    /// The work-groups of a cluster, for code that does not say.
    pub cluster: Option<[u32; 3]>,
    /// How many axes the user wrote, which OpenCL kernels can ask for.
    pub dimensions: u16,
    pub dynamic_lds_bytes: u32,
    /// For each work-item, in place of what the kernel asks for.
    pub stack_bytes: Option<u32>,
    pub arguments: Vec<Argument>,
    pub placed: Vec<PlacedBuffer>,
    pub tensors: Option<Arc<Tensors>>,
}

/// The same code, with clusters of this size in its metadata, so that captures keep them.
pub fn in_clusters(code: CodeObject, kernel: usize, size: Option<[u32; 3]>) -> Result<CodeObject, Error> {
    let Some(size) = size else { return Ok(code) };
    let own = code.kernels()[kernel].metadata.as_ref().and_then(|metadata| metadata.cluster_size);
    if size.contains(&0) {
        return Err(Error::Refused("a cluster needs at least 1 on every axis".into()));
    } else if let Some([x, y, z]) = own.filter(|&own| own != size) {
        return Err(Error::Refused(format!(
            "the kernel was compiled for clusters of {x},{y},{z}; leave out `--cluster`"
        )));
    }
    Ok(CodeObject::parse(wavetrap_code::with_cluster_size(code.bytes(), size)?)?.on_chip(code.settings()))
}

/// A dispatch that is ready to run, and the buffers to save afterwards.
pub struct Prepared {
    pub dispatch: Dispatch,
    pub outputs: Vec<Output>,
    /// What runs before and after it, if it is a program's `main`.
    pub program: Option<GccProgram>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    /// A program's, if `main` came to its end.
    pub exit_status: Option<u8>,
}

impl Prepared {
    pub fn run(&self, device: &Arc<Device>, console: &mut dyn Console) -> Result<Ending, Error> {
        let mut outcome =
            self.program.as_ref().map_or(Ok(Outcome::Completed), |program| program.start(device, console))?;
        if outcome == Outcome::Completed {
            outcome = device.run(self.dispatch.clone(), console)?;
        }
        match &self.program {
            Some(program) if outcome == Outcome::Completed => {
                let (outcome, status) = program.end(device, console)?;
                Ok(Ending { outcome, exit_status: Some(status) })
            }
            _ => Ok(Ending { outcome, exit_status: None }),
        }
    }
}

impl Launch {
    /// With as many dimensions as the shape uses, no dynamic LDS, and the stack that the kernel asks for.
    pub fn new(grid: Grid, block: [u32; 3], arguments: Vec<Argument>) -> Launch {
        let (Grid::Groups(counts) | Grid::Items(counts)) = grid;
        let last_axis = (0..3).rposition(|axis| counts[axis] > 1 || block[axis] > 1).unwrap_or(0);
        let dimensions = last_axis as u16 + 1;
        Launch {
            grid,
            block,
            cluster: None,
            dimensions,
            dynamic_lds_bytes: 0,
            stack_bytes: None,
            arguments,
            placed: Vec::new(),
            tensors: None,
        }
    }

    /// Makes the placed buffers, loads `code`, which came from the file `name`, and sets up its kernel number `kernel`.
    pub fn prepare(&self, device: &Device, name: &str, code: CodeObject, kernel: usize) -> Result<Prepared, Error> {
        let code = in_clusters(code, kernel, self.cluster)?;
        let outputs = placed::place(device, &self.placed)?;
        let program = Program::load(&device.system.memory, name, Arc::new(code), |_| None)?;
        let mut prepared = self.prepare_loaded(device, Kernel::new(program, kernel))?;
        prepared.outputs.extend(outputs);
        Ok(prepared)
    }

    /// Sets up a kernel that is in the system's memory already. It makes no placed buffers.
    pub fn prepare_loaded(&self, device: &Device, kernel: Arc<Kernel>) -> Result<Prepared, Error> {
        self.set_up(device, kernel, |kernel| binding::bind(device, kernel, &self.arguments))
    }

    /// The same for one kernel of many, any of which may hold the places of `--break` and `--print`.
    pub(crate) fn prepare_in_series(&self, device: &Device, kernel: Arc<Kernel>) -> Result<Prepared, Error> {
        self.set_up_anywhere(device, kernel, |kernel| binding::bind(device, kernel, &self.arguments))
    }

    /// `bind` gives the explicit arguments. It is called once the shape is known to be right.
    pub(crate) fn set_up(
        &self,
        device: &Device,
        kernel: Arc<Kernel>,
        bind: impl FnOnce(&Kernel) -> Result<Bound, Error>,
    ) -> Result<Prepared, Error> {
        check_places(device, &kernel)?;
        self.set_up_anywhere(device, kernel, bind)
    }

    fn set_up_anywhere(
        &self,
        device: &Device,
        kernel: Arc<Kernel>,
        bind: impl FnOnce(&Kernel) -> Result<Bound, Error>,
    ) -> Result<Prepared, Error> {
        let memory = &device.system.memory;
        let grid_size = self.grid_size(&kernel, device)?;
        let descriptor = kernel.descriptor();
        let bound = bind(&kernel)?;
        let dynamic_stack = if descriptor.uses_dynamic_stack { DYNAMIC_STACK_BYTES } else { 0 };
        let mut dispatch = Dispatch {
            grid_size,
            group_size: self.block,
            lds_bytes: bound.lds_bytes.saturating_add(self.dynamic_lds_bytes),
            scratch_bytes: self.stack_bytes.unwrap_or(descriptor.scratch_bytes.max(dynamic_stack)),
            arguments: 0,
            packet: 0,
            queue: place(memory, "queue", &queue())?,
            id: 0,
            tensors: self.tensors.clone(),
            kernel,
        };
        dispatch.validate()?;
        let host = Host::for_dispatch(
            memory,
            &dispatch,
            device.system.options.print.buffer_bytes.unwrap_or(DEFAULT_BUFFER_BYTES),
        )?;
        dispatch.arguments =
            place(memory, "kernel arguments", &self.with_hidden_arguments(bound.bytes, &dispatch, &host)?)?;
        device.printer.attach(host, &dispatch.kernel);
        dispatch.packet = place(memory, "dispatch packet", &self.packet(&dispatch))?;
        Ok(Prepared { dispatch, outputs: bound.outputs, program: None })
    }

    /// In work-items. Refuses what a runtime would refuse.
    fn grid_size(&self, kernel: &Kernel, device: &Device) -> Result<[u32; 3], Error> {
        let (Grid::Groups(counts) | Grid::Items(counts)) = self.grid;
        let block = self.block;
        if counts.contains(&0) || block.contains(&0) {
            return Err(Error::Refused("the grid and the block need at least 1 on every axis".into()));
        }
        let mut size = counts;
        for axis in (0..3).filter(|_| matches!(self.grid, Grid::Groups(_))) {
            let too_large =
                || format!("the grid has more than {} work-items on one axis; spread it over two", u32::MAX);
            size[axis] = counts[axis].checked_mul(block[axis]).ok_or_else(|| Error::Refused(too_large()))?;
        }
        let Some(metadata) = &kernel.info().metadata else { return Ok(size) };
        let items: u128 = block.iter().map(|&extent| u128::from(extent)).product();
        if let Some([x, y, z]) = metadata.required_group_size.filter(|&required| required != block) {
            return Err(Error::Refused(format!(
                "the kernel was compiled for one block size; use `--block {x},{y},{z}`"
            )));
        }
        if let Some(most) = metadata.max_group_size.filter(|&most| items > most.into()) {
            return Err(Error::Refused(format!(
                "the block has {items} work-items, and the kernel was compiled for at most {most}; use a smaller one, or \
                 raise the limit (up to 1024) with `__launch_bounds__` or `amdgpu_flat_work_group_size`"
            )));
        }
        if metadata.uniform_group_size != 0 && (0..3).any(|axis| size[axis] % block[axis] != 0) {
            device
                .system
                .note("the last work-groups are partial, and the kernel was compiled to assume that none is".into());
        }
        Ok(size)
    }

    fn with_hidden_arguments(&self, mut bytes: Vec<u8>, dispatch: &Dispatch, host: &Host) -> Result<Vec<u8>, Error> {
        use ValueKind::*;
        let kernel = dispatch.kernel.info();
        let grid = dispatch.grid_size;
        let block = dispatch.group_size;
        for argument in kernel.arguments() {
            let axis = |x: ValueKind| argument.kind as usize - x as usize;
            let value: u64 = match argument.kind {
                HiddenBlockCountX | HiddenBlockCountY | HiddenBlockCountZ => {
                    (grid[axis(HiddenBlockCountX)] / block[axis(HiddenBlockCountX)]).into()
                }
                HiddenGroupSizeX | HiddenGroupSizeY | HiddenGroupSizeZ => block[axis(HiddenGroupSizeX)].into(),
                HiddenRemainderX | HiddenRemainderY | HiddenRemainderZ => {
                    (grid[axis(HiddenRemainderX)] % block[axis(HiddenRemainderX)]).into()
                }
                HiddenGridDims => self.dimensions.into(),
                HiddenDynamicLdsSize => (dispatch.lds_bytes - kernel.descriptor.lds_bytes).into(),
                HiddenPrivateBase => PRIVATE_APERTURE >> 32,
                HiddenSharedBase => SHARED_APERTURE >> 32,
                HiddenQueuePtr => dispatch.queue,
                kind if let Some(address) = host.hidden_argument(kind) => address,
                _ => continue,
            };
            put(&mut bytes, argument.offset as usize, &value.to_le_bytes()[..argument.size.min(8) as usize])?;
        }
        let end = bytes.len().max(kernel.kernarg_bytes() as usize);
        put(&mut bytes, end, &[0; ARGUMENT_SLACK])?;
        Ok(bytes)
    }

    /// An AQL kernel dispatch packet.
    fn packet(&self, dispatch: &Dispatch) -> Vec<u8> {
        /// A kernel dispatch, with system-wide acquire and release.
        const HEADER: u16 = 2 | 2 << 9 | 2 << 11;
        let [x, y, z] = dispatch.group_size.map(|extent| extent as u16);
        let kernel = &dispatch.kernel;
        let shorts = [HEADER, self.dimensions, x, y, z, 0].into_iter().flat_map(u16::to_le_bytes);
        let words = dispatch.grid_size.into_iter().chain([dispatch.scratch_bytes, dispatch.lds_bytes]);
        let pointers = [kernel.program.base + kernel.info().descriptor_address, dispatch.arguments, 0, 0];
        shorts.chain(words.flat_map(u32::to_le_bytes)).chain(pointers.into_iter().flat_map(u64::to_le_bytes)).collect()
    }
}

pub(crate) fn name_of(buffer: &Allocation) -> String {
    match (&buffer.purpose.name, buffer.purpose.argument) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(index)) => format!("argument {index}"),
        (None, None) => format!("the allocation at {:#x}", buffer.address),
    }
}

/// Refuses a `--break` or `--print` that no wave could reach.
fn check_places(device: &Device, kernel: &Kernel) -> Result<(), Error> {
    device.system.options.breakpoints.iter().try_for_each(|place| place.addresses(kernel).map(drop))?;
    Ok(device.system.options.print.registers.iter().try_for_each(|print| print.check(kernel))?)
}

fn queue() -> Vec<u8> {
    let mut queue = vec![0; QUEUE_BYTES];
    let apertures = SHARED_APERTURE >> 32 | PRIVATE_APERTURE;
    queue[QUEUE_APERTURES..][..8].copy_from_slice(&apertures.to_le_bytes());
    queue
}

/// Copies `bytes` into new memory of the runtime, and gives its address.
fn place(memory: &Memory, name: &str, bytes: &[u8]) -> Result<u64, Error> {
    let allocation = memory.allocate(bytes.len() as u64, Purpose::runtime(name))?;
    allocation.write(allocation.address, bytes);
    Ok(allocation.address)
}

fn put(arguments: &mut Vec<u8>, offset: usize, value: &[u8]) -> Result<(), Error> {
    let end = offset + value.len();
    if end > MAX_ARGUMENT_BYTES {
        return Err(Error::Refused(format!(
            "the kernel claims over {MAX_ARGUMENT_BYTES} bytes of arguments; build it again"
        )));
    }
    arguments.resize(arguments.len().max(end), 0);
    arguments[offset..end].copy_from_slice(value);
    Ok(())
}
