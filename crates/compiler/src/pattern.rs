//! How the addresses of an access lie from lane to lane. Most accesses keep that while their base moves.

use wavetrap_machine::lanes_of;

/// Offsets that lie further apart are no pattern.
const MAX_SPAN: u32 = 1 << 28;

/// Each lane's distance in bytes from the lowest address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(pub(crate) [u32; 64]);

impl Pattern {
    /// All lanes have one address.
    pub const UNIFORM: Pattern = Pattern([0; 64]);

    pub(crate) fn span(&self) -> u32 {
        self.0.iter().copied().max().unwrap_or(0)
    }
}

/// What the code for an access may rely on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "most have a pattern")]
pub enum Addresses {
    Pattern(Pattern),
    /// Only that the lanes lie in one allocation.
    Scattered,
}

/// Finds the pattern that most executions of an access have, by Boyer and Moore's majority vote.
pub struct PatternVote {
    offsets: [u32; 64],
    /// The lanes for which the candidate has been seen.
    known: u64,
    /// By how many samples the candidate is ahead.
    lead: u32,
    samples: u32,
    /// The samples whose lanes were not all in one allocation.
    strays: u32,
}

impl Default for PatternVote {
    fn default() -> PatternVote {
        PatternVote { offsets: [0; 64], known: 0, lead: 0, samples: 0, strays: 0 }
    }
}

impl PatternVote {
    /// An execution whose lanes were not all in one allocation.
    pub fn add_stray(&mut self) {
        self.strays += 1;
        self.add_irregular();
    }

    fn add_irregular(&mut self) {
        self.samples += 1;
        self.lead = self.lead.saturating_sub(1);
    }

    pub fn add(&mut self, offsets: &[u32; 64], lanes: u64) {
        if self.lead == 0 {
            self.known = 0;
        }
        let common = lanes & self.known;
        let shift_of = |lane: usize| offsets[lane].wrapping_sub(self.offsets[lane]);
        let shift = lanes_of(common).next().map_or(0, shift_of);
        if lanes_of(common).any(|lane| shift_of(lane) != shift) {
            return self.add_irregular();
        }
        // Lanes that share none with the candidate say nothing about it.
        if common != 0 || self.known == 0 {
            lanes_of(lanes).for_each(|lane| self.offsets[lane] = offsets[lane].wrapping_sub(shift));
            self.known |= lanes;
            self.samples += 1;
            self.lead += 1;
        }
    }

    /// Whether the pattern rests on a guess for some lanes. That may reach past the end of the memory.
    pub fn has_unseen_lanes(&self, lanes: usize) -> bool {
        (self.known.count_ones() as usize) < lanes
    }

    /// For a wave of so many lanes. `None` if there are too few samples, or too many strays.
    pub fn outcome(&self, lanes: usize) -> Option<Addresses> {
        let scattered = (self.samples > 1 && 8 * self.strays <= self.samples).then_some(Addresses::Scattered);
        self.winner(lanes).map(Addresses::Pattern).or(scattered)
    }

    /// The pattern of at least seven samples in eight.
    fn winner(&self, lanes: usize) -> Option<Pattern> {
        (self.lead > 1 && 4 * self.lead >= 3 * self.samples).then_some(())?;
        let mut known = lanes_of(self.known);
        let first = known.next()?;
        let from_first = |lane: usize| i64::from(self.offsets[lane].wrapping_sub(self.offsets[first]) as i32);
        // Lanes that were never active are guessed to go on as the first two do.
        let stride = known.next().map_or(0, |second| from_first(second) / (second - first) as i64);
        let guess = |lane: usize| stride * (lane as i64 - first as i64);
        let distance = |lane: usize| if self.known >> lane & 1 != 0 { from_first(lane) } else { guess(lane) };
        let lowest = (0..lanes).map(distance).min()?;
        let mut pattern = Pattern::UNIFORM;
        for (lane, offset) in pattern.0.iter_mut().enumerate().take(lanes) {
            *offset = u32::try_from(distance(lane) - lowest).ok().filter(|&offset| offset <= MAX_SPAN)?;
        }
        Some(pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rising(base: u32, stride: u32) -> [u32; 64] {
        std::array::from_fn(|lane| base + stride * lane as u32)
    }

    #[test]
    fn an_odd_wave_at_the_edge_does_not_spoil_the_pattern() {
        let mut vote = PatternVote::default();
        vote.add(&rising(0, 8), !0);
        (1..9).for_each(|wave| vote.add(&rising(256 * wave, 4), !0));
        assert_eq!(vote.winner(64), Some(Pattern(rising(0, 4))));
    }

    #[test]
    fn lanes_that_were_never_active_go_on_as_the_others() {
        let mut vote = PatternVote::default();
        (0..4).for_each(|wave| vote.add(&rising(1000 * wave, 4), 0x30));
        assert_eq!(vote.winner(64), Some(Pattern(rising(0, 4))));
    }

    #[test]
    fn changing_strides_are_scattered() {
        let mut vote = PatternVote::default();
        (0..12).for_each(|wave| vote.add(&rising(0, 4 + 4 * (wave % 3)), !0));
        assert_eq!(vote.outcome(64), Some(Addresses::Scattered));
        (0..2).for_each(|_| vote.add_stray());
        assert_eq!(vote.outcome(64), None);
    }
}
