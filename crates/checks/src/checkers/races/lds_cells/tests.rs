use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use wavetrap_isa::Vreg;
use wavetrap_isa::op::{Action, Atomic, Type};
use wavetrap_machine::{AddressSpace, Shape};

use super::super::lds_plans::PlannedRead;
use super::*;

const LDS_BYTES: usize = 4096;

fn cells() -> LdsCells {
    let group = Group { wave_count: 2, lds: vec![0; LDS_BYTES], ..Group::default() };
    let mut cells = LdsCells::default();
    cells.start(&group);
    cells
}

fn access(kind: Kind, base: u64, offsets: &[u32; 64], lanes: u64, bytes: u8) -> Access<'_> {
    Access {
        space: AddressSpace::Lds,
        action: if kind.is_read() { Action::Load } else { Action::Store },
        lanes,
        base,
        offsets,
        shape: Shape::of::<64>(offsets, lanes, bytes),
        bytes,
        dword_stride: 4,
        first_byte: 0,
        source: Operand::None,
        destination: Operand::None,
        staged: Default::default(),
        allocation: None,
    }
}

fn defer_access(cells: &mut LdsCells, wave: usize, ticket: u32, access: &Access, tickets: [u32; 4]) -> bool {
    let channel = channel_of(wave);
    let kind = match access.action {
        Action::Load => Kind::Read,
        Action::Store => Kind::Write,
        Action::Atomic(..) => Kind::Update,
    };
    let known = Known { tickets: &tickets, channel, has_horizon: true };
    cells.defer(Stamp::new(ticket, channel as u32, 0, kind), access, known, Lanes::NotCompared)
}

/// Four lanes of a wave's first operation touch the words from `byte` on.
fn defer(cells: &mut LdsCells, wave: usize, kind: Kind, byte: u64, tickets: [u32; 4]) -> bool {
    let offsets = std::array::from_fn(|lane| 4 * lane as u32);
    defer_access(cells, wave, 1, &access(kind, byte, &offsets, 0b1111, 4), tickets)
}

/// Each lane has every other word, and not in order.
fn swizzled() -> [u32; 64] {
    std::array::from_fn(|lane| 8 * (lane as u32 ^ 5))
}

/// Until it has a bitmap.
fn repeat(cells: &mut LdsCells, access: &Access) {
    (0..8).for_each(|_| _ = cells.patterns.footprint(access, 0));
}

#[test]
fn patterns_that_interleave_are_deferred_unless_they_share_a_word() {
    let offsets = swizzled();
    for (base, is_deferred) in [(4, true), (260, true), (8, false), (504, false), (512, true)] {
        let mut cells = cells();
        let first = access(Kind::Write, 0, &offsets, !0, 4);
        repeat(&mut cells, &first);
        assert!(defer_access(&mut cells, 0, 1, &first, [0; 4]));
        assert_eq!(defer_access(&mut cells, 1, 1, &Access { base, ..first }, [0; 4]), is_deferred);
    }
}

#[test]
fn a_store_whose_lanes_meet_is_left_for_them_to_be_compared() {
    let mut offsets = swizzled();
    offsets[40] = offsets[3] + 2;
    let store = access(Kind::Write, 0, &offsets, !0, 4);
    let mut cells = cells();
    repeat(&mut cells, &store);
    assert!(!defer_access(&mut cells, 0, 1, &store, [0; 4]));
}

#[test]
fn a_long_loop_enters_nothing_and_keeps_the_last_write() {
    let offsets = swizzled();
    let store = access(Kind::Write, 0, &offsets, !0, 4);
    let mut cells = cells();
    repeat(&mut cells, &store);
    let last = 3 * MOST_STORES as u32;
    for ticket in 1..=last {
        assert!(defer_access(&mut cells, 0, ticket, &store, [0; 4]));
    }
    assert_eq!(cells.words[0].write, Stamp(0));
    assert_eq!(cells.last_write(9).map(Stamp::ticket), Some(last));
    assert_eq!(cells.last_write(12), None);
}

#[test]
fn an_atomic_is_deferred_only_among_atomics() {
    let offsets = swizzled();
    let update = Access { action: Action::Atomic(Atomic::Add, Type::U32), ..access(Kind::Write, 0, &offsets, !0, 4) };
    let mut cells = cells();
    assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]));
    assert!(!defer_access(&mut cells, 1, 1, &update, [0; 4]));
    let tickets = [1, 0, 0, 0];
    assert!(defer_access(&mut cells, 1, 1, &update, tickets) && defer_access(&mut cells, 0, 2, &update, tickets));
    let returning = Access { destination: Operand::Vector { first: Vreg(0), count: 1 }, ..update };
    assert!(!defer_access(&mut cells, 0, 3, &returning, tickets));
    assert!(!defer(&mut cells, 0, Kind::Read, 1024, tickets));
}

#[test]
fn a_batch_leaves_the_stamps_of_its_reads_one_by_one() {
    let offsets = swizzled();
    let lanes = 0xf0ff;
    let starts = [64, 0, 1024, 4];
    let mut single = cells();
    let mut planned = Vec::new();
    for (issued, offset) in (1..).zip(starts) {
        let read = access(Kind::Read, 512 + offset as u64, &offsets, lanes, 4);
        assert!(defer_access(&mut single, 1, 6 + issued, &read, [0; 4]));
        let Access { shape, bytes, .. } = read;
        planned.push(PlannedRead { region: 0, offset, offsets, shape, bytes, site: 0, issued, may_be_gated: false });
    }
    let mut batched = cells();
    let batches = batched.plans.add(0, planned);
    assert_eq!(batches.len(), 2);
    let known = Known { tickets: &[0; 4], channel: channel_of(1), has_horizon: true };
    batches.for_each(|number| assert!(batched.defer_batch(number, 512, lanes, 6, known)));
    assert!(!defer(&mut batched, 0, Kind::Write, 512, [0; 4]) && defer(&mut batched, 0, Kind::Write, 1200, [0; 4]));
    let [single, batched] = [single, batched].map(|mut cells| {
        cells.enter_reads();
        cells.words.iter().map(|cell| cell.read).collect::<Vec<_>>()
    });
    assert_eq!(batched, single);
}

