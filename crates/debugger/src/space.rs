//! The address spaces that a wave sees, and where an address in each really is.

use std::fmt;

use wavetrap_machine::{PRIVATE_APERTURE, SHARED_APERTURE};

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

    /// Where an address really is: never in an aperture, and never one lane's.
    pub fn resolve(self, address: u64, lane: usize, lanes: usize) -> (Space, u64) {
        let low = address & u64::from(u32::MAX);
        match (self, address - low) {
            (Space::Global, SHARED_APERTURE) => (Space::Local, low),
            (Space::Global, PRIVATE_APERTURE) | (Space::Private, 0) => {
                (Space::PrivateWave, (low / 4 * lanes as u64 + lane as u64) * 4 + low % 4)
            }
            (Space::Private, _) => (Space::PrivateWave, u64::MAX / 2),
            _ => (self, address),
        }
    }

    /// The same place as a generic address.
    pub fn generic(self, address: u64) -> u64 {
        match self {
            Space::Local => SHARED_APERTURE | address,
            Space::Private => PRIVATE_APERTURE | address,
            Space::Global | Space::PrivateWave => address,
        }
    }

    /// The unbroken runs that make up a range, as space, address and length.
    pub fn runs(self, address: u64, bytes: u64, lane: usize, lanes: usize) -> Vec<(Space, u64, u64)> {
        let (space, first) = self.resolve(address, lane, lanes);
        if space != Space::PrivateWave || self == Space::PrivateWave {
            return vec![(space, first, bytes)];
        }
        let mut runs = Vec::new();
        let mut done = 0;
        while done < bytes {
            let at = address.wrapping_add(done);
            let length = (4 - at % 4).min(bytes - done);
            runs.push((space, self.resolve(at, lane, lanes).1, length));
            done += length;
        }
        runs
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
