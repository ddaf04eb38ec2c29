//! One range of memory that kernels may use.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::AllocationKind;
use super::arena::Lease;
use super::pages::PAGE;
use crate::note::Note;

const HEAP_NAME: &str = "device heap";
const HOST_BLOCK_NAME: &str = "host block";

/// What an allocation is for.
#[derive(Clone, Debug, Default)]
pub struct Purpose {
    pub kind: AllocationKind,
    /// The kernel argument or variable, for messages.
    pub name: Option<String>,
    /// Its position among the kernel's arguments, from 0.
    pub argument: Option<u32>,
    /// This many bytes at the start cannot be written by a kernel. In a code object, the host can still change
    /// them between dispatches, with a copy or with one of its runtime's kernels.
    pub read_only_bytes: u64,
    /// It has defined content from the start.
    pub is_written: bool,
    /// The GPU that has it, if the machine has several. The kernels of any other must be [admitted](Allocation::admit).
    pub gpu: Option<u8>,
    /// No GPU keeps it in a cache.
    pub is_uncached: bool,
}

impl Purpose {
    /// Memory that the runtime fills in and names itself.
    pub fn runtime(name: &str) -> Purpose {
        Purpose { kind: AllocationKind::Runtime, name: Some(name.into()), is_written: true, ..Purpose::default() }
    }

    /// Memory behind a kernel's own `malloc`.
    pub fn heap() -> Purpose {
        Purpose { name: Some(HEAP_NAME.into()), ..Purpose::default() }
    }

    /// A block of the host's `malloc`, which kernels can use with XNACK.
    pub fn host_block() -> Purpose {
        Purpose { kind: AllocationKind::HostVisible, ..Purpose::runtime(HOST_BLOCK_NAME) }
    }

    pub fn is_host_block(&self) -> bool {
        self.name.as_deref() == Some(HOST_BLOCK_NAME)
    }

    pub fn is_heap(&self) -> bool {
        self.name.as_deref() == Some(HEAP_NAME)
    }
}

#[derive(Debug)]
pub struct Allocation {
    /// Counts the allocations of one [`Memory`](super::Memory), from 0.
    pub id: u64,
    pub address: u64,
    pub size: u64,
    pub purpose: Purpose,
    /// What the observers of all workers keep about this allocation.
    pub shadow: Note,
    /// Set once an allocator has divided it: what the observers know of its pieces.
    pub pieces: Note,
    /// `None` for memory that belongs to the host program.
    pub(super) slot: Option<Range<u64>>,
    /// Keeps its pages mapped. The parts of one block share it.
    pub(super) lease: Option<Arc<Lease>>,
    pub(super) freed: AtomicBool,
    has_filler: AtomicBool,
    /// A bit for each GPU that has been admitted.
    peers: AtomicU8,
    /// See [`Allocation::interest`].
    pub(super) interest: Arc<()>,
}

impl Allocation {
    pub(super) fn new(id: u64, address: u64, size: u64, purpose: Purpose, lease: Option<Arc<Lease>>) -> Allocation {
        Allocation {
            id,
            address,
            size,
            purpose,
            shadow: Note::default(),
            pieces: Note::default(),
            slot: lease.as_ref().map(|lease| lease.slot.range()),
            lease,
            freed: AtomicBool::new(false),
            has_filler: AtomicBool::new(false),
            peers: AtomicU8::new(0),
            interest: Arc::default(),
        }
    }

    /// What is remembered after a free. It holds neither pages nor a shadow.
    pub(super) fn remains(&self) -> Allocation {
        let bare = Allocation::new(self.id, self.address, self.size, self.purpose.clone(), None);
        Allocation { slot: self.slot.clone(), freed: AtomicBool::new(true), ..bare }
    }

