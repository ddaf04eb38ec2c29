//! A wave's registers as nodes, partway through a segment.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use wavetrap_isa::Sreg;
use wavetrap_machine::Live;
use wavetrap_semantics::operation::Shape;
use wavetrap_semantics::places::{RegisterFile, Source, hidden};
use wavetrap_semantics::value::{Flag, Int, Primitive, Value, Word};

use super::Obstacle;
use crate::graph::{Graph, Id, Node, Op, Table, Traced, ZERO, is_integer};
use crate::segment::Segment;

/// How deep a mask's logic is followed back to the flags that it came from.
const MASK_DEPTH: u32 = 6;

/// A vector register that the segment has written.
#[derive(Clone, Copy)]
struct Written {
    /// In the lanes of `exec`.
    value: Id,
    exec: Id,
    /// In the others.
    rest: Id,
    /// All of its writes had this EXEC.
    has_one_exec: bool,
    /// EXEC has not widened since.
    covers_exec: bool,
}

#[derive(Clone)]
pub(super) struct Registers<'g> {
    graph: &'g RefCell<Graph>,
    file: RegisterFile,
    rows: FxHashMap<u16, Written>,
    scalars: FxHashMap<u8, Id>,
    /// Scalars that hold a known constant in the register file.
    constants: FxHashMap<u8, Id>,
    /// Rows that an earlier segment has left with one value in all lanes, and that value if it is a constant.
    uniform_rows: FxHashMap<u16, Option<Id>>,
}

impl<'g> Registers<'g> {
    pub fn new(graph: &'g RefCell<Graph>, file: RegisterFile) -> Registers<'g> {
        let constants = [hidden::ZERO, hidden::ZERO + 1, hidden::SCC + 1].map(|at| (at, ZERO)).into_iter().collect();
        let (rows, scalars, uniform_rows) = Default::default();
        Registers { graph, file, rows, scalars, constants, uniform_rows }
    }

    /// Unlike a clone, it allocates nothing.
    pub fn copy_from(&mut self, other: &Registers) {
        self.rows.clone_from(&other.rows);
        self.scalars.clone_from(&other.scalars);
        self.constants.clone_from(&other.constants);
        self.uniform_rows.clone_from(&other.uniform_rows);
    }

    pub fn node(&self, id: Id) -> Node {
        self.graph.borrow()[id]
    }

    pub fn add(&self, op: Op, sources: &[Id]) -> Id {
        self.graph.borrow_mut().add(op, sources)
    }

    pub fn word(&self, id: Id) -> Word<Traced<'g>> {
        Int(Traced::Node(self.graph, id))
    }

