//! LLVM's rule for packing a kernel's LDS variables, and the search for the packings that fill its segment.
//!
//! The rule is fixed, but its input is not in the file: a variable may have been dropped, split, or put with those that
//! several kernels share. So every combination of fates is packed. A place is sure if all that fit agree on it.

use std::cmp::Reverse;
use std::ops::Range;

/// With more combinations than this, nothing is placed.
const MOST_COMBINATIONS: usize = 1 << 16;
/// The optimiser splits no variable into more parts.
pub const MOST_PARTS: usize = 16;
/// LLVM aligns a variable for the widest access that it could take, which has at most this many bytes.
const WIDEST_ACCESS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// Whole, among the kernel's own.
    Own,
    /// Whole, in the block that kernels share because they call the same functions. That block comes first.
    Shared,
    /// Each of its parts has become a variable of the kernel's own.
    Split,
    /// Dropped, or with only some parts left.
    Gone,
}

pub struct Variable {
    pub size: u64,
    pub alignment: u64,
    /// That of its widest number, to which a block is rounded up.
    pub granule: u64,
    /// Equal variables go in the order of these keys, but keys of different families cannot be compared.
    pub order: (usize, String),
    /// The likeliest first.
    pub fates: Vec<Fate>,
    /// What [`Fate::Split`] makes of it.
    pub parts: Vec<Range<u64>>,
    /// The most that its parts can take when it is [`Fate::Gone`].
    pub remnant: u64,
}

pub struct Segment {
    pub bytes: u64,
    pub is_optimised: bool,
    /// Dynamic LDS follows, and its alignment counts into `bytes`.
    pub is_padded: bool,
    /// What private arrays may take together, if they were moved to the end of the segment.
    pub promoted: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Sure(u64),
    /// In the packing that takes the fewest changes by the optimiser.
    Likely(u64),
    Unknown,
}

/// A variable, or a part of one.
struct Field<'a> {
    variable: usize,
    within: u64,
    size: u64,
    alignment: u64,
    order: (usize, &'a str, String),
    address: u64,
}

/// One packing that fits.
struct Packing {
    places: Vec<Place>,
    taken: Vec<Range<u64>>,
    fates: Vec<Fate>,
    /// How many unlikely things it assumes.
    changes: usize,
}

fn fields<'a>(variables: &'a [Variable], fates: &[Fate], is_shared: bool) -> Vec<Field<'a>> {
    let mut fields = Vec::new();
    for (index, (variable, &fate)) in variables.iter().zip(fates).enumerate() {
        let field = |part: &Range<u64>, suffix: String| {
            let size = part.end - part.start;
            let inherited = 1 << (variable.alignment | part.start).trailing_zeros();
            let alignment = size.next_power_of_two().min(WIDEST_ACCESS).max(inherited);
            let order = (variable.order.0, &*variable.order.1, suffix);
            Field { variable: index, within: part.start, size, alignment, order, address: 0 }
        };
        match (fate, is_shared) {
            (Fate::Own, false) | (Fate::Shared, true) => fields.push(field(&(0..variable.size), String::new())),
            (Fate::Split, false) => fields.extend((0..).zip(&variable.parts).map(|(n, it)| field(it, format!("{n}")))),
            _ => {}
        }
    }
    fields
}

/// Next comes the field that needs the least padding, and of those the most aligned and then the largest.
fn pack(fields: &mut [Field], after: u64) -> u64 {
    fields.sort_by(|a, b| (Reverse((a.alignment, a.size)), &a.order).cmp(&(Reverse((b.alignment, b.size)), &b.order)));
    let mut end = after.next_multiple_of(fields.first().map_or(1, |first| first.alignment));
    for done in 0..fields.len() {
        let rest = &mut fields[done..];
        let best = (0..rest.len()).min_by_key(|&at| end.next_multiple_of(rest[at].alignment)).unwrap_or(0);
        rest[..=best].rotate_right(1);
        rest[0].address = end.next_multiple_of(rest[0].alignment);
        end = rest[0].address + rest[0].size;
    }
    end
}

