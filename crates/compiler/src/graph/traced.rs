//! The value on which the operations of `semantics` leave their nodes.

use std::cell::RefCell;

use wavetrap_semantics::value::{Lane, Primitive, Value};

use super::{Graph, Id, Kind, Op, fold, result_kind};

/// Operations make constants where no graph is at hand, so those join one only when they meet a node.
#[derive(Clone, Copy)]
pub(crate) enum Traced<'g> {
    Constant(Kind, u64),
    Node(&'g RefCell<Graph>, Id),
}

impl Traced<'_> {
    pub fn id(self, graph: &RefCell<Graph>) -> Id {
        match self {
            Traced::Constant(kind, bits) => graph.borrow_mut().add(Op::Constant(kind, bits), &[]),
            Traced::Node(_, id) => id,
        }
    }
}

impl Value for Traced<'_> {
    /// x86 does, and the sources of a float operation are never swapped.
    const PREFERS_FIRST_NAN: bool = true;

    fn word(bits: u32) -> Self {
        Traced::Constant(Kind::Word, bits.into())
    }

    fn double(bits: u64) -> Self {
        Traced::Constant(Kind::Double, bits)
    }

    fn flag(is_set: bool) -> Self {
        Traced::Constant(Kind::Flag, is_set.into())
    }

    #[inline(never)]
    fn apply(primitive: Primitive, a: Self, b: Self, c: Self) -> Self {
        let mut lanes = [Lane::word(0); 3];
        for (source, lane) in [a, b, c].into_iter().zip(&mut lanes) {
            match source {
                Traced::Constant(_, bits) => *lane = Lane::from_bits(bits),
                Traced::Node(graph, _) => {
                    let sources = [a, b, c].map(|source| source.id(graph));
                    return Traced::Node(graph, graph.borrow_mut().apply(primitive, sources));
                }
            }
        }
        Traced::Constant(result_kind(primitive), fold(primitive, lanes))
    }
}
