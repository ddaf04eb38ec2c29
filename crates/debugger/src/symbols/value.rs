//! A typed value as pieces that say where its bytes are. Nothing is read until it is needed.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_isa::op::Register;

use super::{Kind, Member, Type};
use crate::space::Space;

#[derive(Clone, Debug)]
pub enum Source {
    Bytes(Vec<u8>),
    Memory(Space, u64),
    /// With no lane, the one in focus.
    Register {
        register: Register,
        byte: u64,
        lane: Option<usize>,
    },
    /// The compiler did not keep it, or did not say where.
    Missing,
    /// Only while a condition is being planned: in a row that the plan will compute.
    Row {
        row: usize,
        byte: u64,
    },
    /// Likewise: in memory, at an offset from the addresses in a row.
    Behind {
        space: Space,
        row: usize,
        offset: u64,
    },
}

/// An address or another number, which in a plan may not be known yet.
#[derive(Clone, Copy)]
pub enum Word {
    Known(u64),
    Row(usize),
}

impl Word {
    pub fn known(self) -> Option<u64> {
        if let Word::Known(word) = self { Some(word) } else { None }
    }
}

impl Source {
    pub fn at(space: Space, address: Word) -> Source {
        match address {
            Word::Known(address) => Source::Memory(space, address),
            Word::Row(row) => Source::Behind { space, row, offset: 0 },
        }
    }

    /// The `size` bytes that begin `skip` bytes in.
    fn part(&self, skip: u64, size: u64) -> Option<Source> {
        Some(match *self {
            Source::Bytes(ref bytes) => Source::Bytes(bytes.get(skip as usize..(skip + size) as usize)?.into()),
            Source::Memory(space, address) => Source::Memory(space, address.wrapping_add(skip)),
            Source::Register { register, byte, lane } => Source::Register { register, byte: byte + skip, lane },
            Source::Missing => Source::Missing,
            Source::Row { row, byte } => Source::Row { row, byte: byte + skip },
            Source::Behind { space, row, offset } => Source::Behind { space, row, offset: offset.wrapping_add(skip) },
        })
    }
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub size: u64,
    pub source: Source,
}

#[derive(Clone)]
pub struct Value {
    pub ty: Arc<Type>,
    pub pieces: Vec<Piece>,
}

impl Value {
    pub fn new(ty: Arc<Type>, source: Source) -> Value {
        Value { pieces: vec![Piece { size: ty.size, source }], ty }
    }

    pub fn of_bits(ty: Arc<Type>, bits: u128) -> Value {
        let mut bytes = bits.to_le_bytes().to_vec();
        bytes.resize(ty.size.min(64) as usize, 0);
        Value::new(ty, Source::Bytes(bytes))
    }

    pub fn int(number: impl Into<i128>) -> Value {
        Value::of_bits(Type::integer(4, true), number.into() as u128)
    }

    pub fn address(&self) -> Option<(Space, u64)> {
        match self.pieces[..] {
            [Piece { source: Source::Memory(space, address), .. }] => Some((space, address)),
            _ => None,
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.pieces[..], [Piece { source: Source::Memory(..) | Source::Behind { .. }, .. }])
    }

    pub fn is_missing(&self) -> bool {
        !self.pieces.is_empty() && self.pieces.iter().all(|piece| matches!(piece.source, Source::Missing))
    }

    /// Nothing of it can be shown: a number needs all its bytes.
    pub fn is_unreadable(&self) -> bool {
        let is_partly_missing = self.pieces.iter().any(|piece| matches!(piece.source, Source::Missing));
        self.is_missing() || is_partly_missing && !matches!(self.ty.kind, Kind::Array { .. } | Kind::Struct(_))
    }

    /// The value of type `ty` that starts `offset` bytes in. In memory it may lie outside, as C allows.
    pub fn part(&self, offset: u64, ty: Arc<Type>) -> Value {
        let of = |piece: &Piece, skip, size| piece.source.part(skip, size).unwrap_or(Source::Missing);
        if self.is_in_memory() {
            return Value::new(ty.clone(), of(&self.pieces[0], offset, ty.size));
        }
        let mut pieces = Vec::new();
        let mut skip = offset;
        let mut left = ty.size;
        for piece in &self.pieces {
            let size = piece.size.saturating_sub(skip).min(left);
            pieces.extend((size > 0).then(|| Piece { size, source: of(piece, skip, size) }));
            skip = skip.saturating_sub(piece.size);
            left -= size;
        }
        pieces.extend((left > 0).then_some(Piece { size: left, source: Source::Missing }));
        Value { ty, pieces }
    }

    /// For a member that is a bit field: the bytes that hold it, and its bits in them.
    pub fn bit_field(&self, member: &Member) -> Option<(Value, Range<u64>)> {
        let (offset, bits) = member.bit_offset.zip(member.bits)?;
        let bits = offset % 8..offset % 8 + bits;
        Some((self.part(offset / 8, Type::integer(bits.end.div_ceil(8), false)), bits))
    }
}
