//! Turns hot GPU code into the host's vector code.
//!
//! A *run* is a row of instructions of one block, up to the first that only the interpreter can execute. It becomes
//! one host function. It is cut into *segments*, between which all registers are in the wave's register file. Within a
//! segment values stay in host registers, and the lanes are taken a *strip* at a time: 8 with AVX2, 16 with AVX-512.
//!
//! A taken branch leads straight into the run at its target, through that run's *door*, if it has code.
//!
//! Code is compiled on assumptions: that EXEC is full, that addresses keep the [`Pattern`] that they had so far, and
//! that a division needs no scaling. A segment first tests those and the bounds of its accesses, in *guards*. If one
//! fails, the segment has had no effect, and the interpreter goes on from its start. So compiled code never faults
//! and never reports, and no kernel can make it touch memory outside an allocation.
//!
//! Where checks are on, a segment then *offers* itself to their observer, with the addresses of its loads. If that
//! declines, the interpreter announces the same instructions one by one.
//!
//! `trace` runs the operations of `semantics` on the nodes of a `graph`, which gives a `segment`. `x86` selects
//! instructions for it, allocates registers and encodes them. The result is an `image`, which the kernel's
//! `library` keeps, and from which each worker gets its `code`.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod code;
mod door;
mod graph;
mod image;
mod library;
mod pattern;
mod request;
mod segment;
mod trace;
mod x86;

pub use code::{Compiled, Frame};
pub use door::Door;
pub use library::{Answer, Library};
pub use pattern::{Addresses, Pattern, PatternVote};
pub use request::{Assumption, Continuation, Exit, Line, Move, MoveFunction, Mover, PlannedMove, Request, Successor};
pub use trace::is_candidate;
pub use x86::prepare;
