//! The machine that programs see: one CPU, its GPUs, their memory pools and links, and the attributes of each.
//!
//! Sizes that limit a launch are the target's. Clock rates and bus widths only have to be plausible: they describe
//! no real card. The CPU cannot reach a GPU's own pool, so that every write to it passes through the runtime.

use wavetrap_isa::{Target, TargetId};
use wavetrap_machine::{AllocationKind, Purpose};

use crate::clock::now;
use crate::gpus::{Gpu, PCI_DOMAIN};
use crate::{host_heap, image_limits, process};

use crate::status::{Result, Status};
use Value::*;

pub const QUEUE_SIZES: std::ops::RangeInclusive<u32> = 64..=1 << 17;
pub const IMAGE_EXTENSION: u16 = 1;
pub const LOADER_EXTENSION: u16 = 0x201;
/// The handles of the GPU's instruction set and of its kind of wavefront.
pub const ISA: u64 = 0x15a0;
pub const WAVEFRONT: u64 = 0x15a1;
pub const PAGE: u64 = 4096;
const GROUP_ITEMS: u16 = 1024;
const NANOSECONDS: u64 = 1_000_000_000;
const KERNEL_CLOCK_HERTZ: u64 = 100_000_000;

/// An attribute, in the type that the caller has made room for.
pub enum Value {
    Bool(bool),
    U16(u16),
    U32(u32),
    U64(u64),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Bool(value) => vec![value.into()],
            U16(value) => value.to_ne_bytes().into(),
            U32(value) => value.to_ne_bytes().into(),
            U64(value) => value.to_ne_bytes().into(),
            Bytes(bytes) => bytes,
        }
    }

    fn text(text: &str, room: usize) -> Value {
        Bytes(text.bytes().chain(std::iter::repeat(0)).take(room).collect())
    }

    fn words(words: &[u32]) -> Value {
        Bytes(words.iter().flat_map(|word| word.to_ne_bytes()).collect())
    }

    fn extensions(ids: &[u16]) -> Value {
        let mut bits = vec![0; 128];
        ids.iter().for_each(|id| bits[usize::from(id / 8)] |= 1 << (id % 8));
        Bytes(bits)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Cpu,
    Gpu(Gpu),
}

/// A pool's handle serves as a region's too. What HIP calls uncached is fine-grained with extended scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    HostFine,
    HostUncached,
    Arguments,
    HostCoarse,
    Device(Gpu),
    DeviceUncached(Gpu),
    DeviceFine(Gpu),
    Lds(Gpu),
}

/// The way from one agent to another's memory.
pub struct Link {
    /// Otherwise it is PCIe.
    pub is_xgmi: bool,
    /// The NUMA distance, as the driver gives it.
    pub weight: u32,
}

impl Link {
    /// CDNA cards are all linked to each other. Other cards reach each other through the CPU's bus.
    pub fn between(one: Agent, other: Agent, target: Target) -> Link {
        match one.is_gpu() && other.is_gpu() {
            true if target.has_agprs() => Link { is_xgmi: true, weight: 15 },
            true => Link { is_xgmi: false, weight: 40 },
            false => Link { is_xgmi: false, weight: 20 },
        }
    }
}

impl Agent {
    pub fn all() -> impl Iterator<Item = Agent> {
        [Agent::Cpu].into_iter().chain(Gpu::visible().iter().copied().map(Agent::Gpu))
    }

    pub fn of(handle: u64) -> Result<Agent> {
        Agent::all().find(|agent| agent.handle() == handle).ok_or(Status::ERROR_INVALID_AGENT)
    }

    pub fn handle(self) -> u64 {
        0xa9e0 + u64::from(self.node())
    }

    /// In the driver's topology.
    pub fn node(self) -> u32 {
        self.gpu().map_or(0, Gpu::node)
    }

    pub fn gpu(self) -> Option<Gpu> {
        if let Agent::Gpu(gpu) = self { Some(gpu) } else { None }
    }

    pub fn is_gpu(self) -> bool {
        self != Agent::Cpu
    }

    /// HIP 5 knows no extended scope, and takes the last fine-grained pool of a GPU.
    pub fn pools(self) -> [Pool; 4] {
        match self {
            Agent::Cpu => [Pool::HostFine, Pool::HostUncached, Pool::Arguments, Pool::HostCoarse],
            Agent::Gpu(gpu) => [Pool::Device, Pool::DeviceUncached, Pool::DeviceFine, Pool::Lds].map(|pool| pool(gpu)),
        }
    }

    /// The older interface lists what an agent can reach, and not what it owns.
    pub fn regions(self) -> Vec<Pool> {
        match self {
            Agent::Cpu => self.pools().into(),
            Agent::Gpu(gpu) => {
                vec![Pool::Device(gpu), Pool::Lds(gpu), Pool::HostFine, Pool::Arguments, Pool::HostCoarse]
            }
        }
    }