    pub fn flag(&self, id: Id) -> Flag<Traced<'g>> {
        Flag(Traced::Node(self.graph, id))
    }

    pub fn id(&self, value: Traced) -> Id {
        value.id(self.graph)
    }

    pub fn scalar(&self, at: u8) -> Word<Traced<'g>> {
        let known = self.scalars.get(&at).or(self.constants.get(&at)).copied();
        self.word(known.unwrap_or_else(|| self.add(Op::Scalar(at), &[])))
    }

    pub fn set_scalar(&mut self, at: u8, value: Traced) -> Result<(), Obstacle> {
        let id = self.id(value);
        if self.node(id).is_too_late {
            return Err(Obstacle::Segment);
        }
        self.scalars.insert(at, id);
        Ok(())
    }

    /// For what a guard has shown.
    pub fn know_scalar(&mut self, at: u8, bits: u32) {
        let known = if self.scalars.contains_key(&at) { &mut self.scalars } else { &mut self.constants };
        known.insert(at, self.graph.borrow_mut().word(bits));
    }

    /// The words of a lane mask. In wave32 the second repeats the first.
    pub fn mask_words(&self, source: Source) -> [Id; 2] {
        let word = |half: u8| self.id((self.scalar(source.at as u8 + half) ^ source.flip[usize::from(half)]).0);
        [word(0), word(self.file.halves as u8 - 1)]
    }

    pub fn exec_words(&self) -> [Id; 2] {
        self.mask_words(Source::scalar(Sreg::EXEC.0))
    }

    pub fn has_late_exec(&self) -> bool {
        self.exec_words().iter().any(|&word| self.node(word).is_late)
    }

    pub fn exec(&self) -> Result<Flag<Traced<'g>>, Obstacle> {
        self.bits_of(self.exec_words(), None, MASK_DEPTH)
    }

    /// Each lane's bit of a mask. A late mask is followed back to its flags. Lanes outside `exec` may get anything.
    fn bits_of(&self, words: [Id; 2], exec: Option<[Id; 2]>, depth: u32) -> Result<Flag<Traced<'g>>, Obstacle> {
        let [low, high] = words.map(|id| self.node(id));
        match (low.op, high.op) {
            _ if Some(words) == exec => Ok(Flag::of(true)),
            (Op::Constant(_, bits @ (0 | 0xffff_ffff)), _) if low.op == high.op => Ok(Flag::of(bits != 0)),
            (Op::Mask { is_high: false }, Op::Mask { is_high })
                if low.sources == high.sources && is_high == (self.file.halves == 2) =>
            {
                Ok(self.flag(low.sources[0]))
            }
            _ if !low.is_late && !high.is_late => Ok(self.flag(self.add(Op::Bit, &words))),
            (Op::Apply(primitive), _) if low.op == high.op && depth > 0 => {
                let source = |index: usize| self.bits_of([low.sources[index], high.sources[index]], exec, depth - 1);
                match primitive {
                    Primitive::And => Ok(source(0)? & source(1)?),
                    Primitive::Or => Ok(source(0)? | source(1)?),
                    Primitive::Xor => Ok(source(0)? ^ source(1)?),
                    _ => Err(Obstacle::Segment),
                }
            }
            _ => Err(Obstacle::Segment),
        }
    }

    /// Inactive lanes get zero.
    pub fn set_mask(&mut self, at: u8, flag: Flag<Traced<'g>>) -> Result<(), Obstacle> {
        let exec = self.exec_words();
        let id = self.id(flag.0);
        let opposite = self.graph.borrow().inverted(id);
        for half in 0..self.file.halves as u8 {
            let mask_of = |flag| self.word(self.add(Op::Mask { is_high: half == 1 }, &[flag]));
            let word = match opposite {
                _ if self.node(id).is_uniform => -flag.to_word(),
                Some(opposite) => !mask_of(opposite),
                None => mask_of(id),
            };
            self.set_scalar(at + half, (word & self.word(exec[usize::from(half)])).0)?;
        }
        Ok(())
    }

    /// In all lanes.
    pub fn whole_row(&self, chunk: u16) -> Word<Traced<'g>> {
        match self.rows.get(&chunk) {
            Some(written) => self.flag(written.exec).select(self.word(written.value), self.word(written.rest)),
            None => self.word(match self.uniform_rows.get(&chunk) {
                Some(constant) => constant.unwrap_or_else(|| self.add(Op::OneLane(Table::Row(chunk)), &[ZERO])),
                None => self.add(Op::Lanes(Table::Row(chunk)), &[]),
            }),
        }
    }

    /// In the active lanes.
    fn row(&self, chunk: u16) -> Result<Word<Traced<'g>>, Obstacle> {
        let exec = self.id(self.exec()?.0);
        let written = self.rows.get(&chunk).filter(|written| written.covers_exec || written.exec == exec);
        Ok(written.map_or_else(|| self.whole_row(chunk), |written| self.word(written.value)))
    }

    pub fn set_row(&mut self, chunk: u16, value: Traced, exec: Flag<Traced>) -> Result<(), Obstacle> {
        let value = self.id(value);
        let exec = self.id(exec.0);
        let covers_exec = true;
        if self.node(value).is_late {
            return Err(Obstacle::Segment);
        }
        let written = match self.rows.get(&chunk) {
            Some(earlier) if earlier.exec == exec => Written { value, covers_exec, ..*earlier },
            earlier => Written {
                value,
                exec,
                rest: self.id(self.whole_row(chunk).0),
                has_one_exec: earlier.is_none(),
                covers_exec,
            },
        };
        self.rows.insert(chunk, written);
        Ok(())
    }

    pub fn note_wider_exec(&mut self) {
        self.rows.values_mut().for_each(|written| written.covers_exec = false);
    }

    /// One word of a source, before its modifiers.
    fn plain(&self, source: Source, register: u16) -> Result<Word<Traced<'g>>, Obstacle> {
        match source.is_vector {
            true => self.row(source.at + register * self.file.halves),
            false => Ok(self.scalar((source.at + register) as u8)),
        }
    }

    /// One word of an integer source.
    pub fn source_word(&self, source: Source, register: u16) -> Result<Word<Traced<'g>>, Obstacle> {
        let flip = if source.is_vector { 0 } else { source.flip[usize::from(register % 2)] };
        Ok(self.plain(source, register)? ^ flip)
    }

    /// The parts of a vector function's source.
    pub fn read(&self, source: Source, shape: Shape) -> Result<[Traced<'g>; 2], Obstacle> {
        let absent = Traced::word(0);
        let first = match shape {
            Shape::Absent => absent,
            Shape::Word => self.source_word(source, 0)?.0,
            Shape::Pair => return Ok([self.source_word(source, 0)?.0, self.source_word(source, 1)?.0]),
            Shape::Single => (self.plain(source, 0)? & source.keep ^ source.flip[0]).0,
            Shape::Double => {
                let double =
                    Traced::apply(Primitive::Join, self.source_word(source, 0)?.0, self.plain(source, 1)?.0, absent);
                let keep = Traced::double(u64::from(source.keep) << 32 | u64::from(u32::MAX));
                let kept = Traced::apply(Primitive::AndDouble, double, keep, absent);
                Traced::apply(Primitive::XorDouble, kept, Traced::double(u64::from(source.flip[1]) << 32), absent)
            }
            Shape::Flag => self.bits_of(self.mask_words(source), Some(self.exec_words()), MASK_DEPTH)?.0,
        };
        Ok([first, absent])
    }

    /// The nodes that are computed in lanes for `value`, unless there are more than `most` or it needs a load.
    pub fn short_slice(&self, value: Traced, most: usize) -> Result<Vec<Id>, Obstacle> {
        let id = self.id(value);
        let graph = self.graph.borrow();
        if graph[id].is_loaded || graph[id].is_late {
            return Err(Obstacle::Segment);
        }
        Some(graph.slice(id, |id| !graph[id].is_uniform)).filter(|slice| slice.len() <= most).ok_or(Obstacle::Segment)
    }

    /// The same computation on the scalar unit, for one lane.
    pub fn in_lane(
        &self,
        value: Word<Traced>,
        lane: Word<Traced<'g>>,
        most: usize,
    ) -> Result<Word<Traced<'g>>, Obstacle> {
        let lane_id = self.id(lane.0);
        if self.node(lane_id).is_late {
            return Err(Obstacle::Segment);
        }
        let mut scalars = FxHashMap::default();
        for id in self.short_slice(value.0, most)? {
            let node = self.node(id);
            let sources = node.sources.map(|source| scalars.get(&source).copied().unwrap_or(source));
            let scalar = match node.op {
                Op::Lanes(table) => self.add(Op::OneLane(table), &[lane_id]),
                Op::Apply(primitive) if is_integer(primitive) => self.graph.borrow_mut().apply(primitive, sources),
                Op::Bit => {
                    let word = lane.has_any(32).select(self.word(sources[1]), self.word(sources[0]));
                    self.id((word >> lane).has_any(1).0)
                }
                _ => return Err(Obstacle::Segment),
            };
            scalars.insert(id, scalar);
        }
        let id = self.id(value.0);
        Ok(self.word(scalars.get(&id).copied().unwrap_or(id)))
    }

    /// Zero if there is none.
    pub fn first_active_lane(&self) -> Word<Traced<'g>> {
        let [low, high] = self.exec_words().map(|id| self.word(id));
        let lanes = 32 * u32::from(self.file.halves);
        low.is_zero().select(high.trailing_zeros() + 32, low.trailing_zeros()) & (lanes - 1)
    }

    /// Moves what is live to the segment's results, and starts the next segment from the register file.
    pub fn write_back(&mut self, segment: &mut Segment, live: Live) {
        let exec = self.exec().ok().map(|exec| self.id(exec.0));
        for (&chunk, written) in &self.rows {
            let row = chunk / self.file.halves;
            if row < self.file.rows && live.has_row(row, written.has_one_exec && Some(written.exec) == exec) {
                let needs_rest = !written.covers_exec || live.has_inactive_lanes_of(row);
                segment.rows.push((chunk, if needs_rest { self.id(self.whole_row(chunk).0) } else { written.value }));
            }
        }
        self.uniform_rows.retain(|chunk, _| !self.rows.contains_key(chunk));
        for &(chunk, id) in segment.rows.iter().filter(|&&(_, id)| self.graph.borrow()[id].is_uniform) {
            self.uniform_rows.insert(chunk, self.graph.borrow().constant(id).map(|_| id));
        }
        for (at, id) in self.scalars.drain().filter(|&(at, _)| at < hidden::ZERO || at == hidden::SCC) {
            let earlier = self.constants.remove(&at);
            if live.has_scalar(at) {
                segment.scalars.extend((earlier != Some(id)).then_some((at, id)));
                segment.old_scalars.extend(self.graph.borrow().find(Op::Scalar(at)).map(|old| (at, old)));
                self.constants.extend(self.graph.borrow().constant(id).map(|_| (at, id)));
            }
        }
        segment.rows.sort_unstable_by_key(|&(chunk, id)| (id, chunk));
        segment.scalars.sort_unstable_by_key(|&(at, id)| (id, at));
        self.rows.clear();
        self.graph.borrow_mut().start_segment();
    }
}
