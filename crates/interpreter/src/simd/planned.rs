//! The scattered loads and stores of compiled code. If their offsets never change, how to move them is planned once.
//!
//! Compiled code has tested the bounds of all lanes, and loads into rows of its own. So a load ignores EXEC. With
//! known offsets, it may read any byte between its lowest and its highest.

use std::arch::x86_64::*;
use std::cell::Cell;

use wavetrap_compiler::{Move, MoveFunction, PlannedMove};
use wavetrap_machine::{Chunk, SimdLevel};

use super::mover::{Layout, words_in};
use super::mover_avx2::{self, Rows};

const WINDOW_BYTES: u32 = 16;
/// With more for eight lanes, loading each lane is as fast.
const MOST_WINDOWS: usize = 4;
/// A multiple of the usual numbers of waves in a work-group.
const PERIOD: usize = 8;
const LINE_BYTES: u32 = 64;

struct Plan {
    how: Move,
    /// Of a load of narrow elements: equally many for each eight lanes. Empty if the lanes lie too far apart.
    windows: Vec<Window>,
    /// Every other sixteen lanes have the addresses of those before, as they do for the operands of gfx11's WMMA.
    repeats_sixteen: bool,
    lookahead: Option<Lookahead>,
}

impl Plan {
    /// # Safety
    /// `rows` must be as for a [`MoveFunction`].
    #[inline(always)]
    unsafe fn offsets(&self, rows: *const Chunk) -> &[Chunk; 2] {
        // SAFETY: the caller vouches for the place.
        self.how.offsets.as_ref().unwrap_or_else(|| unsafe { &*rows.sub(2).cast() })
    }
}

/// Sixteen bytes in which some of eight lanes have their element.
#[derive(Clone, Copy)]
struct Window {
    offset: u32,
    /// For each byte of the lanes' words, which of the sixteen it gets. With the top bit set it gets none.
    choices: [u8; 32],
}

/// Asks for the cache lines of a tile ahead of time. The host does not, since a tile's rows lie in different pages.
///
/// The waves of a work-group take turns, and each moves on by the same distance. So the base of every `PERIOD`-th
/// load does too.
struct Lookahead {
    lines: Vec<u32>,
    bases: [Cell<usize>; PERIOD],
    count: Cell<usize>,
    last_step: Cell<usize>,
}

pub(super) fn plan(how: Move, level: SimdLevel) -> PlannedMove {
    let of_load = how.offsets.as_ref().filter(|_| !how.is_store);
    let offsets = of_load.map(|chunks| &Chunk::words(chunks)[..32 * usize::from(how.halves)]);
    let plan = Plan {
        windows: offsets.filter(|_| how.bytes <= 4).and_then(|offsets| windows(offsets, how.bytes)).unwrap_or_default(),
        repeats_sixteen: offsets.is_some_and(|offsets| offsets.chunks(32).all(|half| half[..16] == half[16..])),
        lookahead: offsets.filter(|_| how.is_global).map(Lookahead::of),
        how,
    };
    macro_rules! load {
        ($bytes:literal, $windows:literal) => {
            if level == SimdLevel::Avx512 { load_avx512::<$bytes, $windows> } else { load_avx2::<$bytes, $windows> }
        };
    }
    let function: MoveFunction = match (plan.how.bytes, plan.windows.len() / (4 * usize::from(plan.how.halves))) {
        _ if plan.how.is_store => store,
        (1, 0) => load!(1, 0),
        (2, 0) => load!(2, 0),
        (4, 0) => load!(4, 0),
        (8, 0) => load!(8, 0),
        (12, 0) => load!(12, 0),
        (_, 0) => load!(16, 0),
        (_, 1) => load!(4, 1),
        (_, 2) => load!(4, 2),
        _ => load!(4, 4),
    };
    PlannedMove { function, plan: Box::new(plan) }
}

