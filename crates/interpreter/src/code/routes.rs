//! Where an exchange between lanes took its values from when it last ran. That seldom changes, and is slow to work out.

use wavetrap_machine::{Chunk, NO_LANE, Site, Wave, lane_sources};
use wavetrap_semantics::places::Source;

use super::registers::Read;

pub(crate) struct KnownRoutes {
    /// What they follow from. A scalar operand is in the first lane.
    exec: u64,
    selectors: [[Chunk; 2]; 2],
    /// For each lane in `with_source`, the lane that it reads.
    pub sources: [Chunk; 2],
    pub with_source: u64,
}

impl KnownRoutes {
    /// `selectors` are the operands that choose lanes: none, one or two.
    #[inline(always)]
    pub fn of<'a>(
        last: &'a mut Option<Box<KnownRoutes>>,
        wave: &Wave,
        site: &Site,
        selectors: &[Source],
    ) -> &'a KnownRoutes {
        let still_holds = match last {
            Some(known) => known.holds(wave, selectors),
            None => false,
        };
        match (last, still_holds) {
            (Some(known), true) => known,
            (last, _) => KnownRoutes::renew(last, wave, site, selectors),
        }
    }

    #[inline(always)]
    fn holds(&self, wave: &Wave, selectors: &[Source]) -> bool {
        for (selector, known) in selectors.iter().zip(&self.selectors) {
            if !selector.is_vector && selector.word(wave) != known[0].0[0] {
                return false;
            }
            for (half, known) in known.iter().enumerate() {
                if selector.is_vector && half < wave.halves() && wave.vectors[usize::from(selector.at) + half] != *known
                {
                    return false;
                }
            }
        }
        self.exec == wave.exec()
    }

    #[inline(never)]
    fn renew<'a>(
        last: &'a mut Option<Box<KnownRoutes>>,
        wave: &Wave,
        site: &Site,
        selectors: &[Source],
    ) -> &'a KnownRoutes {
        let empty = [Chunk::ZERO; 2];
        let known = last.get_or_insert_with(|| {
            Box::new(KnownRoutes { exec: 0, selectors: [empty; 2], sources: empty, with_source: 0 })
        });
        known.exec = wave.exec();
        for (selector, known) in selectors.iter().zip(&mut known.selectors) {
            if selector.is_vector {
                known[..wave.halves()].copy_from_slice(&wave.vectors[selector.at.into()..][..wave.halves()]);
            } else {
                known[0].0[0] = selector.word(wave);
            }
        }
        let routes = lane_sources(wave, site).unwrap_or([NO_LANE; 64]);
        known.sources = [0, 32].map(|first| Chunk::from_fn(|lane| routes[first + lane].into()));
        known.with_source = (0..64).fold(0, |mask, lane| mask | u64::from(routes[lane] != NO_LANE) << lane);
        known
    }
}