    pub fn info(self, chip: TargetId, used_bytes: u64, attribute: u32) -> Option<Value> {
        let target = chip.target;
        let is_gpu = self.is_gpu();
        let gpu = |value: u32| U32(if is_gpu { value } else { 0 });
        let either = |for_gpu: u32, for_cpu: u32| U32(if is_gpu { for_gpu } else { for_cpu });

        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let product = || format!("wavetrap emulator ({target})");
        Some(match attribute {
            0 => Value::text(if is_gpu { target.name() } else { "host" }, 64), // NAME
            1 => Value::text(if is_gpu { "AMD" } else { "CPU" }, 64),          // VENDOR_NAME
            2 => gpu(1),                                                       // FEATURE: kernel dispatch
            3 => U32(1),                                                       // MACHINE_MODEL: large
            4 => either(0, 1),                                                 // PROFILE: base, full
            5 | 23 => U32(2),                                                  // rounding: to nearest
            6 => gpu(target.default_wave_size().lanes() as u32),               // WAVEFRONT_SIZE
            7..=11 if is_gpu => limit(attribute - 7, U32(u32::MAX))?,
            7 => Bytes(vec![0; 6]),
            9 => Value::words(&[0; 3]),
            8 | 10 | 11 => U32(0),
            12 => gpu(128),                                 // QUEUES_MAX
            13 => gpu(*QUEUE_SIZES.start()),                // QUEUE_MIN_SIZE
            14 => gpu(*QUEUE_SIZES.end()),                  // QUEUE_MAX_SIZE
            15 => U32(0),                                   // QUEUE_TYPE: multi
            16 | 0xa004 | 0xa112 => U32(self.node()),       // NODE, DRIVER_NODE_ID, DRIVER_UID
            17 => gpu(1),                                   // DEVICE
            18 => Value::words(&[16 << 10, 4 << 20, 0, 0]), // CACHE_SIZE
            19 => U64(if is_gpu { ISA } else { 0 }),        // ISA
            // HIP takes the alignment of `hipMallocPitch` from the image extension, and fails without it.
            20 if is_gpu => Value::extensions(&[IMAGE_EXTENSION, LOADER_EXTENSION]),
            0x3000..=0x300c => Value::words(&image_limits::attribute(target, attribute - 0x3000)),
            20 => Value::extensions(&[LOADER_EXTENSION]), // EXTENSIONS
            21 | 22 => U16(1),                            // VERSION_MAJOR, VERSION_MINOR
            24 => Bool(is_gpu),                           // FAST_F16_OPERATION
            0xa001 => U32(64),                            // CACHELINE_SIZE
            0xa002 | 0xa014 if is_gpu => U32(target.compute_units()), // COMPUTE_UNIT_COUNT, and the cooperative one
            0xa002 | 0xa014 => U32(cores()),
            0xa003 | 0xa008 => U32(1000), // MAX_CLOCK_FREQUENCY, MEMORY_MAX_FREQUENCY
            0xa006 => U32(self.gpu().map_or(0, Gpu::pci_location)), // BDFID
            0xa00f => gpu(PCI_DOMAIN.into()), // DOMAIN
            0xa007 => gpu(256),           // MEMORY_WIDTH
            0xa009 => Value::text(&if is_gpu { product() } else { "host".into() }, 64), // PRODUCT_NAME
            0xa00a => gpu(waves_per_unit(target)), // MAX_WAVES_PER_CU
            0xa00b => gpu(simds_per_unit(target)), // NUM_SIMDS_PER_CU
            0xa00c => gpu(dies(target)),  // NUM_SHADER_ENGINES: each die has some
            0xa00d => gpu(1),             // NUM_SHADER_ARRAYS_PER_SE
            0xa111 => gpu(dies(target)),  // NUM_XCC
            0xa119 | 0xa11b | 0xa124 => Bool(false), // PM4 emulation, expert scheduling, dma-buf
            0xa123 => U32(0),             // MAX_DATA_PREFETCH_REGIONS
            0xa00e => Bytes(vec![0; 16]), // HDP_FLUSH: no registers
            0xa010 => Bool(is_gpu && has_cooperative_queues(chip)), // COOPERATIVE_QUEUES
            0xa013 => Bool(false),        // SVM_DIRECT_HOST_ACCESS
            0xa011 => Value::text(&self.gpu().map_or("CPU-XX".into(), Gpu::uuid), 21), // UUID
            0xa015 => U64(capacity().saturating_sub(used_bytes)), // MEMORY_AVAIL
            0xa016 => U64(if is_gpu { KERNEL_CLOCK_HERTZ } else { NANOSECONDS }), // TIMESTAMP_FREQUENCY
            0xa10a => gpu(2),             // NUM_SDMA_ENG
            0xa113 => U64(Agent::Cpu.handle()), // NEAREST_CPU
            0xa114 | 0xa115 => U64(0),    // MEMORY_PROPERTIES, AQL_EXTENSIONS
            0xa116 | 0xa117 => U64(0),    // SCRATCH_LIMIT_MAX and _CURRENT: scratch is not reclaimed
            0xa118 => Bytes([now(), now(), now(), NANOSECONDS].map(u64::to_ne_bytes).concat()), // CLOCK_COUNTERS
            // Chip, watch points, revision, family, firmware, XGMI engines and IOMMU: none.
            0xa000 | 0xa005 | 0xa012 | 0xa107..=0xa109 | 0xa10b | 0xa110 => U32(0),
            _ => return None,
        })
    }

