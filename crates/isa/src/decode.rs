//! The second step of decoding: puts each field of a recognised instruction into its slot.

use crate::form::WIDE_LITERAL;
use crate::form::{Class, Code, Coding, FIRST_VECTOR, Halves, Item, LITERAL, RegisterField, Role, Slot, Style, Value};
use crate::op::Op;
use crate::{DecodeError, Dpp, DualHalf, Encoded, Encoding, InlineFloat, Instruction, Modifiers, Operand};
use crate::{Sdwa, Special, Sreg, Target, Vreg, WaveSize};

/// Decodes the instruction at the start of `bytes`. Only a table's first use allocates.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    Encoded::read(target, wave_size, bytes).map(|encoded| encoded.decode())
}

impl Instruction {
    /// What the instruction does. This depends on its operands too, so keep it with the decoded instruction.
    pub fn op(&self) -> Op {
        Op::of(self)
    }

    /// Where a relative branch or call at `address` goes.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        self.encoded.branch_target(address)
    }
}

impl Encoded {
    pub fn decode(&self) -> Instruction {
        let row = self.row;
        let mut instruction = Instruction {
            target: self.target,
            wave_size: self.table.wave_size,
            mnemonic: row.mnemonic,
            encoding: row.encoding,
            size: self.size() as u8,
            dst: Operand::None,
            mask_dst: Operand::None,
            src: Default::default(),
            immediate: 0,
            modifiers: Modifiers {
                op_sel_hi: if row.encoding == Encoding::Vop3p { 7 } else { 0 },
                ..Default::default()
            },
            addressing: Default::default(),
            dual: None,
            encoded: *self,
        };
        // Modifiers come first: they say whether an atomic returns, and whether there is SDWA to extend a sign.
        row.form.modifiers.iter().for_each(|value| self.fill_value(&mut instruction, value));
        for item in row.form.operands {
            match item {
                Item::Register(field) => self.fill_register(&mut instruction, field),
                Item::Value(value) => self.fill_value(&mut instruction, value),
                Item::Off => {}
                Item::SecondHalf => {
                    let (dst, src) = Default::default();
                    instruction.dual = Some(DualHalf { mnemonic: row.second_mnemonic, dst, src, neg: 0 });
                }
            }
        }
        instruction
    }

    /// The first register of a vector operand, how many it has, and whether it is a high half.
    #[inline(always)]
    pub(crate) fn vector(&self, field: &RegisterField, code: Code) -> (Vreg, u8, bool) {
        let class = field.class(&self.bits);
        let number = code - FIRST_VECTOR;
        let (number, high) = match class.halves {
            Halves::InNumber => (number & 127, number > 127),
            _ => (number, self.bits.is_set(field.switches.high)),
        };
        let shape = || self.row.form.image?.shape(&self.bits);
        let count = match field.coding {
            Coding::ImageData => shape().map_or(1, |shape| shape.data),
            Coding::ImageAddress => shape().map_or(1, |shape| shape.addresses[0]),
            _ => class.count,
        };
        (if class.agpr { Vreg::agpr(number) } else { Vreg(number) }, count, high)
    }

