//! The address spaces that a wave sees.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// The apertures lead from here into the other spaces.
    Global,
    Local,
    /// One lane's private memory.
    Private,
    /// All of a wave's, with the lanes interleaved by dword.
    PrivateWave,
}

impl Space {
    pub fn from_name(name: &str) -> Option<Space> {
        Some(match name {
            "global" | "generic" | "flat" | "constant" => Space::Global,
            "local" | "lds" | "shared" => Space::Local,
            "private_lane" | "private" => Space::Private,
            "private_wave" => Space::PrivateWave,
            _ => return None,
        })
    }
}

/// The prefix of an address.
impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Space::Global => "",
            Space::Local => "local#",
            Space::Private => "private_lane#",
            Space::PrivateWave => "private_wave#",
        })
    }
}
