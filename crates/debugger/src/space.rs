//! Where an address in each of a wave's address spaces really is.

pub use wavetrap_code::variables::Space;
use wavetrap_machine::{PRIVATE_APERTURE, SHARED_APERTURE};

pub trait Addresses {
    /// Where an address really is: never in an aperture, and never one lane's.
    fn resolve(self, address: u64, lane: usize, lanes: usize) -> (Space, u64);

    /// The same place as a generic address.
    fn generic(self, address: u64) -> u64;

    /// Whether the address means another place in each lane.
    fn differs_by_lane(self, address: u64) -> bool;

    /// The unbroken runs that make up a range, as space, address and length.
    fn runs(self, address: u64, bytes: u64, lane: usize, lanes: usize) -> impl Iterator<Item = (Space, u64, u64)>;
}

impl Addresses for Space {
    #[inline(always)]
    fn resolve(self, address: u64, lane: usize, lanes: usize) -> (Space, u64) {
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

    fn generic(self, address: u64) -> u64 {
        match self {
            Space::Local => SHARED_APERTURE | address,
            Space::Private => PRIVATE_APERTURE | address,
            Space::Global | Space::PrivateWave => address,
        }
    }

    #[inline(always)]
    fn differs_by_lane(self, address: u64) -> bool {
        self != Space::PrivateWave && self.resolve(address, 0, 0).0 == Space::PrivateWave
    }

    #[inline(always)]
    fn runs(self, address: u64, bytes: u64, lane: usize, lanes: usize) -> impl Iterator<Item = (Space, u64, u64)> {
        let (space, _) = self.resolve(address, lane, lanes);
        let is_interleaved = self.differs_by_lane(address);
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
