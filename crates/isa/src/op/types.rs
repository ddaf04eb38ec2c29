//! The types of operands, as mnemonics spell them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    /// One bit a lane, in scalar registers.
    Mask,
}

impl Type {
    /// Untyped bits count as unsigned, and 24-bit integers by the register that holds them.
    pub(super) fn from_suffix(suffix: &str) -> Option<Type> {
        Some(match suffix {
            "u16" | "b16" => Type::U16,
            "i16" => Type::I16,
            "u32" | "b32" | "u24" => Type::U32,
            "i32" | "i24" => Type::I32,
            "u64" | "b64" => Type::U64,
            "i64" => Type::I64,
            "f16" => Type::F16,
            "bf16" => Type::Bf16,
            "f32" => Type::F32,
            "f64" => Type::F64,
            _ => return None,
        })
    }

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::Mask => 1,
            Type::U16 | Type::I16 | Type::F16 | Type::Bf16 => 16,
            Type::U32 | Type::I32 | Type::F32 => 32,
            Type::U64 | Type::I64 | Type::F64 => 64,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::Bf16 | Type::F32 | Type::F64)
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Type::I16 | Type::I32 | Type::I64)
    }
}

/// A mnemonic without its prefix, such as `cvt_f32_i32`, taken apart.
pub(super) struct TypedName<'a> {
    pub stem: &'a str,
    /// The first of two suffixes, or the only one.
    pub result: Type,
    /// The last suffix.
    pub source: Type,
}

impl TypedName<'_> {
    pub fn parse(name: &str) -> Option<TypedName<'_>> {
        fn split(name: &str) -> Option<(&str, Type)> {
            let (rest, suffix) = name.rsplit_once('_')?;
            Some((rest, Type::from_suffix(suffix)?))
        }
        let (rest, source) = split(name)?;
        let (stem, result) = split(rest).unwrap_or((rest, source));
        Some(TypedName { stem, result, source })
    }
}
