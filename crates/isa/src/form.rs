//! The vocabulary of the generated tables.
//!
//! A *form* is one way to read the bits of an opcode: which fields it has, which slot of an
//! [`Instruction`](crate::Instruction) each one fills, and how LLVM prints it. Opcodes with the same
//! operands share a form, and an opcode whose operands depend on some of its bits has several.

/// The bytes of one instruction, then zeros. Bits are numbered from the first byte's lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits(pub [u8; 36]);

/// The position of a bit that is always clear.
pub const ABSENT: u8 = 255;

impl Bits {
    /// `width` is at most 32, and at most 25 unless the field starts on a byte.
    #[inline]
    pub fn get(&self, shift: u8, width: u8) -> u32 {
        let word = self.0[usize::from(shift / 8)..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        word >> (shift % 8) & u32::MAX >> (32 - width)
    }

    #[inline]
    pub fn is_set(&self, position: u8) -> bool {
        self.0[usize::from(position / 8)] >> (position % 8) & 1 != 0
    }

    #[inline]
    pub fn start(&self) -> u128 {
        self.0.first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes))
    }
}

/// A number made of `(shift, width)` runs of bits, the least significant run first.
#[derive(Clone, Copy)]
pub struct Field(pub &'static [(u8, u8)]);

impl Field {
    #[inline]
    pub fn get(self, bits: &Bits) -> u32 {
        match self.0 {
            &[(shift, width)] => bits.get(shift, width),
            runs => runs.iter().rev().fold(0, |high, &(shift, width)| high << width | bits.get(shift, width)),
        }
    }

    pub fn get_signed(self, bits: &Bits) -> i32 {
        let unused = 32 - self.0.iter().map(|&(_, width)| u32::from(width)).sum::<u32>();
        (self.get(bits) << unused) as i32 >> unused
    }

    /// The bits of a word that has `value` in this field.
    pub fn place(self, mut value: u128) -> u128 {
        let mut word = 0;
        for &(shift, width) in self.0 {
            word |= (value & ((1 << width) - 1)) << shift;
            value >>= width;
        }
        word
    }
}

/// An operand's number as a nine-bit source has it: scalar registers and constants, then the VGPRs.
pub type Code = u16;

pub const VCC: Code = 106;
/// In the classes that take one.
pub const WIDE_LITERAL: Code = 254;
pub const LITERAL: Code = 255;
pub const FIRST_VECTOR: Code = 256;

pub struct CodeSet(pub [u64; 8]);

impl CodeSet {
    #[inline]
    pub fn contains(&self, code: Code) -> bool {
        self.0[usize::from(code / 64 % 8)] >> (code % 64) & 1 != 0
    }
}

/// How a 16-bit operand chooses its half of a VGPR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Halves {
    /// The text names no half.
    Whole,
    /// By the operand's `high` switch.
    Switched,
    /// By the top bit of the register's number.
    InNumber,
}

/// LLVM marks a literal that could have been an inline constant, and what could depends on the operand's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LiteralStyle {
    Bits32,
    Int16,
    Float16,
    /// The same, but the upper half is printed too.
    UncutFloat16,
    BrainFloat16,
    PackedFloat16,
    PackedBrainFloat16,
    /// An inline constant fills both halves.
    RepeatedFloat16,
    Int64,
    Float64,
    /// Never marked.
    Hex,
    /// Printed as the inline constant would be.
    AsInline,
    /// Only a small integer is.
    SmallOrHex,
}

/// Which registers and constants an operand accepts, and how they are printed.
pub struct Class {
    pub count: u8,
    pub agpr: bool,
    pub halves: Halves,
    /// These make the whole instruction invalid.
    pub rejected: CodeSet,
    /// These are printed with one of the two notes after them.
    pub noted: CodeSet,
    pub register_note: &'static str,
    pub constant_note: &'static str,
    /// The texts of the codes below [`LITERAL`], in blocks of 16.
    pub scalars: &'static [&'static [&'static str; 16]; 16],
    pub literal: LiteralStyle,
    /// It can be 64 bits that follow the instruction.
    pub takes_wide_literal: bool,
}

/// Where in an `Instruction` an operand goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Dst,
    MaskDst,
    Src(u8),
    DualDst,
    DualSrc(u8),
    Address,
    Base,
    ScalarOffset,
    Sampler,
    /// An atomic's data, which the returned value overwrites.
    Atomic,
    /// Likewise, but only the first half is overwritten.
    CompareSwap,
}

