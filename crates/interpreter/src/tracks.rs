//! Lays the stations of a block, while it is lowered.

use crate::code::{Entry, Station};

/// The tracks over one copy of a block's instructions.
pub(crate) struct Tracks {
    pub stations: Vec<Station>,
    /// The micro-operations that belong to a station, each with that station.
    pub marked: Vec<(usize, usize)>,
    /// The first station of the track that is still growing.
    start: usize,
    /// A run should be able to start at the next station.
    pub wants_entry: bool,
    makes_offers: bool,
}

impl Tracks {
    pub fn new(makes_offers: bool) -> Tracks {
        Tracks { stations: Vec::new(), marked: Vec::new(), start: 0, wants_entry: true, makes_offers }
    }

    /// `enter` is the index of the micro-operation that starts a run here, if there is one.
    pub fn add(&mut self, station: Station, enter: Option<usize>) {
        self.marked.extend(enter.map(|uop| (uop, self.stations.len())));
        self.stations.push(Station { entry: enter.map(|_| Entry::new(self.makes_offers)), ..station });
    }

    /// `last` stands for the micro-operation after the track.
    pub fn end(&mut self, last: Station) {
        self.wants_entry = true;
        if self.start < self.stations.len() {
            self.stations.push(last);
            for (following, station) in self.stations[self.start..].iter_mut().rev().enumerate() {
                station.following = following;
            }
            self.start = self.stations.len();
        }
    }

    /// All tracks of both must have ended.
    pub fn append(&mut self, mut other: Tracks) {
        let first = self.stations.len();
        self.marked.extend(other.marked.iter().map(|&(uop, station)| (uop, first + station)));
        self.stations.append(&mut other.stations);
    }
}
