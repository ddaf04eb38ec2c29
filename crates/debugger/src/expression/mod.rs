//! C expressions: parsing, evaluation for one lane, and printing as gdb does.

mod arguments;
mod arithmetic;
mod calls;
mod evaluate;
mod format;
mod names;
mod parse;
mod printf;
mod tokens;
mod value;
mod vectors;

pub use arithmetic::Number;
pub use evaluate::{Memo, Scope, Touch};
pub use format::{PrintStyle, address_label};
pub use names::register_name;
pub use parse::{Expression, parse};
pub use printf::unescaped;
pub use value::{Piece, Source, Value};