/// How a field's value becomes a [`Code`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coding {
    Source,
    Vector,
    /// SGPRs, counted in twos or fours.
    Pair,
    Quad,
    /// VCC unless the top bit is set.
    SdwaMask,
    /// Lacks its lowest bit, which is the inverse of the first destination's.
    DualDestination,
    /// These three have no field.
    Vcc,
    Literal,
    WideLiteral,
    /// VGPRs, as many as the [`ImageShape`] says.
    ImageData,
    ImageAddress,
}

/// The positions of the bits that modify an operand.
pub struct Switches {
    pub neg: u8,
    pub abs: u8,
    /// An `abs` whose bars LLVM also puts round the next operand.
    pub long_abs: u8,
    pub sext: u8,
    pub high: u8,
    pub agpr: u8,
    /// Makes an SDWA source scalar.
    pub scalar: u8,
}

/// An operand that is a register or a constant.
pub struct RegisterField {
    pub slot: Slot,
    pub coding: Coding,
    /// For most codings, the code is `(field & mask) * scale + base`. That needs no branch.
    shift: u8,
    mask: Code,
    scale: Code,
    base: Code,
    is_irregular: bool,
    /// The bits of the switches that put something round the operand's text.
    pub wrappers: u128,
    /// With the `agpr` switch clear, and set.
    classes: [&'static Class; 2],
    pub switches: Switches,
}

pub const fn register(
    slot: Slot,
    coding: Coding,
    shift: u8,
    width: u8,
    classes: [&'static Class; 2],
    switches: Switches,
) -> Item {
    const fn bit(position: u8) -> u128 {
        if position == ABSENT { 0 } else { 1 << position }
    }
    let (scale, base) = match coding {
        Coding::Source | Coding::SdwaMask => (1, 0),
        Coding::Vector | Coding::ImageData | Coding::ImageAddress => (1, FIRST_VECTOR),
        Coding::Pair => (2, 0),
        Coding::Quad => (4, 0),
        Coding::DualDestination => (2, FIRST_VECTOR),
        Coding::Vcc => (0, VCC),
        Coding::Literal => (0, LITERAL),
        Coding::WideLiteral => (0, WIDE_LITERAL),
    };
    let is_irregular = matches!(coding, Coding::SdwaMask | Coding::DualDestination) || switches.scalar != ABSENT;
    let wrappers = bit(switches.neg) | bit(switches.abs) | bit(switches.long_abs) | bit(switches.sext);
    let mask = (1 << width) - 1;
    Item::Register(RegisterField { slot, coding, shift, mask, scale, base, is_irregular, wrappers, classes, switches })
}

impl RegisterField {
    #[inline]
    pub fn class(&self, bits: &Bits) -> &'static Class {
        self.classes[usize::from(bits.is_set(self.switches.agpr))]
    }

    #[inline]
    pub fn code(&self, bits: &Bits) -> Code {
        const FIRST_DESTINATION: u8 = 56;
        let code = (bits.get(self.shift, 9) as Code & self.mask) * self.scale + self.base;
        match self.coding {
            _ if !self.is_irregular => code,
            Coding::SdwaMask => code.checked_sub(0x80).unwrap_or(VCC),
            Coding::DualDestination => code + Code::from(!bits.is_set(FIRST_DESTINATION)),
            _ if bits.is_set(self.switches.scalar) => code - FIRST_VECTOR,
            _ => code,
        }
    }
}

/// What a field that is not a register means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Printed, and kept in no slot.
    None,
    Immediate,
    Branch,
    ExportTarget,
    Offset,
    Offset1,
    ScaleOffset,
    Offen,
    Idxen,
    Lds,
    /// The opcode loads to LDS, and has no bit for it.
    AlwaysLds,
    Gds,
    Tfe,
    Format,
    Glc,
    Slc,
    Dlc,
    Scc,
    CacheHint,
    Clamp,
    Omod,
    OpSel,
    OpSelHi,
    Neg,
    NegHi,
    ByteSel,
    IndexKey,
    Cbsz,
    Abid,
    Blgp,
    ScaleFormatOfA,
    ScaleFormatOfB,
    DppControl,
    RowMask,
    BankMask,
    BoundControl,
    FetchInactive,
    LaneSelectors,
    /// The low bits of the source code that announces DPP8, which hold its FI.
    Dpp8Code,
    DstSel,
    DstUnused,
    Src0Sel,
    Src1Sel,
}