    /// Lives while the allocation does, and for some thousand frees after it. Details such as the host's call stacks are
    /// worth keeping for so long.
    pub fn interest(&self) -> Weak<()> {
        Arc::downgrade(&self.interest)
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    #[inline]
    pub fn is_freed(&self) -> bool {
        self.freed.load(Ordering::Relaxed)
    }

    /// Whether its unwritten bytes can be told by their content.
    #[inline]
    pub fn has_filler(&self) -> bool {
        self.has_filler.load(Ordering::Relaxed)
    }

    pub fn note_filler(&self) {
        self.has_filler.store(true, Ordering::Relaxed);
    }

    /// Lets the kernels of more GPUs use it. `gpus` has a bit for each.
    pub fn admit(&self, gpus: u8) {
        self.peers.fetch_or(gpus, Ordering::Relaxed);
    }

    /// A bit for each GPU that has been admitted.
    pub fn peers(&self) -> u8 {
        self.peers.load(Ordering::Relaxed)
    }

    /// Whether a kernel on this GPU can use it.
    pub fn is_open_to(&self, gpu: Option<u8>) -> bool {
        self.purpose.gpu.zip(gpu).is_none_or(|(owner, gpu)| owner == gpu || self.peers() >> gpu & 1 != 0)
    }

    /// Whether it belongs to the host program, or was placed at an address from another process.
    pub fn is_lent(&self) -> bool {
        self.slot.is_none()
    }

    /// Whether the host may change it while a kernel runs.
    #[inline]
    pub fn is_host_visible(&self) -> bool {
        matches!(self.purpose.kind, AllocationKind::HostVisible | AllocationKind::Runtime)
    }

    #[inline]
    pub fn contains(&self, address: u64, bytes: u64) -> bool {
        address >= self.address && address.checked_add(bytes).is_some_and(|end| end <= self.end())
    }

    /// How far `address` is outside; 0 inside and at the end.
    pub fn distance_to(&self, address: u64) -> u64 {
        self.address.saturating_sub(address).max(address.saturating_sub(self.end()))
    }

    /// Where a card's mapping would end.
    pub fn page_end(&self) -> u64 {
        self.end().next_multiple_of(PAGE)
    }

    /// Fails, and copies nothing, unless the whole range is inside.
    #[inline]
    pub fn read(&self, address: u64, out: &mut [u8]) -> Option<()> {
        self.is_usable(address, out.len()).then(|| {
            // SAFETY: the range is inside this allocation, which is mapped, and `out` is no guest memory.
            unsafe { std::ptr::copy_nonoverlapping(address as *const u8, out.as_mut_ptr(), out.len()) }
        })
    }

    /// Fails, and copies nothing, unless the whole range is inside. The host may write read-only parts.
    pub fn write(&self, address: u64, data: &[u8]) -> Option<()> {
        self.is_usable(address, data.len()).then(|| {
            // SAFETY: as in `read`.
            unsafe { std::ptr::copy_nonoverlapping(data.as_ptr(), address as *mut u8, data.len()) }
        })
    }

    /// Changes 4 or 8 aligned bytes atomically, and gives the old value.
    pub fn update(&self, address: u64, bytes: u8, change: impl Fn(u64) -> u64) -> Option<u64> {
        let order = Ordering::SeqCst;
        (self.is_usable(address, bytes.into()) && address.is_multiple_of(bytes.into())).then_some(())?;
        // SAFETY: the bytes are aligned, and inside this allocation, which is mapped.
        unsafe {
            match bytes {
                4 => {
                    Some(AtomicU32::from_ptr(address as _).update(order, order, |old| change(old.into()) as u32).into())
                }
                8 => Some(AtomicU64::from_ptr(address as _).update(order, order, change)),
                _ => None,
            }
        }
    }

    /// Lends all of it as a slice, to be filled or saved without a copy.
    ///
    /// # Safety
    /// It must be live, and nothing else may use it meanwhile: no kernel, and no other thread.
    pub unsafe fn with_bytes<T>(&self, action: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the range is mapped, and the caller vouches that this is the only access.
        action(unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.size as usize) })
    }

    #[inline]
    fn is_usable(&self, address: u64, bytes: usize) -> bool {
        self.contains(address, bytes as u64) && !self.is_freed()
    }
}
