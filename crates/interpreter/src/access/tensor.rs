//! The descriptor of a tensor copy, and the runs of bytes into which its tile falls.
//!
//! A *tensor* has up to five axes, of which the first is contiguous. A *tile* is a box that starts at the descriptor's
//! address, and lies row after row in LDS. The tensor's sizes count from that address too, so they say how much of the
//! tile is inside. Outside, a load gives zeros and a store is dropped.

const AXES: usize = 5;
/// More than any LDS holds, even with every iteration.
const MOST_BYTES: u64 = 1 << 24;

/// The parts of a descriptor side by side: four words, eight, four and four.
pub(super) struct Descriptor(pub [u32; 20]);

/// The first bits of the parts after the first.
const SECOND: usize = 128;
const THIRD: usize = 384;
const FOURTH: usize = 512;

/// Bytes that follow each other in both memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    /// `None` outside the tensor.
    pub global: Option<u64>,
    pub lds: u32,
    pub bytes: u32,
}

impl Descriptor {
    fn field(&self, first: usize, bits: usize) -> u64 {
        let word = |index: usize| u128::from(self.0.get(first / 32 + index).copied().unwrap_or(0));
        ((word(0) | word(1) << 32 | word(2) << 64) >> (first % 32)) as u64 & (u64::MAX >> (64 - bits))
    }

    fn is_set(&self, bit: usize) -> bool {
        self.field(bit, 1) != 0
    }

    /// Otherwise the instruction does nothing.
    pub fn is_valid(&self) -> bool {
        self.field(0, 2) != 0
    }

    /// A bit for each work-group of the cluster that shares a load.
    pub fn multicast_mask(&self) -> u16 {
        self.field(SECOND, 16) as u16
    }

    /// The address of the barrier in LDS at which the copy arrives when it is done.
    pub fn barrier(&self) -> Option<u32> {
        self.is_set(SECOND + 18).then(|| (self.field(SECOND + 32, 16) << 3) as u32)
    }

    /// The rows are listed, and take the place of the last two parts.
    fn gathers(&self) -> bool {
        self.is_set(31)
    }

    /// The tile is repeated. Its steps take the place of the fourth axis.
    fn iterates(&self) -> bool {
        !self.gathers() && self.is_set(SECOND + 19)
    }

    /// In elements, for each axis that the tile has: its size, the tensor's size, and the tensor's stride.
    fn axes(&self) -> Vec<[u64; 3]> {
        let all = [
            [self.field(SECOND + 112, 16), self.field(SECOND + 48, 32), 1],
            [self.field(SECOND + 128, 16), self.field(SECOND + 80, 32), self.field(SECOND + 160, 48)],
            [self.field(SECOND + 144, 16), self.field(THIRD, 32), self.field(SECOND + 208, 48)],
            [self.field(THIRD + 112, 16), self.field(THIRD + 32, 32), self.field(THIRD + 64, 48)],
            [self.field(FOURTH + 80, 16), self.field(FOURTH + 48, 32), self.field(FOURTH, 48)],
        ];
        let most = if self.iterates() { 3 } else { AXES };
        let used = all[..most].iter().rposition(|&[tile, ..]| tile != 0).map_or(1, |last| last + 1);
        all[..if self.gathers() { 2 } else { used }].to_vec()
    }

    /// In the order of LDS. Only a load has padding. The error says what no source settles.
    pub fn runs(&self, is_load: bool) -> Result<Vec<Run>, &'static str> {
        let element = 1 << self.field(SECOND + 16, 2);
        let axes = self.axes();
        let [width, tensor_width, _] = axes[0];
        let rounds = if self.iterates() { self.field(THIRD + 112, 16) + 1 } else { 1 };
        let rows = axes[1..].iter().fold(1u64, |rows, &[tile, ..]| rows.saturating_mul(tile));
        let index_bits = if self.is_set(30) { 32 } else { 16 };
        if width == 0 {
            return Ok(Vec::new());
        } else if rows.saturating_mul(rounds * width * element) > MOST_BYTES {
            return Err("a tensor copy whose tile is far larger than LDS");
        } else if self.gathers() && rows as usize * index_bits > 256 {
            return Err("a tensor copy that gathers more rows than it lists");
        } else if !self.gathers() && rows == 0 {
            return Err("a tensor copy whose tile has a size of zero on an inner axis");
        }
        let padding = (is_load && self.is_set(SECOND + 20)).then(|| Padding {
            interval: 8 << self.field(SECOND + 22, 3),
            bytes: 4 * (self.field(SECOND + 25, 7) + 1),
        });
        let mut tile = Tile { runs: Vec::new(), start: self.field(32, 32), padding };
        for round in 0..rounds {
            let skipped = round * self.field(THIRD + 64, 48);
            let origin = coordinates(skipped, &axes);
            for row in 0..rows {
                let mut offset = skipped;
                let mut is_inside = true;
                let mut rest = row;
                for (&[size, tensor_size, stride], first) in axes.iter().zip(origin).skip(1) {
                    let listed = || self.field(THIRD + row as usize * index_bits, index_bits);
                    let index = if self.gathers() { listed() } else { rest % size };
                    rest /= size;
                    is_inside &= first + index < tensor_size;
                    offset = offset.wrapping_add(index.wrapping_mul(stride));
                }
                let inside = if is_inside { width.min(tensor_width.saturating_sub(origin[0])) } else { 0 };
                let place = (round * self.field(THIRD + 32, 32) + row * width) * element;
                tile.add(Some(self.field(64, 57).wrapping_add(offset.wrapping_mul(element))), place, inside * element);
                tile.add(None, place + inside * element, (width - inside) * element);
            }
        }
        Ok(tile.runs)
    }
}

/// Where in the tensor a later iteration starts, which is so many elements on.
fn coordinates(mut offset: u64, axes: &[[u64; 3]]) -> [u64; AXES] {
    let mut widest_first: Vec<_> = (1..axes.len()).filter(|&axis| axes[axis][1] > 1 && axes[axis][2] > 0).collect();
    widest_first.sort_by_key(|&axis| std::cmp::Reverse(axes[axis][2]));
    let mut coordinates = [0; AXES];
    for axis in widest_first {
        coordinates[axis] = offset / axes[axis][2];
        offset %= axes[axis][2];
    }
    coordinates[0] = offset;
    coordinates
}

/// After each `interval` bytes, so many are skipped in LDS.
#[derive(Clone, Copy)]
struct Padding {
    interval: u64,
    bytes: u64,
}

struct Tile {
    runs: Vec<Run>,
    start: u64,
    padding: Option<Padding>,
}

impl Tile {
    /// `place` counts from the tile's start, without padding.
    fn add(&mut self, global: Option<u64>, place: u64, bytes: u64) {
        let Padding { interval, bytes: skipped } = self.padding.unwrap_or(Padding { interval: u64::MAX, bytes: 0 });
        let mut done = 0;
        while done < bytes {
            let at = place + done;
            let length = (bytes - done).min(interval - at % interval);
            let lds = (self.start + at + at / interval * skipped) as u32;
            self.runs.push(Run { global: global.map(|start| start.wrapping_add(done)), lds, bytes: length as u32 });
            done += length;
        }
    }
}
