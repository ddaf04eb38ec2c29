//! Tests of the bus crate. Every card fixture here is synthetic: none was captured from hardware.

mod cards;
mod headers;
mod naming;
mod properties;
mod published;
mod rules;
mod script;
mod traffic;
