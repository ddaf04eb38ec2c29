//! The values of a run, each as an operation on earlier ones. Equal operations on equal values share one node.

mod simplify;
mod traced;

use std::collections::BinaryHeap;
use std::ops::Index;

use rustc_hash::{FxBuildHasher, FxHashMap};
pub(crate) use traced::Traced;
use wavetrap_semantics::value::{FloatTest, Lane, Primitive, Value, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Word,
    Double,
    Flag,
}

/// A word for each lane, in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    /// A vector register as the segment found it, by its first chunk.
    Row(u16),
    /// By its number in the run.
    Pattern(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Constant(Kind, u64),
    Apply(Primitive),
    /// A place in the scalar file, as the segment found it.
    Scalar(u8),
    Lanes(Table),
    /// The word of the lane that the source names.
    OneLane(Table),
    /// Each lane's bit of a mask, from its low and its high word.
    Bit,
    /// The low or the high word of the mask of a flag.
    Mask {
        is_high: bool,
    },
    /// The host address of one of the segment's regions, once its bounds are tested. The sources are its two words.
    Region(u16),
    /// The word at this offset in the extent that a line's hint names.
    Extent {
        line: u16,
        offset: u8,
    },
    LdsBytes,
    /// The first source, which is computed in lanes from the other two alone. Those are uniform, and seldom change, so
    /// the last result is kept. This is the one for zeros.
    Remembered(u32),
    /// The word at this distance from a region's address.
    ScalarLoad(i32),
    /// A word of one of the segment's loads.
    Load {
        index: u16,
        word: u8,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub sources: [Id; 3],
    pub kind: Kind,
    /// It is the same in all lanes, and the host's scalar unit computes it.
    pub is_uniform: bool,
    /// It depends on a mask, which is whole only after the loop over strips.
    pub is_late: bool,
    /// Lanes need a late value for it, so it cannot be computed in this segment.
    pub is_too_late: bool,
    /// It depends on a vector load, which comes after the guards.
    pub is_loaded: bool,
}

pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// Of the current segment, and the constants of all.
    known: FxHashMap<(Op, [Id; 3]), Id>,
    constants: FxHashMap<(Kind, u64), Id>,
}

/// The word 0, which also fills the places of absent sources.
pub(crate) const ZERO: Id = Id(0);

impl Index<Id> for Graph {
    type Output = Node;
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

pub(crate) fn result_kind(primitive: Primitive) -> Kind {
    use Primitive::*;
    match primitive {
        Equal | Less | LessSigned | Both | Either | Differ | Test(..) => Kind::Flag,
        Float(_, Width::Double) | FromSigned(Width::Double) => Kind::Double,
        SelectDouble | AndDouble | XorDouble | DoubleFromSingle | Join => Kind::Double,
        _ => Kind::Word,
    }
}

/// Whether the host's scalar unit is used for it. Floats are always computed in lanes.
pub(crate) fn is_integer(primitive: Primitive) -> bool {
    use Primitive::*;
    let has_floats = matches!(primitive, Float(..) | Test(..) | FromSigned(_) | ToSigned(_) | Low | High)
        || matches!(primitive, SingleFromDouble | SingleFromHalf | HalfFromSingle);
    !has_floats && result_kind(primitive) != Kind::Double
}

/// The bits of a primitive's result.
fn fold(primitive: Primitive, [a, b, c]: [Lane; 3]) -> u64 {
    // A lane may give either of two NaNs, so it gets only the first.
    let first_nan = |width| {
        let is_nan = |&lane: &Lane| Lane::apply(Primitive::Test(FloatTest::Unordered, width), lane, lane, lane).flag;
        [a, b, c].into_iter().find(is_nan)
    };
    let result = match primitive {
        Primitive::Float(_, width) if let Some(nan) = first_nan(width) => Lane::apply(primitive, nan, nan, nan),
        _ => Lane::apply(primitive, a, b, c),
    };
    match result_kind(primitive) {
        Kind::Word => result.word.into(),
        Kind::Double => result.double,
        Kind::Flag => result.flag.into(),
    }
}

impl Graph {
    pub fn new() -> Graph {
        let mut graph = Graph {
            nodes: Vec::with_capacity(512),
            known: FxHashMap::with_capacity_and_hasher(200, FxBuildHasher),
            constants: FxHashMap::with_capacity_and_hasher(50, FxBuildHasher),
        };
        graph.add(Op::Constant(Kind::Word, 0), &[]);
        graph
    }

