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
    #[inline(always)]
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

    /// Whether the address means another place in each lane.
    #[inline(always)]
    pub fn is_one_lanes(self, address: u64) -> bool {
        self != Space::PrivateWave && self.resolve(address, 0, 0).0 == Space::PrivateWave
    }

    /// The unbroken runs that make up a range, as space, address and length.
    #[inline(always)]
    pub fn runs(self, address: u64, bytes: u64, lane: usize, lanes: usize) -> impl Iterator<Item = (Space, u64, u64)> {
        let (space, _) = self.resolve(address, lane, lanes);
        let is_interleaved = self.is_one_lanes(address);
        let mut next = Some(0).filter(|_| bytes > 0 || !is_interleaved);
        std::iter::from_fn(move || {
            let done = next?;
            let at = address.wrapping_add(done);
            let length = if is_interleaved { (4 - at % 4).min(bytes - done) } else { bytes };
            next = Some(done + length).filter(|&done| done < bytes);
            Some((space, self.resolve(at, lane, lanes).1, length))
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
