//! What machine code does, from its control and data flow alone. Nothing here runs it, or looks at names or source.
//!
//! A [`Function`] is a list of [`Step`]s, one for each instruction, and steps are named by their index in it. The graph
//! is that of a wave, not of a lane: where lanes disagree, the wave runs both sides of an `if`, one after the other.
//!
//! | Module | Question |
//! |---|---|
//! | `graph`, `loops` | Where can a wave go, what does a branch guard, and which loop holds a step? |
//! | `paths` | What becomes of a state along every path? |
//! | `counters` | Which paths can no value of a loop's counter take? |
//! | `hazards` | Which instructions can follow another too soon? |
//! | `sources` | Backwards: where does an operand's value come from? |
//! | `uses` | Forwards: what can a loaded value reach? |
//! | `gates` | Does a loaded value matter only under another condition, or only to one store? |
//! | `liveness` | Which registers hold a value that is still needed? |
//! | `polling` | Does a load wait for another wave to change a word? |
//! | `barriers` | Can a wave with no active lane get round a barrier? |
//! | `arguments` | Which pointer argument does an access go through? |
//! | `widening` | Which words of a scalar load does the code use whole? |
//! | `address` | Which variable is an address computed from? |
//! | `terms` | Can an address in LDS or on the stack be in more than one array? |
//! | `whole_wave` | Has the compiler filled a register in lanes that are switched off? |
//!
//! Addresses are the ELF file's own. This crate is internal to wavetrap and has no stable interface.

mod address;
mod arguments;
mod barriers;
mod counters;
mod function;
mod gates;
mod graph;
mod hazards;
mod liveness;
mod loops;
mod paths;
mod polling;
mod references;
mod sources;
mod step;
mod terms;
mod uses;
mod whole_wave;
mod widening;

pub use address::Base;
pub use counters::LoopCounter;
pub use function::{Function, callable, called_functions, reachable};
pub use gates::Gate;
pub use graph::Steps;
pub use hazards::TooSoon;
pub use liveness::{Live, Liveness};
pub use loops::Loop;
pub use paths::{Guide, Unguided};
pub use polling::Polling;
pub use references::references;
pub use step::Step;
pub use terms::Terms;
pub use uses::Uses;