    pub fn pool_info(self, chip: TargetId, pool: Pool, attribute: u32) -> Option<Value> {
        const NEVER: u32 = 0;
        const BY_DEFAULT: u32 = 1;
        const ON_REQUEST: u32 = 2;
        let owner = pool.owner();
        let access = match pool {
            _ if owner == self => BY_DEFAULT,
            _ if self == Agent::Cpu => NEVER,
            Pool::Lds(_) => NEVER,
            Pool::HostFine | Pool::HostUncached | Pool::Arguments => BY_DEFAULT,
            _ => ON_REQUEST,
        };
        let link = (owner != self && access != NEVER).then(|| Link::between(self, owner, chip.target));
        Some(match (attribute, link) {
            (0, _) => U32(access),                   // ACCESS
            (1, link) => U32(link.is_some().into()), // NUM_LINK_HOPS
            // LINK_INFO: no latency or bandwidth; both sizes of atomics, and coherence; the type; the NUMA distance.
            (2, Some(link)) => Value::words(&[0, 0, 0, 0, 0x01_0101, if link.is_xgmi { 4 } else { 2 }, link.weight]),
            (2, None) => Bytes(Vec::new()),
            _ => return None,
        })
    }
}

impl Pool {
    pub fn of(handle: u64) -> Option<Pool> {
        Agent::all().flat_map(Agent::pools).find(|pool| pool.handle() == handle)
    }

    pub fn handle(self) -> u64 {
        let owner = self.owner();
        let index = owner.pools().iter().take_while(|&&pool| pool != self).count();
        0x9001 + 0x10 * u64::from(owner.node()) + index as u64
    }

    pub fn owner(self) -> Agent {
        match self {
            Pool::HostFine | Pool::HostUncached | Pool::Arguments | Pool::HostCoarse => Agent::Cpu,
            Pool::Device(gpu) | Pool::DeviceUncached(gpu) | Pool::DeviceFine(gpu) | Pool::Lds(gpu) => Agent::Gpu(gpu),
        }
    }

    /// `None` if nothing can be allocated from it.
    pub fn kind(self) -> Option<AllocationKind> {
        match self {
            Pool::Arguments => Some(AllocationKind::Runtime),
            Pool::Device(_) => Some(AllocationKind::Device),
            Pool::Lds(_) => None,
            _ => Some(AllocationKind::HostVisible),
        }
    }

    /// Says whose its memory is, and how that is cached.
    pub fn purpose(self) -> Purpose {
        let is_uncached = matches!(self, Pool::HostUncached | Pool::DeviceUncached(_));
        Purpose { gpu: self.owner().gpu().and_then(Gpu::label), is_uncached, ..Purpose::default() }
    }

    pub fn global_flags(self) -> u32 {
        const ARGUMENTS: u32 = 1;
        const FINE: u32 = 2;
        const COARSE: u32 = 4;
        const EXTENDED_SCOPE: u32 = 8;
        match self {
            Pool::HostFine | Pool::DeviceFine(_) => FINE,
            // AMD's has only the second flag, for which HIP 5 aborts. Later ones look at that flag first.
            Pool::HostUncached | Pool::DeviceUncached(_) => FINE | EXTENDED_SCOPE,
            Pool::Arguments => ARGUMENTS | FINE,
            Pool::HostCoarse | Pool::Device(_) => COARSE,
            Pool::Lds(_) => 0,
        }
    }