#[test]
fn earlier_reads_do_not_push_a_narrow_store_aside() {
    let mut cells = cells();
    assert!(defer(&mut cells, 0, Kind::Read, 0, [0; 4]) && defer(&mut cells, 1, Kind::Read, 0, [0; 4]));
    for wave in 0..2 {
        let store = access(Kind::Write, 2 * wave as u64, &[0; 64], 1, 2);
        assert!(defer_access(&mut cells, wave, 2, &store, [1, 0, 1, 0]));
    }
    cells.enter_stores();
    cells.enter_reads();
    assert_eq!([0, 2].map(|byte| cells.last_write(byte).map(Stamp::channel)), [Some(0), Some(2)]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// The oracle is the set of bytes of each access since the last barrier.
    #[test]
    fn no_access_that_races_is_deferred(
        forms in prop::array::uniform3((
            prop::sample::select(vec![1, 2, 4, 12, 16u8]),
            0..40u32,
            0..64u32,
            prop::sample::select(vec![1, 0xf0, 0x0100_0000_0101, 0xffff_ffff, u64::MAX]),
        )),
        steps in prop::collection::vec((0..2usize, any::<bool>(), 0..3usize, 0..1500u64, 0..12), 1..80),
    ) {
        let mut cells = cells();
        let mut tickets = [0; 4];
        let mut unordered: Vec<(usize, bool, BTreeSet<u64>)> = Vec::new();
        let mut writers = vec![None; LDS_BYTES];
        for (ticket, (wave, writes, form, base, pause)) in (1..).zip(steps) {
            if pause == 0 {
                tickets = [ticket - 1; 4];
                cells.release_barrier(&tickets);
                unordered.clear();
            }
            let (bytes, stride, swizzle, lanes) = forms[form];
            let offsets = std::array::from_fn(|lane| stride * (lane as u32 ^ swizzle));
            let access = access(if writes { Kind::Write } else { Kind::Read }, base, &offsets, lanes, bytes);
            let of_lane = |lane| access.address(lane)..access.address(lane) + u64::from(bytes);
            let touched: BTreeSet<u64> = lanes_of(lanes).flat_map(of_lane).collect();
            if defer_access(&mut cells, wave, ticket, &access, tickets) {
                let races = |(other, wrote, bytes): &(usize, bool, BTreeSet<u64>)| {
                    *other != wave && (writes || *wrote) && !bytes.is_disjoint(&touched)
                };
                prop_assert!(!unordered.iter().any(races));
                touched.iter().filter(|_| writes).for_each(|&byte| writers[byte as usize] = Some(ticket));
                unordered.push((wave, writes, touched));
            }
        }
        for byte in (0..LDS_BYTES).step_by(97) {
            prop_assert_eq!(cells.last_write(byte as u64).map(Stamp::ticket), writers[byte]);
        }
    }
}

#[test]
fn an_access_is_deferred_unless_it_may_race() {
    for kinds in [[Kind::Write, Kind::Read], [Kind::Read, Kind::Write], [Kind::Write; 2]] {
        let defers_second = |wave: usize, byte: u64, tickets: [u32; 4]| {
            let mut cells = cells();
            assert!(defer(&mut cells, 0, kinds[0], 0, [0; 4]));
            defer(&mut cells, wave, kinds[1], byte, tickets)
        };
        assert!(!defers_second(1, 12, [0; 4]));
        assert!(defers_second(1, 16, [0; 4]));
        assert!(defers_second(0, 12, [0; 4]));
        assert!(defers_second(1, 12, [1, 0, 0, 0]));
    }
}

#[test]
fn a_closer_look_finds_the_deferred_accesses_in_the_cells() {
    let mut cells = cells();
    assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]) && defer(&mut cells, 0, Kind::Read, 8, [0; 4]));
    cells.prepare(Stamp::new(1, 2, 0, Kind::Write), true, Known { tickets: &[0; 4], channel: 2, has_horizon: true });
    let tickets =
        |stamp_of: fn(&Cell) -> Stamp| cells.words[..7].iter().map(|cell| stamp_of(cell).ticket()).collect::<Vec<_>>();
    assert_eq!(tickets(|cell| cell.write), [1, 1, 1, 1, 0, 0, 0]);
    assert_eq!(tickets(|cell| cell.read), [0, 0, 1, 1, 1, 1, 0]);
    assert!(!defer(&mut cells, 1, Kind::Write, 0, [0; 4]));
}

#[test]
fn barriers_drop_reads_and_keep_the_last_write() {
    let mut cells = cells();
    assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]) && defer(&mut cells, 0, Kind::Read, 0, [0; 4]));
    cells.release_barrier(&[1, 0, 0, 0]);
    cells.release_barrier(&[1, 0, 0, 0]);
    assert!(cells.reads.all().is_empty());
    assert_eq!(cells.last_write(15).map(Stamp::kind), Some(Kind::Write));
    assert_eq!(cells.last_write(16), None);
}
