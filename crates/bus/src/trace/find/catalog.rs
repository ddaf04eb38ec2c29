//! Every signal of a trace under one flat name, whatever the simulator did to vectors and arrays.

use std::collections::HashMap;

use wellen::{Hierarchy, ItemRef, SignalEncoding, Var};

use super::super::options::matches;
use super::super::wire::{Slice, Wire};
use crate::error::{Error, Result};

/// Far above real designs, whose scopes nest a few dozen deep and whose widest AXI buses have 4,096 bits.
const MAX_DEPTH: usize = 256;
const MAX_WIDTH: u32 = 1 << 20;
/// The width given to an enumeration that is written as text.
const TEXT_WIDTH: u32 = 8;

pub(super) struct Entry {
    /// The scopes and then the signal's own name.
    pub path: Vec<String>,
    pub wire: Wire,
    /// The index that the design gives its lowest bit.
    pub lowest: i64,
    pub is_text: bool,
}

/// The signals whose path passes `is_wanted`.
pub(super) fn entries(hierarchy: &Hierarchy, is_wanted: &dyn Fn(&[String]) -> bool) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    walk(hierarchy, hierarchy.items().collect(), &mut Vec::new(), is_wanted, &mut entries)?;
    Ok(entries)
}

/// One declaration of a signal, which may be only some of its bits.
struct Piece {
    position: Option<i64>,
    slice: Slice,
    is_text: bool,
}

fn walk(
    hierarchy: &Hierarchy,
    items: Vec<ItemRef>,
    path: &mut Vec<String>,
    is_wanted: &dyn Fn(&[String]) -> bool,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    if path.len() > MAX_DEPTH {
        return Err(Error::Unsupported(format!("the trace's scopes nest more than {MAX_DEPTH} deep")));
    }
    let mut order = Vec::new();
    let mut pieces: HashMap<String, Vec<Piece>> = HashMap::new();
    let mut scopes = Vec::new();
    for item in items {
        match item {
            ItemRef::Scope(scope) => scopes.push(&hierarchy[scope]),
            ItemRef::Var(var) => {
                let Some((name, piece)) = piece_of(hierarchy, &hierarchy[var]) else { continue };
                if !pieces.contains_key(&name) {
                    order.push(name.clone());
                }
                pieces.entry(name).or_default().push(piece);
            }
        }
    }
    for name in order {
        let pieces = pieces.remove(&name).unwrap_or_default();
        within(path, &name, |path| {
            if is_wanted(path) {
                entries.extend(entry_of(path, pieces));
            }
        });
    }
    for scope in scopes {
        let items = scope.items(hierarchy).collect();
        within(path, &plain(scope.name(hierarchy)), |path| walk(hierarchy, items, path, is_wanted, entries))?;
    }
    Ok(())
}

/// Runs `work` with `name` on the path. A name with dots is a flattened hierarchy, and an index joins its array.
fn within<T>(path: &mut Vec<String>, name: &str, work: impl FnOnce(&mut Vec<String>) -> T) -> T {
    let depth = path.len();
    let length = path.last().map_or(0, String::len);
    for part in name.split(['.', '/']).filter(|part| !part.is_empty()) {
        match path.last_mut() {
            Some(last) if part.starts_with('[') => last.push_str(part),
            _ => path.push(part.into()),
        }
    }
    let result = work(path);
    path.truncate(depth);
    if let Some(last) = path.last_mut() {
        last.truncate(length);
    }
    result
}

/// Without the marks of an escaped identifier, and with a dot where Vivado writes a struct's member as `[member]`.
fn plain(name: &str) -> String {
    let name = name.replace(['\\', ' '], "");
    let mut pieces = name.split('[');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |all, piece| match piece.starts_with(char::is_alphabetic) {
        true => all + "." + &piece.replacen(']', "", 1),
        false => all + "[" + piece,
    })
}

fn piece_of(hierarchy: &Hierarchy, var: &Var) -> Option<(String, Piece)> {
    let (width, is_text) = match var.signal_encoding(hierarchy) {
        SignalEncoding::BitVector(width @ 1..=MAX_WIDTH) => (width, false),
        SignalEncoding::String => (TEXT_WIDTH, true),
        _ => return None,
    };
    let mut name = plain(var.name(hierarchy));
    let mut position = var.index().map(|index| index.lsb().min(index.msb()));
    // VHDL and netlist tools write one bit as `name(3)` or `name<3>`.
    if let Some((base, bit)) = name.strip_suffix([')', '>']).and_then(|name| name.rsplit_once(['(', '<']))
        && width == 1
        && let Ok(bit) = bit.parse()
    {
        name = base.to_owned();
        position = Some(bit);
    }
    Some((name, Piece { position, slice: Slice { signal: var.signal_ref(), lsb: 0, width }, is_text }))
}

fn entry_of(path: &[String], mut pieces: Vec<Piece>) -> Option<Entry> {
    // A signal that is declared whole needs none of its other declarations.
    if let Some(whole) = pieces.iter().position(|piece| piece.position.is_none()) {
        pieces = vec![pieces.swap_remove(whole)];
    }
    pieces.sort_by_key(|piece| (piece.position, std::cmp::Reverse(piece.slice.width)));
    pieces.dedup_by(|next, kept| next.position < kept.position.map(|at| at.saturating_add(kept.slice.width.into())));
    let wire = Wire { name: path.join("."), slices: pieces.iter().map(|piece| piece.slice).collect() };
    let (lowest, is_text) = pieces.first().map(|piece| (piece.position.unwrap_or(0), piece.is_text))?;
    (wire.width() <= MAX_WIDTH && !path.is_empty()).then(|| Entry { path: path.to_vec(), wire, lowest, is_text })
}

/// The signals that the user may mean by `name`, which can end in a slice such as `[7:4]`.
pub(super) fn named(hierarchy: &Hierarchy, name: &str) -> Result<Vec<Entry>> {
    let find = |name: &str| entries(hierarchy, &|path| matches(name, &path.join("."), '.'));
    let mut found = find(name)?;
    if let Some((base, range)) = name.strip_suffix(']').and_then(|name| name.rsplit_once('['))
        && let (msb, lsb) = range.split_once(':').unwrap_or((range, range))
        && found.is_empty()
        && let Ok(msb) = msb.parse::<u32>()
        && let Ok(lsb) = lsb.parse::<u32>()
    {
        found = find(base)?;
        found.retain(|entry| lsb <= msb && msb < entry.wire.width());
        found.iter_mut().for_each(|entry| entry.wire = entry.wire.part(lsb, msb - lsb + 1));
    }
    if found.is_empty() {
        return Err(Error::Options(format!("the trace has no signal `{name}`: give its name, or the end of its path")));
    }
    Ok(found)
}
