//! Which banks each instruction of some code runs with, and which of them each of its fields takes.

use crate::form::{RegisterField, Slot};
use crate::op::{BranchIf, Control, Op};
use crate::{Banks, Encoded, Encoding};

const DESTINATION: u8 = 3;

impl Banks {
    fn after(self, encoded: &Encoded) -> Banks {
        const MODE: u16 = 1;
        match encoded.mnemonic() {
            "s_set_vgpr_msb" => Banks { bits: encoded.bytes()[0], unsure: 0 },
            "s_setreg_imm32_b32" if encoded.decode().immediate & 63 == MODE => {
                let selection = encoded.decode().immediate;
                let offset = selection >> 6 & 31;
                // gfx1250 takes the banks from the literal whichever bits of MODE are named. gfx1251 is mended.
                let (value, mask) = match encoded.target.name() {
                    "gfx1250" => (encoded.literal(), !0),
                    _ => (encoded.literal() << offset, u32::MAX >> (31 - (selection >> 11)) << offset),
                };
                let [value, mask] = [value, mask].map(|word| ((word >> 12) as u8).rotate_right(2));
                Banks { bits: self.bits & !mask | value & mask, unsure: self.unsure & !mask }
            }
            _ => self,
        }
    }
}

impl Encoded {
    #[inline]
    pub fn in_banks(self, banks: Banks) -> Encoded {
        Encoded { banks, ..self }
    }

    pub fn banks(&self) -> Banks {
        self.banks
    }

    /// Whether a register that it names depends on the path that led to it.
    pub fn has_unsure_bank(&self) -> bool {
        let is_unsure = |field: &RegisterField| self.pair_for(field, self.banks.unsure) != 0;
        self.banks.unsure != 0 && self.vector_fields().any(is_unsure)
    }

    /// What is added to the number in a field.
    #[inline(always)]
    pub(crate) fn bank_start(&self, field: &RegisterField) -> u16 {
        if self.banks.bits == 0 { 0 } else { u16::from(self.pair_for(field, self.banks.bits)) << 8 }
    }

    /// The two of these bits that apply to a field.
    #[inline(never)]
    fn pair_for(&self, field: &RegisterField, bits: u8) -> u8 {
        let is_flat = matches!(self.encoding(), Encoding::Flat | Encoding::Global | Encoding::Scratch);
        let is_buffer = matches!(self.encoding(), Encoding::Buffer | Encoding::TypedBuffer);
        let index = match field.slot {
            Slot::Address => 0,
            Slot::Src(_) if is_flat && !self.mnemonic().contains("_to_lds") => 1,
            _ if is_flat || is_buffer => DESTINATION,
            Slot::Src(index) if self.encoding() == Encoding::Ds => index + 1,
            // The scales of a matrix product are always in the first bank.
            Slot::Src(3..) => return 0,
            _ if self.mnemonic().starts_with("v_wmma_ld_scale") => return 0,
            Slot::Src(index) | Slot::DualSrc(index) => index,
            _ => DESTINATION,
        };
        bits >> (2 * index) & 3
    }
}

/// The banks at each address of some code.
#[derive(Default)]
pub struct BankMap {
    /// By address.
    changes: Vec<(u64, Banks)>,
}

/// What the search keeps of an instruction.
struct Node {
    address: u64,
    encoded: Encoded,
    before: Option<Banks>,
}

impl BankMap {
    /// `code` is in the order of its addresses, and `entries` are those at which functions start.
    pub fn new(code: impl Iterator<Item = (u64, Encoded)>, entries: &[u64]) -> BankMap {
        let mut nodes: Vec<_> = code.map(|(address, encoded)| Node { address, encoded, before: None }).collect();
        // Compilers go back to the first bank before every call and jump. If this code does not, nothing is known of
        // the places that only a computed jump reaches.
        if spread_from_all(&mut nodes, entries, Banks::default()) {
            nodes.iter_mut().for_each(|node| node.before = None);
            spread_from_all(&mut nodes, entries, Banks::UNKNOWN);
        }
        let mut changes: Vec<_> = nodes.iter().map(|node| (node.address, node.before.unwrap_or_default())).collect();
        changes.dedup_by_key(|(_, banks)| *banks);
        changes.shrink_to_fit();
        BankMap { changes }
    }

    pub fn at(&self, address: u64) -> Banks {
        let later = self.changes.partition_point(|&(start, _)| start <= address);
        later.checked_sub(1).map_or(Banks::default(), |index| self.changes[index].1)
    }
}

/// Code that no entry leads to starts with `otherwise`. Gives whether a call or a computed jump leaves other banks than
/// the first.
fn spread_from_all(nodes: &mut [Node], entries: &[u64], otherwise: Banks) -> bool {
    let mut leaves_banks = false;
    for &entry in entries {
        if let Ok(index) = nodes.binary_search_by_key(&entry, |node| node.address) {
            leaves_banks |= spread(nodes, index, Banks::default());
        }
    }
    for index in 0..nodes.len() {
        if nodes[index].before.is_none() && !nodes[index].encoded.is_padding() {
            leaves_banks |= spread(nodes, index, otherwise);
        }
    }
    leaves_banks
}

fn spread(nodes: &mut [Node], first: usize, banks: Banks) -> bool {
    let mut leaves_banks = false;
    let mut waiting = vec![(first, banks)];
    while let Some((index, banks)) = waiting.pop() {
        let Some(node) = nodes.get_mut(index) else { continue };
        let before = node.before.map_or(banks, |known| known.merged(banks));
        if node.before.replace(before) == Some(before) {
            continue;
        }
        let after = before.after(&node.encoded);
        let control = steering(&node.encoded);
        let target = node.encoded.branch_target(node.address);
        leaves_banks |= matches!(control, Some(Control::Jump | Control::Call)) && after != Banks::default();
        let is_end = node.encoded.mnemonic() == "s_code_end";
        let target = target.and_then(|target| nodes.binary_search_by_key(&target, |node| node.address).ok());
        waiting.extend(target.map(|target| (target, after)));
        if !is_end && !matches!(control, Some(Control::End | Control::Jump | Control::Branch(BranchIf::Always))) {
            waiting.push((index + 1, after));
        }
    }
    leaves_banks
}

/// Finding an operation is slow, and only a few instructions can steer.
fn steering(encoded: &Encoded) -> Option<Control> {
    let may_steer = matches!(encoded.encoding(), Encoding::Sopp | Encoding::Sop1 | Encoding::Sopk);
    if let Op::Control(control) = may_steer.then(|| encoded.decode().op())? { Some(control) } else { None }
}
