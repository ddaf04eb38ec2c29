//! Makes HIP answer for managed memory as it does on a card with HMM.
//!
//! HIP is told that the GPU has no HMM. It would otherwise map managed buffers by itself, side by side, and their overruns
//! and uses after free would go unseen. It then checks advice and prefetches and ignores them, so they are noted here.

use super::real::{self, Handle, HipStatus, NOT_INITIALIZED, SUCCESS};
use super::versions::stand_ins;
use crate::runtime::Runtime;
use crate::runtime::advice::{Advice, Said};

const CPU: i32 = -1;
const NO_DEVICE: i32 = -2;
const MOST_DEVICES: i32 = 64;
/// `hipDeviceAttributeConcurrentManagedAccess` and `hipDeviceAttributeManagedMemory`.
const DEVICE_ATTRIBUTES: [u32; 2] = [9, 24];
/// Where `hipDeviceProp_t` has the same two, before HIP 6 and since.
const OLD_PROPERTIES: [usize; 2] = [780, 772];
const PROPERTIES: [usize; 2] = [676, 652];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Managed,
    ReadMostly,
    PreferredLocation,
    AccessedBy(i32),
    LastPrefetch,
    CoarseGrain,
}

static ADVICE: Advice<Key> = Advice::new();

/// `hipMemLocation`
#[derive(Clone, Copy)]
#[repr(C)]
struct Location {
    kind: u32,
    id: i32,
}

impl Location {
    fn device(self) -> i32 {
        if self.kind == 1 { self.id } else { CPU }
    }
}

/// Defines functions that call HIP's own, and then do something more if that has succeeded.
macro_rules! followed {
    ($($name:ident($($parameter:ident: $type:ty),*) = $more:expr;)+) => {
        stand_ins! {$(
            $name($($parameter: $type),*) = {
                let status = real::call!($name($($parameter: $type),*) -> HipStatus).unwrap_or(NOT_INITIALIZED);
                if status == SUCCESS {
                    $more
                }
                status
            };
        )+}
    };
}

followed! {
    hipDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) =
        if DEVICE_ATTRIBUTES.contains(&attribute) { put(value, &[1]) };
    hipGetDeviceProperties(properties: *mut i32, device: i32) = switch_on(properties, OLD_PROPERTIES);
    hipGetDevicePropertiesR0000(properties: *mut i32, device: i32) = switch_on(properties, OLD_PROPERTIES);
    hipGetDevicePropertiesR0600(properties: *mut i32, device: i32) = switch_on(properties, PROPERTIES);

    hipMemAdvise(address: u64, size: u64, advice: u32, device: i32) = advise(address, size, advice, device);
    hipMemAdvise_v2(address: u64, size: u64, advice: u32, to: Location) = advise(address, size, advice, to.device());
    hipMemPrefetchAsync(address: u64, size: u64, device: i32, stream: Handle) =
        ADVICE.set(address, size, Key::LastPrefetch, Some(device.into()));
    hipMemPrefetchAsync_v2(address: u64, size: u64, to: Location, flags: u32, stream: Handle) =
        ADVICE.set(address, size, Key::LastPrefetch, Some(to.device().into()));
}

// HIP refuses what we have no answer for, and so sets the thread's last error.
stand_ins! {
    hipMemRangeGetAttribute(data: *mut i32, room: usize, attribute: u32, address: u64, size: u64) =
        match answer(data, room, attribute, address, size) {
            Some(()) => SUCCESS,
            None => real::call!(hipMemRangeGetAttribute(
                data: *mut i32, room: usize, attribute: u32, address: u64, size: u64
            ) -> HipStatus).unwrap_or(NOT_INITIALIZED),
        };
    hipMemRangeGetAttributes(
        data: *const *mut i32, rooms: *const usize, attributes: *const u32, count: usize, address: u64, size: u64
    ) = {
        let has_lists = count > 0 && !data.is_null() && !rooms.is_null() && !attributes.is_null();
        // SAFETY: the program vouches for its three lists, as it would to HIP.
        let answers = |index| unsafe { answer(*data.add(index), *rooms.add(index), *attributes.add(index), address, size) };
        match has_lists && (0..count).all(|index| answers(index).is_some()) {
            true => SUCCESS,
            false => real::call!(hipMemRangeGetAttributes(
                data: *const *mut i32, rooms: *const usize, attributes: *const u32, count: usize, address: u64, size: u64
            ) -> HipStatus).unwrap_or(NOT_INITIALIZED),
        }
    };
}

/// Follows `hipMallocManaged`, whose buffer may have the address of an earlier one.
pub fn allocated(result: *mut u64, size: usize, status: HipStatus) -> HipStatus {
    if status == SUCCESS {
        // SAFETY: HIP has just written there.
        let address = unsafe { result.read_unaligned() };
        ADVICE.clear(address, size as u64);
        ADVICE.set(address, size as u64, Key::Managed, Some(1));
    }
    status
}

fn put(place: *mut i32, values: &[i32]) {
    // SAFETY: the program has given this place for the result of its call.
    unsafe { place.cast::<u8>().copy_from(values.as_ptr().cast(), size_of_val(values)) }
}

fn switch_on(properties: *mut i32, offsets: [usize; 2]) {
    offsets.into_iter().for_each(|offset| put(properties.wrapping_byte_add(offset), &[1]));
}

/// Each `hipMemoryAdvise` that sets something is followed by the one that takes it back.
fn advise(address: u64, size: u64, advice: u32, device: i32) {
    let (key, value, first) = match advice {
        1 | 2 => (Key::ReadMostly, 1, 1),
        3 | 4 => (Key::PreferredLocation, device, 3),
        5 | 6 => (Key::AccessedBy(device), 1, 5),
        100 | 101 => (Key::CoarseGrain, 1, 100),
        _ => return,
    };
    ADVICE.set(address, size, key, (advice == first).then_some(value.into()));
}

/// `attribute` is a `hipMemRangeAttribute`, and `room` counts bytes.
fn answer(data: *mut i32, room: usize, attribute: u32, address: u64, size: u64) -> Option<()> {
    const MIXED_GRAINS: i64 = 2;
    let runtime = Runtime::existing().ok().filter(|runtime| runtime.is_unified(address, size))?;
    let said = |key| ADVICE.get(address, size, key);
    // HIP knows the grain of the other memory that it has allocated or registered.
    let has_our_grain = || said(Key::Managed) != Said::Nothing || runtime.memory.find(address, |_| {}).is_none();
    let value = match attribute {
        _ if data.is_null() || room == 0 || !room.is_multiple_of(4) => return None,
        3 => {
            let devices = (0..MOST_DEVICES).chain([CPU]).filter(|&device| said(Key::AccessedBy(device)).or(0) == 1);
            put(data, &devices.chain(std::iter::repeat(NO_DEVICE)).take(room / 4).collect::<Vec<_>>());
            return Some(());
        }
        _ if room != 4 => return None,
        1 => said(Key::ReadMostly).or(0),
        2 => said(Key::PreferredLocation).or(NO_DEVICE.into()),
        4 => said(Key::LastPrefetch).or(NO_DEVICE.into()),
        100 if said(Key::CoarseGrain) == Said::Mixed => MIXED_GRAINS,
        100 if has_our_grain() => said(Key::CoarseGrain).or(0),
        _ => return None,
    };
    put(data, &[value as i32]);
    Some(())
}