    /// Registers and memory may have changed, so nothing but constants is known any more.
    pub fn start_segment(&mut self) {
        self.known.clear();
    }

    pub fn word(&mut self, bits: u32) -> Id {
        self.add(Op::Constant(Kind::Word, bits.into()), &[])
    }

    pub fn flag(&mut self, is_set: bool) -> Id {
        self.add(Op::Constant(Kind::Flag, is_set.into()), &[])
    }

    /// The node of an operation with no sources, if the segment has one.
    pub fn find(&self, op: Op) -> Option<Id> {
        self.known.get(&(op, [ZERO; 3])).copied()
    }

    pub fn constant(&self, id: Id) -> Option<u64> {
        if let Op::Constant(_, bits) = self[id].op { Some(bits) } else { None }
    }

    /// The sources of a node that applies `primitive`.
    pub fn applies(&self, id: Id, primitive: Primitive) -> Option<[Id; 3]> {
        (self[id].op == Op::Apply(primitive)).then_some(self[id].sources)
    }

    /// The flag of which this is the opposite.
    pub fn inverted(&self, id: Id) -> Option<Id> {
        self.applies(id, Primitive::Differ).filter(|&[_, b, _]| self.constant(b) == Some(1)).map(|[a, ..]| a)
    }

    /// The flag of which this is the one or zero.
    pub fn flag_in(&self, id: Id) -> Option<Id> {
        let [flag, if_set, if_clear] = self.applies(id, Primitive::Select)?;
        (self.constant(if_set) == Some(1) && if_clear == ZERO).then_some(flag)
    }

    /// The node as it is. [`Self::apply`] simplifies first.
    pub fn add(&mut self, op: Op, given: &[Id]) -> Id {
        let sources = std::array::from_fn(|index| given.get(index).copied().unwrap_or(ZERO));
        let id = Id(self.nodes.len() as u32);
        let known = match op {
            Op::Constant(kind, bits) => *self.constants.entry((kind, bits)).or_insert(id),
            _ => *self.known.entry((op, sources)).or_insert(id),
        };
        if known != id {
            return known;
        }
        let any = |test: fn(&Node) -> bool| given.iter().any(|&source| test(&self[source]));
        let (kind, is_uniform) = match op {
            Op::Constant(kind, _) => (kind, true),
            Op::Apply(primitive) => (result_kind(primitive), is_integer(primitive) && !any(|node| !node.is_uniform)),
            Op::Lanes(_) | Op::Load { .. } => (Kind::Word, false),
            Op::Bit => (Kind::Flag, false),
            _ => (Kind::Word, true),
        };
        let is_late = matches!(op, Op::Mask { .. }) || any(|node| node.is_late);
        let is_too_late = is_late && !is_uniform || any(|node| node.is_too_late);
        let is_loaded = matches!(op, Op::Load { .. }) || any(|node| node.is_loaded);
        self.nodes.push(Node { op, sources, kind, is_uniform, is_late, is_too_late, is_loaded });
        id
    }

    /// `root` and all that it depends on, in an order in which they can be computed. The search leaves out a node, and
    /// does not look behind it, unless `counts` holds.
    pub fn slice(&self, root: Id, counts: impl Fn(Id) -> bool) -> Vec<Id> {
        // Sources come before their users, so the newest node that is waiting will not be found again.
        let mut slice = Vec::new();
        let mut waiting = BinaryHeap::from_iter(Some(root).filter(|&root| counts(root)));
        while let Some(id) = waiting.pop() {
            if slice.last() != Some(&id) {
                slice.push(id);
                waiting.extend(self[id].sources.into_iter().filter(|&source| source != ZERO && counts(source)));
            }
        }
        slice.reverse();
        slice
    }
}
