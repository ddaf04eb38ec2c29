//! Images and samplers: what the host writes into their descriptors, and what an instruction makes of them.
//!
//! `element` converts texels, and the elements of typed buffers. `descriptor` and `sampler` have the hardware's layouts,
//! which a kernel's library reads too. `filter` chooses the texels of a sample. `object` is the host's description of an
//! image, in the terms of HSA. Texels always lie row by row here, where a card would tile them.
//!
//! This crate touches no memory. It is internal to wavetrap and has no stable interface.

mod bits;
mod descriptor;
mod element;
mod filter;
mod flaw;
mod object;
mod sampler;

pub use descriptor::Image;
pub use element::{Element, Number};
pub use filter::{Footprint, Tap};
pub use flaw::Flaw;
pub use object::{ALIGNMENT, Description, Misfit, OBJECT_WORDS, ORDERS, Shape, TexelFormat, most_texels};
pub use sampler::{Addressing, Sampler};