fn windows(offsets: &[u32], bytes: u8) -> Option<Vec<Window>> {
    let bytes = u32::from(bytes);
    let lowest = *offsets.iter().min()?;
    let last_start = (offsets.iter().max()? + bytes).checked_sub(WINDOW_BYTES).filter(|&start| start >= lowest)?;
    let unused = Window { offset: lowest, choices: [0x80; 32] };
    let mut eights = Vec::new();
    for eight in offsets.chunks(8) {
        let mut lanes = [0, 1, 2, 3, 4, 5, 6, 7];
        lanes.sort_by_key(|&lane| eight[lane]);
        let mut windows: Vec<Window> = Vec::new();
        for lane in lanes {
            if windows.last().is_none_or(|last| eight[lane] + bytes > last.offset + WINDOW_BYTES) {
                windows.push(Window { offset: eight[lane].min(last_start), ..unused });
            }
            let window = windows.last_mut()?;
            for byte in 0..bytes {
                window.choices[4 * lane + byte as usize] = (eight[lane] + byte - window.offset) as u8;
            }
        }
        eights.push(windows);
    }
    let count = eights.iter().map(Vec::len).max().filter(|&most| most <= MOST_WINDOWS)?.next_power_of_two();
    eights.iter_mut().for_each(|windows| windows.resize(count, unused));
    Some(eights.concat())
}

impl Lookahead {
    fn of(offsets: &[u32]) -> Lookahead {
        let mut lines = offsets.to_vec();
        lines.sort_unstable();
        lines.dedup_by_key(|offset| *offset / LINE_BYTES);
        Lookahead { lines, bases: Default::default(), count: Cell::new(0), last_step: Cell::new(0) }
    }

    #[inline(always)]
    fn prefetch(&self, base: *const u8) {
        let count = self.count.replace(self.count.get().wrapping_add(1));
        let step = base.addr().wrapping_sub(self.bases[count % PERIOD].replace(base.addr()));
        if self.last_step.replace(step) == step && step != 0 {
            for &line in &self.lines {
                // SAFETY: a prefetch never faults.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(base.wrapping_add(step).wrapping_add(line as usize).cast()) };
            }
        }
    }
}

/// # Safety
/// As for a [`MoveFunction`].
unsafe extern "C" fn store(base: *mut u8, rows: *mut Chunk, lanes: u64, plan: *const ()) {
    // SAFETY: the function was given out with a `Plan`, and the caller vouches for the places.
    unsafe {
        let plan = &*plan.cast::<Plan>();
        let layout = Layout { stride: 0, elements: 1, halves: plan.how.halves };
        mover_avx2::mover(true, plan.how.bytes)(base, plan.offsets(rows), lanes, rows, layout)
    }
}

/// # Safety
/// As for a [`MoveFunction`].
#[target_feature(enable = "avx2")]
unsafe extern "C" fn load_avx2<const BYTES: usize, const WINDOWS: usize>(
    base: *mut u8,
    rows: *mut Chunk,
    _: u64,
    plan: *const (),
) {
    // SAFETY: as in `store`.
    unsafe { load::<BYTES, WINDOWS, false>(base, rows, &*plan.cast()) }
}

/// # Safety
/// As for a [`MoveFunction`].
#[target_feature(enable = "avx512f,avx512vl")]
unsafe extern "C" fn load_avx512<const BYTES: usize, const WINDOWS: usize>(
    base: *mut u8,
    rows: *mut Chunk,
    _: u64,
    plan: *const (),
) {
    // SAFETY: as in `store`.
    unsafe { load::<BYTES, WINDOWS, true>(base, rows, &*plan.cast()) }
}

/// # Safety
/// As for a [`MoveFunction`], with the plan's number of windows and size of element. `IS_WIDE` needs AVX-512.
#[inline(always)]
unsafe fn load<const BYTES: usize, const WINDOWS: usize, const IS_WIDE: bool>(
    base: *const u8,
    rows: *mut Chunk,
    plan: &Plan,
) {
    let sixteens = 2 * usize::from(plan.how.halves);
    // SAFETY: the caller vouches for the rows.
    let offsets = Chunk::lanes(unsafe { plan.offsets(rows) });
    let mut sixteen = 0;
    while sixteen < sixteens {
        // SAFETY: the caller vouches for the places and for the CPU.
        unsafe {
            let low = eight::<BYTES, WINDOWS>(base, offsets, plan, 2 * sixteen);
            let high = eight::<BYTES, WINDOWS>(base, offsets, plan, 2 * sixteen + 1);
            let into = rows.cast::<[__m256i; 2]>().add(sixteen);
            put::<BYTES, IS_WIDE>(into, sixteens, low, high);
            if plan.repeats_sixteen {
                put::<BYTES, IS_WIDE>(into.add(1), sixteens, low, high);
            }
        }
        sixteen += 1 + usize::from(plan.repeats_sixteen);
    }
    if let Some(lookahead) = &plan.lookahead {
        lookahead.prefetch(base);
    }
}

