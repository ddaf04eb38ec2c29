//! Where each version of 64-bit CPython keeps what a call stack needs. The numbers are `offsetof` in its headers.

/// In every object, and in every string or `bytes`.
pub const TYPE: u64 = 8;
pub const LENGTH: u64 = 16;
/// `ob_sval` in `bytes`, and `state` in a string.
pub const BYTES: u64 = 32;
pub const STRING_STATE: u64 = 32;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The pointers that lead from a `PyThreadState` to its innermost frame.
    pub innermost: &'static [u64],
    /// In a frame.
    pub caller: u64,
    pub code: u64,
    pub position: Position,
    /// In a `PyCodeObject`.
    pub file: u64,
    pub name: u64,
    pub first_line: u64,
    pub line_table: u64,
    /// Where the characters start in an ASCII string, and in any other.
    pub ascii: u64,
    pub unicode: u64,
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// `f_lasti`.
    Index(u64),
    /// `instruction` points into the code object, whose bytecode starts at `bytecode`. The frame's `owner` tells those
    /// of the program from the interpreter's own.
    Pointer { instruction: u64, bytecode: u64, owner: u64 },
}

const V3_10: Layout = Layout {
    innermost: &[24],
    caller: 24,
    code: 32,
    position: Position::Index(96),
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    ascii: 48,
    unicode: 72,
};

const V3_11: Layout = Layout {
    innermost: &[56, 8],
    caller: 48,
    position: Position::Pointer { instruction: 56, bytecode: 184, owner: 69 },
    file: 112,
    name: 120,
    first_line: 72,
    line_table: 136,
    ..V3_10
};

const V3_12: Layout = Layout {
    innermost: &[56, 0],
    caller: 8,
    code: 0,
    position: Position::Pointer { instruction: 56, bytecode: 192, owner: 70 },
    first_line: 68,
    ascii: 40,
    unicode: 56,
    ..V3_11
};

const V3_13: Layout =
    Layout { innermost: &[72], position: Position::Pointer { instruction: 56, bytecode: 200, owner: 70 }, ..V3_12 };

const V3_14: Layout = Layout { position: Position::Pointer { instruction: 56, bytecode: 208, owner: 74 }, ..V3_13 };

impl Layout {
    /// `version` is as `sys.version`.
    pub fn of(version: &str) -> Option<Layout> {
        match version.get(..5)? {
            "3.10." => Some(V3_10),
            "3.11." => Some(V3_11),
            "3.12." => Some(V3_12),
            "3.13." => Some(V3_13),
            "3.14." | "3.15." => Some(V3_14),
            _ => None,
        }
    }
}
