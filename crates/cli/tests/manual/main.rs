//! Tests that keep the manual true.

mod guide;
mod links;