    fn scalar(&self, class: &Class, code: Code) -> Operand {
        use InlineFloat::*;
        use Special::*;
        let count = class.count;
        match code {
            124 | 125 => {
                let swap = u8::from(self.target.swaps_m0_and_null());
                Operand::Scalar { first: Sreg(code as u8 ^ swap), count }
            }
            106 | 107 | 126 | 127 => Operand::Scalar { first: Sreg(code as u8), count },
            102..=105 if self.target.shares_sgpr_file() => Operand::Scalar { first: Sreg(code as u8), count },
            0..=123 => {
                // The low bits of a tuple's number are ignored.
                let alignment = count.next_power_of_two().min(4);
                Operand::Scalar { first: Sreg(code as u8 & !(alignment - 1)), count }
            }
            128..=192 => Operand::Int((code - 128) as i8),
            193..=208 => Operand::Int(-((code - 192) as i8)),
            230 if self.target.has_lane_in_private_pointers() => Operand::Special(FlatScratchBase),
            231 if self.target.has_lane_in_private_pointers() => Operand::Special(FlatScratchBaseHigh),
            WIDE_LITERAL if class.takes_wide_literal && count == 1 => Operand::Literal(self.literal()),
            WIDE_LITERAL if class.takes_wide_literal => self.wide_operand(),
            235..=239 => Operand::Special(
                [SharedBase, SharedLimit, PrivateBase, PrivateLimit, PopsExitingWaveId][usize::from(code - 235)],
            ),
            240..=248 => Operand::Float(
                [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InverseTwoPi][usize::from(code - 240)],
            ),
            251..=254 => Operand::Special([Vccz, Execz, Scc, LdsDirect][usize::from(code - 251)]),
            LITERAL => Operand::Literal(self.literal()),
            // Sources of later chips, which LLVM prints on these too.
            _ => Operand::None,
        }
    }

    fn wide_operand(&self) -> Operand {
        Operand::WideLiteral([self.literal(), (self.wide_literal() >> 32) as u32])
    }

    fn fill_register(&self, instruction: &mut Instruction, field: &RegisterField) {
        let (operand, high) = match field.code(&self.bits) {
            code @ FIRST_VECTOR.. => {
                let (first, count, high) = self.vector(field, code);
                (Operand::Vector { first: Vreg(first.0 + self.bank_start(field)), count }, high)
            }
            _ if field.coding == Coding::WideLiteral => (self.wide_operand(), false),
            code => (self.scalar(field.class(&self.bits), code), self.bits.is_set(field.switches.high)),
        };
        let modifiers = &mut instruction.modifiers;
        let addressing = &mut instruction.addressing;
        let is_set = |position| u8::from(self.bits.is_set(position));
        match field.slot {
            Slot::Dst => {
                instruction.dst = operand;
                modifiers.op_sel |= u8::from(high) << 3;
            }
            Slot::MaskDst => instruction.mask_dst = operand,
            Slot::Src(index) => {
                instruction.src[usize::from(index)] = operand;
                modifiers.op_sel |= u8::from(high) << index;
                modifiers.neg |= is_set(field.switches.neg) << index;
                modifiers.abs |= (is_set(field.switches.abs) | is_set(field.switches.long_abs)) << index;
                if let Some(extends) =
                    modifiers.sdwa.as_mut().and_then(|sdwa| sdwa.sign_extend.get_mut(usize::from(index)))
                {
                    *extends = self.bits.is_set(field.switches.sext);
                }
            }
            Slot::DualDst => instruction.dual.iter_mut().for_each(|half| half.dst = operand),
            Slot::DualSrc(index) => instruction.dual.iter_mut().for_each(|half| {
                half.src[usize::from(index)] = operand;
                half.neg |= is_set(field.switches.neg) << index;
            }),
            Slot::Address => addressing.vector = operand,
            Slot::Base => addressing.base = operand,
            Slot::ScalarOffset | Slot::Sampler => addressing.scalar_offset = operand,
            Slot::Atomic | Slot::CompareSwap => {
                instruction.src[0] = operand;
                if addressing.cache.glc || addressing.cache.th & 1 != 0 {
                    instruction.dst = operand;
                }
                if field.slot == Slot::CompareSwap
                    && let Operand::Scalar { count, .. } | Operand::Vector { count, .. } = &mut instruction.dst
                {
                    *count = count.div_ceil(2);
                }
            }
        }
    }