/// The eight lanes numbered `index`.
///
/// # Safety
/// As for [`load`].
#[inline(always)]
unsafe fn eight<const BYTES: usize, const WINDOWS: usize>(
    base: *const u8,
    offsets: &[u32; 64],
    plan: &Plan,
    index: usize,
) -> Rows {
    // SAFETY: the caller vouches for the CPU and for the lanes, between which the windows lie.
    unsafe {
        if WINDOWS == 0 {
            return mover_avx2::gathered::<BYTES>(base, &offsets[8 * (index % 8)..]);
        }
        let mut words = _mm256_setzero_si256();
        for window in &plan.windows[WINDOWS * index..][..WINDOWS] {
            let bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128(base.add(window.offset as usize).cast()));
            let choices = _mm256_loadu_si256(window.choices.as_ptr().cast());
            words = _mm256_or_si256(words, _mm256_shuffle_epi8(bytes, choices));
        }
        [words; 4]
    }
}

/// Sixteen lanes of each register. Code that loads them as one vector would stall behind two stores.
///
/// # Safety
/// The registers must exist, `stride` apart. `IS_WIDE` needs AVX-512.
#[inline(always)]
unsafe fn put<const BYTES: usize, const IS_WIDE: bool>(into: *mut [__m256i; 2], stride: usize, low: Rows, high: Rows) {
    for word in 0..words_in(BYTES) {
        // SAFETY: the caller vouches for the registers and for the CPU.
        unsafe {
            let into = into.add(word * stride);
            if IS_WIDE {
                *into.cast() = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low[word]), high[word]);
            } else {
                *into = [low[word], high[word]];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a lane to its element.
    const PATTERNS: [fn(u32) -> u32; 6] = [
        |lane| lane ^ 8,
        |lane| lane / 16 * 200 + ((lane % 16) ^ 5),
        |lane| lane / 2 * 37 % 64 * 16 + lane % 2,
        |lane| lane % 16 * 33,
        |lane| lane * lane % 61 * 7,
        |lane| lane % 3,
    ];

    #[test]
    fn each_lane_loads_its_own_element() {
        let levels = [SimdLevel::Avx2, SimdLevel::Avx512].into_iter().filter(|&level| level <= SimdLevel::detect());
        for (level, halves) in levels.flat_map(|level| [(level, 1), (level, 2)]) {
            for (pattern, bytes) in PATTERNS.into_iter().flat_map(|it| [1, 2, 4, 8, 12, 16].map(|bytes| (it, bytes))) {
                let lanes = 32 * usize::from(halves);
                let offset = |lane: usize| pattern(lane as u32) as usize * usize::from(bytes);
                let end = (0..lanes).map(offset).max().unwrap() + usize::from(bytes);
                let mut memory: Vec<u8> = (0..end).map(|at| (at * 7 + at / 256) as u8).collect();
                let offsets = Some([0, 32].map(|first| Chunk::from_fn(|lane| offset(first + lane) as u32)));
                let planned = plan(Move { offsets, bytes, is_store: false, is_global: true, halves }, level);
                let mut rows = [Chunk([!0; 32]); 8];
                // SAFETY: the memory has every lane's element, and four registers fit the rows.
                unsafe { (planned.function)(memory.as_mut_ptr(), rows.as_mut_ptr(), !0, planned.plan_address()) };
                for lane in 0..lanes {
                    let words = (0..words_in(bytes.into())).map(|word| Chunk::words(&rows)[word * lanes + lane]);
                    let mut expected = memory[offset(lane)..][..bytes.into()].to_vec();
                    expected.resize(expected.len().max(4), 0);
                    assert_eq!(words.flat_map(u32::to_le_bytes).collect::<Vec<_>>(), expected);
                }
            }
        }
    }

    #[test]
    fn windows_lie_between_the_lowest_byte_and_the_highest() {
        let offsets: Vec<u32> = (0..32).map(|lane| 6 + lane / 4 * 100 + lane % 4 * 2).collect();
        let found = windows(&offsets, 2).unwrap();
        assert_eq!(found.len(), 8);
        assert!(found.iter().all(|window| window.offset >= 6 && window.offset + WINDOW_BYTES <= 714));
        assert!(windows(&[0, 2, 4, 6, 8, 10, 12, 12], 2).is_none());
    }
}
