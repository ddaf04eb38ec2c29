//! Gives each variable that GCC's libgomp maps an allocation of its own.
//!
//! libgomp packs all variables of a construct into one *block*, where an overrun would lead from one into the next. It
//! takes each variable's alignment from the program's call, though. So `calls` raises those alignments to one large
//! *spacing* before libgomp sees them, and notes a *plan* of the `block`. When libgomp then asks for the block, its size
//! is compared with the plan, and only the variables' own bytes are allocated.
//!
//! A block with no plan, as from `acc_copyin`, holds one variable. It only loses its `padding`.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]

mod block;
mod calls;
mod clauses;
mod padding;

pub use block::Layout;
pub use calls::{Construct, MapCall, layout_of, space_out};
pub use padding::usable_bytes;