    fn fill_value(&self, instruction: &mut Instruction, value: &Value) {
        /// OP_SEL starts here, and some opcodes print its bits one at a time.
        const OP_SEL_SHIFT: u8 = 11;
        let number = value.field.get(&self.bits);
        let byte = number as u8;
        let flag = number != 0;
        let modifiers = &mut instruction.modifiers;
        let addressing = &mut instruction.addressing;
        match value.role {
            Role::None => {}
            Role::Immediate | Role::Branch | Role::ExportTarget => instruction.immediate = number as u16,
            Role::Offset if matches!(value.style, Style::Number { signed: true, .. }) => {
                addressing.offset = value.field.get_signed(&self.bits);
            }
            Role::Offset => addressing.offset = number as i32,
            Role::Offset1 => addressing.offset |= (number as i32) << 8,
            Role::ScaleOffset => addressing.scales_offset = flag,
            Role::Offen => addressing.offen = flag,
            Role::Idxen => addressing.idxen = flag,
            Role::Lds => addressing.lds = flag,
            Role::AlwaysLds => addressing.lds = true,
            Role::Gds => addressing.gds = flag,
            Role::Tfe => addressing.tfe = flag,
            Role::Format => addressing.format = byte,
            Role::Glc => addressing.cache.glc = flag,
            Role::Slc => addressing.cache.slc = flag,
            Role::Dlc => addressing.cache.dlc = flag,
            Role::Scc => addressing.cache.scc = flag,
            Role::CacheHint => (addressing.cache.scope, addressing.cache.th) = (byte & 3, byte >> 2),
            Role::Clamp => modifiers.clamp = flag,
            Role::Omod => modifiers.omod = byte,
            Role::OpSel => modifiers.op_sel |= byte << (value.field.0[0].0 - OP_SEL_SHIFT),
            Role::OpSelHi => modifiers.op_sel_hi = byte,
            Role::Neg => modifiers.neg = byte,
            Role::NegHi => modifiers.abs = byte,
            Role::ByteSel => modifiers.byte_sel = byte,
            Role::IndexKey => modifiers.index_key = byte,
            Role::Cbsz => modifiers.cbsz = byte,
            Role::Abid => modifiers.abid = byte,
            Role::Blgp => modifiers.blgp = byte,
            Role::ScaleFormatOfA => modifiers.scale_formats[0] = byte,
            Role::ScaleFormatOfB => modifiers.scale_formats[1] = byte,
            Role::DppControl => {
                let control = number as u16;
                modifiers.dpp =
                    Some(Dpp::Row { control, row_mask: 0, bank_mask: 0, bound_ctrl: false, fetch_inactive: false });
            }
            Role::LaneSelectors => modifiers.dpp = Some(Dpp::Eight { selectors: number, fetch_inactive: false }),
            Role::RowMask | Role::BankMask | Role::BoundControl | Role::FetchInactive | Role::Dpp8Code => {
                match (value.role, &mut modifiers.dpp) {
                    (Role::RowMask, Some(Dpp::Row { row_mask, .. })) => *row_mask = byte,
                    (Role::BankMask, Some(Dpp::Row { bank_mask, .. })) => *bank_mask = byte,
                    (Role::BoundControl, Some(Dpp::Row { bound_ctrl, .. })) => *bound_ctrl = flag,
                    (_, Some(Dpp::Row { fetch_inactive, .. })) => *fetch_inactive = flag,
                    (_, Some(Dpp::Eight { fetch_inactive, .. })) => *fetch_inactive = byte == 2,
                    (_, None) => {}
                }
            }
            // Reserved values mean what LLVM prints for them.
            Role::DstSel => sdwa(modifiers).dst_sel = byte.min(WHOLE_REGISTER),
            Role::DstUnused => sdwa(modifiers).dst_unused = byte % 3,
            Role::Src0Sel => sdwa(modifiers).src_sel[0] = byte.min(WHOLE_REGISTER),
            Role::Src1Sel => sdwa(modifiers).src_sel[1] = byte.min(WHOLE_REGISTER),
        }
    }
}

const WHOLE_REGISTER: u8 = 6;

fn sdwa(modifiers: &mut Modifiers) -> &mut Sdwa {
    modifiers.sdwa.get_or_insert(Sdwa {
        src_sel: [WHOLE_REGISTER; 2],
        sign_extend: [false; 2],
        dst_sel: WHOLE_REGISTER,
        dst_unused: 0,
    })
}
