//! Pairs of instructions that the hardware does not keep apart by itself.
//!
//! A [`Rule`] names a *first* and a *second* instruction, and the register that they share. The second must not follow
//! the first until enough has come between them, which is the rule's [`Cover`]. Mostly that is a number of *wait
//! states*: each instruction is one, and `s_nop N` is N + 1.
//!
//! | Module | Its job |
//! |---|---|
//! | `issue`, `kind` | What the rules need to know about one instruction |
//! | `table` | The rules of each instruction set |
//! | `cover` | What ends a hazard |
//! | `rule` | Applies a rule to two instructions |

mod cover;
mod issue;
mod kind;
mod rule;
mod table;

pub use cover::{Cover, Elapsed};
pub use issue::{Issue, Primed};
pub use rule::{Basis, Hazard, Rule};
pub use table::rules;
