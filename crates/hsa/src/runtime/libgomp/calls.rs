//! Changes the program's calls of libgomp, and finds the plan for a block that libgomp asks for.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Mutex;

use wavetrap_system::Check;

use super::block::{BlockPlan, Item, Layout};
use super::clauses::{self, Clauses};
use crate::locks::lock;
use crate::process::{self, ClientFunction};
use crate::runtime::{Runtime, stacks};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Construct {
    Target,
    TargetData,
    TargetEnterOrExit,
    AccCompute,
    AccData,
    AccEnter,
}

/// The arguments of a call that maps variables.
pub struct MapCall<'a> {
    pub construct: Construct,
    /// The return address.
    pub caller: u64,
    /// OpenMP's device number, or the complement of OpenACC's flags.
    pub device: i32,
    pub flags: u32,
    pub has_dependencies: bool,
    pub addresses: &'a mut [u64],
    pub sizes: &'a [u64],
    pub kinds: &'a [u16],
}

/// A call that maps its variables at once, and what must live as long as it runs.
struct Current {
    caller: u64,
    plan: BlockPlan,
    kinds: Vec<u16>,
    _copies: Vec<Vec<u8>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Current>> = const { RefCell::new(None) };
}

/// Of calls whose variables are mapped later, by any thread. Nothing tells when that is over, so they are kept.
static DEFERRED_PLANS: Mutex<BTreeSet<BlockPlan>> = Mutex::new(BTreeSet::new());
static DEFERRED_KINDS: Mutex<BTreeSet<Box<[u16]>>> = Mutex::new(BTreeSet::new());

/// Gives the list of kinds that libgomp should get in place of the program's, if the call maps something to the GPU.
pub fn space_out(call: MapCall) -> Option<*const u16> {
    const NO_WAIT: u32 = 1;
    const EXIT_DATA: u32 = 2;
    (call.flags & EXIT_DATA == 0).then_some(())?;
    let is_present = presence_test(&call)?;
    // On the host everything is present, this variable too. Asking also starts the device.
    (!is_present(&raw const DEFERRED_PLANS as u64)).then_some(())?;
    Runtime::existing().ok().filter(|runtime| runtime.system.options.checks.has(Check::Bounds))?;
    if call.flags & NO_WAIT != 0 || call.has_dependencies { defer(&call) } else { begin(call, is_present) }
}

fn begin(call: MapCall, is_present: impl Fn(u64) -> bool) -> Option<*const u16> {
    CURRENT.try_with(RefCell::take).ok()?;
    let mut addresses = call.addresses.to_vec();
    let mut kinds = call.kinds.to_vec();
    let copies = map_private_values(&mut addresses, call.sizes, &mut kinds);
    let plan =
        plan_for(call.construct, &Clauses { addresses: &addresses, sizes: call.sizes, kinds: &kinds }, is_present)?;
    let plan = plan.unspaced_if_alone(kinds.iter().copied().map(clauses::alignment_of).max()?);
    raise_alignments(&mut kinds, plan.spacing);
    // The list of addresses is made for each call, and libgomp writes to it too.
    call.addresses.copy_from_slice(&addresses);
    let current = Current { caller: call.caller, plan, kinds, _copies: copies };
    Some(CURRENT.with_borrow_mut(|slot| slot.insert(current).kinds.as_ptr()))
}

/// What is present now may be gone by the time that the variables are mapped, so the plan counts on nothing.
fn defer(call: &MapCall) -> Option<*const u16> {
    let clauses = Clauses { addresses: call.addresses, sizes: call.sizes, kinds: call.kinds };
    let plan = plan_for(call.construct, &clauses, |_| false)?;
    let mut kinds: Box<[u16]> = call.kinds.into();
    raise_alignments(&mut kinds, plan.spacing);
    lock(&DEFERRED_PLANS).insert(plan);
    let mut kept = lock(&DEFERRED_KINDS);
    kept.insert(kinds.clone());
    kept.get(&kinds).map(|kinds| kinds.as_ptr())
}

fn plan_for(construct: Construct, clauses: &Clauses, is_present: impl Fn(u64) -> bool) -> Option<BlockPlan> {
    let table = Item::Private { alignment: 8, bytes: 8 * clauses.kinds.len() as u64 };
    let table = (construct == Construct::Target).then_some(table);
    BlockPlan::new(table.into_iter().chain(clauses.items(is_present)?).collect())
}