/// In [`Style::Words`], a value that makes the instruction invalid.
pub const INVALID: &str = "\0";

#[derive(Clone, Copy)]
pub enum Style {
    /// The text of each value.
    Words(&'static [&'static str]),
    Number {
        prefix: &'static str,
        signed: bool,
        hex: bool,
        omit_zero: bool,
    },
    /// Decimal if it could be an inline constant.
    SmallOrHex,
    WaitCounts,
    Dependencies,
    Delay,
    Message,
    HardwareRegister,
    Version,
    IndexMode,
    LaneSelectors,
    Swizzle,
}

pub struct Value {
    pub role: Role,
    pub field: Field,
    pub style: Style,
    has_invalid_words: bool,
}

pub const fn value(role: Role, field: Field, style: Style) -> Value {
    let mut has_invalid_words = false;
    if let Style::Words(mut words) = style {
        while let [word, rest @ ..] = words {
            has_invalid_words |= word.eq_ignore_ascii_case(INVALID);
            words = rest;
        }
    }
    Value { role, field, style, has_invalid_words }
}

impl Value {
    #[inline]
    pub fn is_valid(&self, bits: &Bits) -> bool {
        !matches!(self.style, Style::Words(words) if words[self.field.get(bits) as usize] == INVALID)
    }
}

/// One of the operands in the text.
pub enum Item {
    Register(RegisterField),
    Value(Value),
    Off,
    /// The second mnemonic of a VOPD pair.
    SecondHalf,
}

/// How many registers an image instruction's data has, and each part of its address.
pub struct ImageShape {
    pub data: u8,
    pub addresses: &'static [u8],
    /// The address is printed as a list in brackets.
    pub listed: bool,
}

pub struct ImageShapes {
    pub data_selector: Field,
    pub address_selector: Field,
    /// Where the register number of each part of the address is.
    pub address_shifts: &'static [u8],
    /// By address selector, then by data selector.
    pub shapes: &'static [&'static [Option<&'static ImageShape>]],
}

impl ImageShapes {
    pub fn shape(&self, bits: &Bits) -> Option<&'static ImageShape> {
        self.shapes[self.address_selector.get(bits) as usize][self.data_selector.get(bits) as usize]
    }
}

pub struct Form {
    /// Follows the mnemonic, such as `_e64`.
    pub suffix: &'static str,
    /// In bytes, without a literal.
    pub size: u8,
    /// A valid instruction, but for its opcode. An instruction has this form if its `fixed` bits are the sample's.
    pub sample: u128,
    pub fixed: u128,
    pub operands: &'static [Item],
    /// Printed after the operands. Their texts begin with a space.
    pub modifiers: &'static [Value],
    pub image: Option<&'static ImageShapes>,
    /// Lets most forms skip their modifiers when they are checked.
    has_invalid_modifiers: bool,
}

pub const fn form(
    suffix: &'static str,
    size: u8,
    sample: u128,
    fixed: u128,
    operands: &'static [Item],
    modifiers: &'static [Value],
) -> Form {
    let mut index = 0;
    let mut has_invalid_modifiers = false;
    while index < modifiers.len() {
        has_invalid_modifiers |= modifiers[index].has_invalid_words;
        index += 1;
    }
    Form { suffix, size, sample, fixed, operands, modifiers, image: None, has_invalid_modifiers }
}

impl Form {
    pub const fn with_image(self, image: &'static ImageShapes) -> Form {
        Form { image: Some(image), ..self }
    }

    /// The size of the instruction in `bits` with any literal, if it is valid in this form.
    #[inline]
    pub fn measure(&self, bits: &Bits) -> Option<u8> {
        if (bits.start() ^ self.sample) & self.fixed != 0 || self.image.is_some_and(|image| image.shape(bits).is_none())
        {
            return None;
        }
        let mut size = self.size;
        for item in self.operands {
            match item {
                Item::Register(field) => match field.code(bits) {
                    code if field.class(bits).rejected.contains(code) => return None,
                    LITERAL => size = size.max(self.size + 4),
                    WIDE_LITERAL if field.class(bits).takes_wide_literal => size = self.size + 8,
                    _ => {}
                },
                Item::Value(value) if !value.is_valid(bits) => return None,
                _ => {}
            }
        }
        (!self.has_invalid_modifiers || self.modifiers.iter().all(|value| value.is_valid(bits))).then_some(size)
    }
}