    /// The attributes of pools and of regions have the same numbers where both have them.
    pub fn info(self, chip: TargetId, attribute: u32) -> Option<Value> {
        let is_global = self.kind().is_some();
        let global = |value: u64| U64(if is_global { value } else { 0 });
        Some(match attribute {
            0 => U32(if is_global { 0 } else { 3 }),                    // SEGMENT
            1 => U32(self.global_flags()),                              // GLOBAL_FLAGS
            2 if !is_global => U64(chip.target.max_lds_bytes().into()), // SIZE
            2 | 4 | 16 => global(capacity()),                           // SIZE, ALLOC_MAX_SIZE
            5 => Bool(is_global),                                       // RUNTIME_ALLOC_ALLOWED
            6 | 7 | 18 => global(PAGE),                                 // the granules and the alignment
            15 | 0xa000 => Bool(self.owner() == Agent::Cpu),            // ACCESSIBLE_BY_ALL, HOST_ACCESSIBLE
            17 => U32(self.owner().is_gpu().into()),                    // LOCATION
            0xa001 => U64(0),                                           // BASE
            0xa002 => U32(256),                                         // BUS_WIDTH
            0xa003 => U32(1000),                                        // MAX_CLOCK_FREQUENCY
            _ => return None,
        })
    }
}

/// The work-group's extents and size, the grid's extents and size, and the number of fbarriers.
fn limit(index: u32, grid_items: Value) -> Option<Value> {
    let group_extents = Bytes([GROUP_ITEMS.to_ne_bytes(); 3].concat());
    let limits = [group_extents, U32(GROUP_ITEMS.into()), Value::words(&[u32::MAX; 3]), grid_items, U32(32)];
    limits.into_iter().nth(index as usize)
}

pub fn waves_per_unit(target: Target) -> u32 {
    if !target.has_wave64() {
        64
    } else if target.pairs_compute_units() || target.has_unified_vgprs() {
        32
    } else {
        40
    }
}

pub fn simds_per_unit(target: Target) -> u32 {
    if target.pairs_compute_units() { 2 } else { 4 }
}

/// How many compute dies (XCCs) a card has.
pub fn dies(target: Target) -> u32 {
    target.compute_units().checked_div(target.compute_units_per_die()).unwrap_or(1)
}

pub fn has_cooperative_queues(chip: TargetId) -> bool {
    chip.target.has_cooperative_launch()
}

pub fn isa_name(chip: TargetId) -> String {
    format!("amdgcn-amd-amdhsa--{chip}")
}

pub fn isa_info(chip: TargetId, attribute: u32) -> Option<Value> {
    let name = isa_name(chip);
    let flags = |flags: &[bool]| Bytes(flags.iter().map(|&flag| flag.into()).collect());
    Some(match attribute {
        // AMD's counts and writes the terminator, and its clients rely on that.
        0 => U32(name.len() as u32 + 1),                          // NAME_LENGTH
        1 => Value::text(&name, name.len() + 1),                  // NAME
        2 => U32(1),                                              // CALL_CONVENTION_COUNT
        3 => U32(chip.target.default_wave_size().lanes() as u32), // its wavefront size
        4 => U32(waves_per_unit(chip.target)),                    // its wavefronts for each compute unit
        5 => flags(&[false, true]),                               // MACHINE_MODELS
        6 => flags(&[true, false]),                               // PROFILES
        7 | 8 => flags(&[false, false, true]),                    // rounding modes
        9 => Bool(true),                                          // FAST_F16_OPERATION
        12..=14 => limit(attribute - 12, U64(u64::MAX))?,
        16 | 17 => limit(attribute - 13, U64(u64::MAX))?,
        _ => return None,
    })
}

pub fn system_info(chip: TargetId, attribute: u32) -> Option<Value> {
    Some(match attribute {
        0 | 1 | 0x207 => U16(1), // the versions: 1.1, and AMD's 1.6
        0x208 => U16(6),
        2 => U64(now()),                                              // TIMESTAMP
        3 => U64(NANOSECONDS),                                        // TIMESTAMP_FREQUENCY
        4 => U64(u64::MAX),                                           // SIGNAL_MAX_WAIT
        5 => U32(0),                                                  // ENDIANNESS: little
        6 => U32(1),                                                  // MACHINE_MODEL: large
        7 => Value::extensions(&[IMAGE_EXTENSION, LOADER_EXTENSION]), // EXTENSIONS
        0x200 => U64(c"wavetrap".as_ptr() as u64),                    // BUILD_VERSION
        // SVM_SUPPORTED. See `hip::managed` for why the runtimes of HIP and OpenCL are told otherwise.
        0x201 => Bool(
            host_heap::is_open_to(chip) && ![process::HIP_LIBRARY, "libamdocl"].into_iter().any(process::has_library),
        ),
        0x202 => Bool(host_heap::is_open_to(chip)), // SVM_ACCESSIBLE_BY_DEFAULT
        0x203 | 0x204 => Bool(false),               // MWAITX, dma-buf
        0x209 | 0x20a => Bool(false),               // fabric handles, dma-buf of host memory
        0x205 => Bool(true),                        // VIRTUAL_MEM_API_SUPPORTED
        0x206 => Bool(chip.xnack == Some(true)),    // XNACK_ENABLED
        _ => return None,
    })
}

/// The machine's RAM.
pub fn capacity() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram * u64::from(machine.mem_unit)
}
