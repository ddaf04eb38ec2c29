//! The checks that watch an emulated dispatch.
//!
//! They judge by what the code does, as the run and the `analysis` crate show it. Every exception is a row in `policy`.
//!
//! | Modules | Their job |
//! |---|---|
//! | `dispatch`, `hang_search`, `host_side`, `faults`, `selection` | What the rest of wavetrap calls |
//! | `monitor` | The machine's one observer, which hands each event to the checks |
//! | `checkers` | The registry, and a module for each check |
//! | `checker` | The trait that each check implements. Start here to add one. |
//! | `context`, `ledger` | What the checks share during one dispatch, and from one dispatch to the next |
//! | `heap`, `pieces` | A kernel's own `malloc`, and the parts of an allocation that it or the host's pool gives out |
//! | `findings` | One finding for each cause, less those that are suppressed |
//! | The others | Tools that several checks use, such as shadow memory and the names of buffers |
//!
//! This crate is internal to wavetrap and has no stable interface.

mod by_type;
mod checker;
mod checkers;
mod code;
mod context;
mod dispatch;
mod faults;
mod findings;
mod flag_classes;
mod flight;
mod hang_search;
mod heap;
mod host_side;
mod ignored_memory;
mod image_misses;
mod inputs;
mod ledger;
mod meanings;
mod meetings;
mod monitor;
mod names;
mod overruns;
mod passed_pieces;
mod pieces;
mod policy;
mod rccl;
mod register_macro;
mod registers;
mod runs;
mod sanitizers;
mod seen_loads;
mod selection;
mod shadow;
mod sources;
mod strays;
mod string_words;
mod tensors;
mod timeline;
mod touches;
mod traffic;

pub use checkers::Check;
pub use checkers::hangs::{Host, Others};
pub use checkers::hazards::describe_hazard;
pub use checkers::uninit::{FILLER, LateFinding, cancels_itself};
pub use checkers::waits::{EarlyUse, End, FlatAccesses, InFlight, Meeting, WaitPaths};
pub use dispatch::{Checkers, Scope};
pub use faults::Unsupported;
pub use findings::{Cause, Findings, HostTrace, Locator, Occurrence, Suppressions};
pub use hang_search::Hang;
pub use ledger::Ledger;
pub use policy::Rule;
pub use registers::name_of as register_name;
pub use selection::Checks;
pub use timeline::{Stream, TaskId, Timeline};
pub use touches::{PageBytes, PageTouch, Touches};
pub use traffic::Traffic;