/// A `firstprivate` value keeps its own, since libgomp may copy it to the host's stack with that alignment.
fn raise_alignments(kinds: &mut [u16], spacing: u64) {
    for word in kinds.iter_mut().filter(|word| clauses::kind_of(**word) != clauses::FIRST_PRIVATE) {
        *word = (spacing.ilog2() as u16) << 8 | *word & 0xff;
    }
}

/// Turns each `firstprivate` value into a copy that is mapped `to` the device, which means the same and can be spaced out.
fn map_private_values(addresses: &mut [u64], sizes: &[u64], kinds: &mut [u16]) -> Vec<Vec<u8>> {
    let mut copies = Vec::new();
    for index in 0..kinds.len() {
        let is_private = clauses::kind_of(kinds[index]) == clauses::FIRST_PRIVATE;
        let is_attached = kinds.get(index + 1).is_some_and(|&next| clauses::kind_of(next) == clauses::ATTACH);
        if !is_private || is_attached || addresses[index] == 0 || sizes[index] == 0 {
            continue;
        }
        let size = sizes[index] as usize;
        let alignment = clauses::alignment_of(kinds[index]) as usize;
        let mut copy = vec![0u8; size + alignment];
        let value = &mut copy[..];
        let offset = value.as_ptr().align_offset(alignment);
        // SAFETY: the program has given that many bytes for libgomp to copy.
        unsafe { value[offset..].as_mut_ptr().copy_from(addresses[index] as *const u8, size) };
        addresses[index] = value[offset..].as_mut_ptr() as u64;
        kinds[index] = kinds[index] & 0xff00 | u16::from(clauses::TO);
        copies.push(copy);
    }
    copies
}

/// Asks libgomp whether a host address is mapped on the call's device. `None` if the call is meant for the host.
fn presence_test(call: &MapCall) -> Option<Box<dyn Fn(u64) -> bool>> {
    const DEFAULT_DEVICE: i32 = -1;
    const ACC_ON_HOST: i32 = 1;
    static ACC_IS_PRESENT: ClientFunction = ClientFunction::new("libgomp", "acc_is_present");
    static OMP_IS_PRESENT: ClientFunction = ClientFunction::new("libgomp", "omp_target_is_present");
    static OMP_DEFAULT_DEVICE: ClientFunction = ClientFunction::new("libgomp", "omp_get_default_device");
    // SAFETY: those are the types that the two standards give the functions.
    unsafe {
        if matches!(call.construct, Construct::AccCompute | Construct::AccData | Construct::AccEnter) {
            let test = ACC_IS_PRESENT.typed::<extern "C" fn(u64, usize) -> i32>()?;
            let flags = !call.device;
            return (flags & ACC_ON_HOST == 0).then(|| Box::new(move |address| test(address, 1) != 0) as _);
        }
        let test = OMP_IS_PRESENT.typed::<extern "C" fn(u64, i32) -> i32>()?;
        let default_device = OMP_DEFAULT_DEVICE.typed::<extern "C" fn() -> i32>()?;
        let device = if call.device == DEFAULT_DEVICE { default_device() } else { call.device };
        (device >= 0).then(|| Box::new(move |address| test(address, device) != 0) as _)
    }
}

/// The layout of the block of `size` bytes that this thread is allocating, if it is one that was spaced out.
pub fn layout_of(size: u64) -> Option<Layout> {
    let current = CURRENT.try_with(|current| {
        let current = current.borrow();
        let Current { caller, plan, .. } = current.as_ref()?;
        plan.layout(size).filter(|_| stacks::entry().is_some_and(|(call, _)| call == *caller))
    });
    let deferred = || {
        let layouts: Vec<_> = lock(&DEFERRED_PLANS).iter().filter_map(|plan| plan.layout(size)).collect();
        let mut layouts = layouts.into_iter();
        let first = layouts.next()?;
        layouts.try_fold(first, Layout::covering)
    };
    current.ok().flatten().or_else(deferred).filter(|_| is_mapping())
}

/// The function that maps variables is libgomp's own. Its other allocations come straight from exported ones.
fn is_mapping() -> bool {
    stacks::calls_in("libgomp.so").first().is_some_and(|&call| process::function_at(call).is_none())
}