/// Both blocks, and where they end.
fn packed<'a>(variables: &'a [Variable], fates: &[Fate]) -> ([Vec<Field<'a>>; 2], u64) {
    let mut blocks = [true, false].map(|is_shared| fields(variables, fates, is_shared));
    let granule = blocks[0].iter().map(|field| variables[field.variable].granule).max().unwrap_or(1);
    let shared = pack(&mut blocks[0], 0);
    let end = pack(&mut blocks[1], shared.next_multiple_of(granule));
    (blocks, end)
}

/// A split variable still has a place if its parts lie as they did in it.
fn places(count: usize, blocks: &[Vec<Field>]) -> Vec<Place> {
    let mut places = vec![None; count];
    for block in blocks {
        for field in block {
            let is_rival = |it: &Field| (it.alignment, it.size) == (field.alignment, field.size);
            let has_rival = block.iter().any(|other| is_rival(other) && other.order.0 != field.order.0);
            let start = field.address.checked_sub(field.within).filter(|_| !has_rival);
            let place = start.map_or(Place::Unknown, Place::Sure);
            let known = places[field.variable].get_or_insert(place);
            *known = if *known == place { place } else { Place::Unknown };
        }
    }
    places.into_iter().map(|place| place.unwrap_or(Place::Unknown)).collect()
}

fn fitting(variables: &[Variable], fates: Vec<Fate>, segment: &Segment) -> Option<Packing> {
    let with_fates = || variables.iter().zip(&fates);
    let (blocks, end) = packed(variables, &fates);
    let granule = with_fates().filter(|(_, fate)| **fate != Fate::Gone).map(|(it, _)| it.granule).max().unwrap_or(1);
    let remnants: u64 = with_fates().filter(|(_, fate)| **fate == Fate::Gone).map(|(it, _)| it.remnant).sum();
    let restored = |(it, &fate): (&Variable, _)| if fate == Fate::Gone && it.remnant > 0 { Fate::Own } else { fate };
    let whole_end = || packed(variables, &with_fates().map(restored).collect::<Vec<_>>()).1;
    // Whether the variables fill `bytes`, and whether parts could. Those take less than their whole variables would.
    let fills = |bytes: u64, padding: u64| {
        let is_filled = (0..=granule.max(padding).ilog2()).any(|power| end.next_multiple_of(1 << power) == bytes);
        let least = bytes.saturating_sub(padding - 1);
        (is_filled, remnants > 0 && end < bytes && least <= end + remnants && least < whole_end())
    };
    let alone = fills(segment.bytes, if segment.is_padded { WIDEST_ACCESS } else { 1 });
    let before_promoted = segment.promoted.iter().filter_map(|&bytes| segment.bytes.checked_sub(bytes));
    let (is_complete, has_remnants) =
        before_promoted.map(|bytes| fills(bytes, WIDEST_ACCESS)).fold(alone, |any, own| (any.0 | own.0, any.1 | own.1));
    if !is_complete && !has_remnants {
        return None;
    }
    let mut places = places(variables.len(), &blocks);
    // Parts that we do not know mingle with the small variables, and leave the large ones where they are.
    for (place, (variable, &fate)) in places.iter_mut().zip(with_fates()).filter(|_| has_remnants) {
        if fate == Fate::Split || variable.size <= WIDEST_ACCESS {
            *place = Place::Unknown;
        }
    }
    let changes = with_fates().filter(|(it, fate)| it.fates[0] != **fate).count() + usize::from(!alone.0);
    let taken = blocks.iter().flatten().map(|field| field.address..field.address + field.size).collect();
    Some(Packing { places, taken, fates, changes })
}

/// One place for each variable.
pub fn place_all(variables: &[Variable], segment: &Segment) -> Vec<Place> {
    let combinations = variables.iter().try_fold(1usize, |count, it| count.checked_mul(it.fates.len()));
    let combination = |mut number: usize| {
        let fate = |variable: &Variable| {
            let choice = number % variable.fates.len();
            number /= variable.fates.len();
            variable.fates[choice]
        };
        fitting(variables, variables.iter().map(fate).collect(), segment)
    };
    let all: Vec<_> =
        (0..combinations.filter(|&it| it <= MOST_COMBINATIONS).unwrap_or(0)).filter_map(combination).collect();
    let fewest = all.iter().map(|packing| packing.changes).min();
    let place = |(index, variable): (usize, &Variable)| {
        let mut likeliest = all.iter().filter(|packing| Some(packing.changes) == fewest);
        let Some(Place::Sure(address)) = likeliest.next().map(|packing| packing.places[index]) else {
            return Place::Unknown;
        };
        let agrees = |packing: &Packing| {
            // Unoptimised code drops only what it never uses, and any bytes that nothing else has will do for that.
            let is_apart = |other: &Range<u64>| other.end <= address || other.start >= address + variable.size;
            let is_unused = !segment.is_optimised && packing.fates[index] == Fate::Gone;
            packing.places[index] == Place::Sure(address) || is_unused && packing.taken.iter().all(is_apart)
        };
        match (all.iter().all(agrees), likeliest.all(agrees)) {
            (true, _) => Place::Sure(address),
            (false, true) => Place::Likely(address),
            (false, false) => Place::Unknown,
        }
    };
    variables.iter().enumerate().map(place).collect()
}
