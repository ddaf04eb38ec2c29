//! The types of numbers in arguments and buffers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    BrainFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub kind: Kind,
    pub bytes: u8,
}

/// Ours, then OpenCL C's, then NumPy's. NumPy has no bf16, so its bits are saved as integers.
const NAMES: [(&str, &str, &str, Kind, u8); 12] = [
    ("i8", "char", "|i1", Kind::Signed, 1),
    ("u8", "uchar", "|u1", Kind::Unsigned, 1),
    ("i16", "short", "<i2", Kind::Signed, 2),
    ("u16", "ushort", "<u2", Kind::Unsigned, 2),
    ("i32", "int", "<i4", Kind::Signed, 4),
    ("u32", "uint", "<u4", Kind::Unsigned, 4),
    ("i64", "long", "<i8", Kind::Signed, 8),
    ("u64", "ulong", "<u8", Kind::Unsigned, 8),
    ("f16", "half", "<f2", Kind::Float, 2),
    ("bf16", "__bf16", "<u2", Kind::BrainFloat, 2),
    ("f32", "float", "<f4", Kind::Float, 4),
    ("f64", "double", "<f8", Kind::Float, 8),
];

impl Element {
    pub const ALL_NAMES: &str = "i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32 or f64";

    pub fn from_name(name: &str) -> Option<Element> {
        NAMES.iter().find(|row| row.0 == name).map(|&(.., kind, bytes)| Element { kind, bytes })
    }

    /// The element of a scalar or vector type of OpenCL C or HIP, such as `float4`.
    pub fn from_source(name: &str) -> Option<Element> {
        let name = name.strip_prefix("HIP_vector_type<").and_then(|rest| rest.split(',').next()).unwrap_or(name);
        let scalar = match name {
            "signed char" => "char",
            "unsigned char" | "bool" => "uchar",
            "unsigned short" => "ushort",
            "unsigned int" => "uint",
            "long long" => "long",
            "unsigned long" | "unsigned long long" => "ulong",
            "_Float16" | "__half" => "half",
            "__bf16" | "std::bfloat16_t" | "__hip_bfloat16" | "hip_bfloat16" => "__bf16",
            _ => name.trim_end_matches(|letter: char| letter.is_ascii_digit()),
        };
        NAMES.iter().find(|row| row.1 == scalar).map(|&(.., kind, bytes)| Element { kind, bytes })
    }

    pub fn from_numpy(name: &str) -> Option<Element> {
        NAMES.iter().find(|row| row.2 == name).map(|&(.., kind, bytes)| Element { kind, bytes })
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|row| (row.3, row.4) == (self.kind, self.bytes)).map_or("bytes", |row| row.0)
    }

    /// Whether a kernel that expects `wanted` would misread these. Bytes stand for anything, and 16-bit integers for
    /// the floats that NumPy lacks.
    pub fn is_misread_as(self, wanted: Element) -> bool {
        let differs_in_kind = match (self.is_float(), wanted.is_float()) {
            (true, true) => self.kind != wanted.kind,
            (given, wanted) => given != wanted && self.bytes != 2,
        };
        self.bytes > 1 && wanted.bytes > 1 && (self.bytes != wanted.bytes || differs_in_kind)
    }

    pub fn numpy_name(self) -> &'static str {
        NAMES.iter().find(|row| (row.3, row.4) == (self.kind, self.bytes)).map_or("|V1", |row| row.2)
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BrainFloat)
    }

    /// An integer may be written in either signedness, as C allows. For a float, `0x...` is a number and not bits.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        let integer = integer(text);
        let bits = 8 * u32::from(self.bytes);
        let value = match (self.is_float(), integer) {
            (false, Some(value)) if (-1 << (bits - 1)..1 << bits).contains(&value) => value as u64,
            (false, Some(_)) => return Err(format!("{text} does not fit in {bits} bits")),
            (false, None) => return Err(format!("{text} is not an integer")),
            (true, _) => {
                let real = text.parse().ok().or(integer.map(|value| value as f64));
                let real: f64 = real.ok_or_else(|| format!("{text} is not a number"))?;
                let (value, infinity): (u64, u64) = match (self.kind, self.bytes) {
                    (Kind::BrainFloat, _) => (half::bf16::from_f64(real).to_bits().into(), 0x7f80),
                    (_, 2) => (half::f16::from_f64(real).to_bits().into(), 0x7c00),
                    (_, 4) => (text.parse().unwrap_or(real as f32).to_bits().into(), 0x7f80 << 16),
                    (_, 8) => (real.to_bits(), 0x7ff0 << 48),
                    _ => return Err(format!("there is no float of {bits} bits")),
                };
                if value & !(1 << (bits - 1)) == infinity && text.contains(|letter: char| letter.is_ascii_digit()) {
                    return Err(format!("{text} is too large for {}; write `inf` if you mean that", self.name()));
                }
                value
            }
        };
        Ok(value.to_le_bytes()[..self.bytes.into()].to_vec())
    }
}

/// Decimal or `0x` hexadecimal, with a sign.
pub fn integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (digits, radix) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).map_or((digits, 10), |hex| (hex, 16));
    digits.starts_with(|first: char| first.is_ascii_hexdigit()).then_some(())?;
    Some(sign * i128::from_str_radix(&digits.replace('_', ""), radix).ok()?)
}
