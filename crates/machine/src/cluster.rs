//! Clusters: boxes of work-groups that are resident together, and share a barrier.

/// How a dispatch's work-groups fall into clusters.
#[derive(Clone, Copy, Debug)]
pub struct Clusters {
    /// In work-groups.
    pub size: [u32; 3],
    /// In clusters.
    pub counts: [u32; 3],
}

/// With x counting fastest.
fn number_of(id: [u32; 3], counts: [u32; 3]) -> u64 {
    (0..3).rev().fold(0, |number, axis| number * u64::from(counts[axis]) + u64::from(id[axis]))
}

fn id_of(number: u64, counts: [u32; 3]) -> [u32; 3] {
    let [columns, rows, _] = counts.map(u64::from);
    [number % columns, number / columns % rows, number / columns / rows].map(|id| id as u32)
}

impl Clusters {
    /// The work-groups of one.
    pub fn members(&self) -> u32 {
        self.size.iter().product()
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().map(|&count| u64::from(count)).product()
    }

    /// The id of a work-group's cluster, and its own id in that.
    pub fn place_of(&self, group: [u32; 3]) -> ([u32; 3], [u32; 3]) {
        (
            std::array::from_fn(|axis| group[axis] / self.size[axis]),
            std::array::from_fn(|axis| group[axis] % self.size[axis]),
        )
    }

    /// The number of a work-group's cluster, and its own number in that.
    pub fn numbers_of(&self, group: [u32; 3]) -> (u64, u32) {
        let (cluster, within) = self.place_of(group);
        (number_of(cluster, self.counts), number_of(within, self.size) as u32)
    }

    /// The number of the work-group that starts after `started` others. Those of one cluster start one after another.
    pub(crate) fn group_to_start(&self, started: u64) -> u64 {
        let cluster = id_of(started / u64::from(self.members()), self.counts);
        let within = id_of(started % u64::from(self.members()), self.size);
        let id = std::array::from_fn(|axis| cluster[axis] * self.size[axis] + within[axis]);
        number_of(id, std::array::from_fn(|axis| self.counts[axis] * self.size[axis]))
    }

    /// What a wave finds in TTMP6: four bits for each part of its work-group's id in the cluster, and of the last id.
    pub(crate) fn description(&self, within: [u32; 3]) -> u32 {
        let fields = within.into_iter().chain(self.size.map(|size| size - 1)).chain([self.members() - 1]);
        fields.enumerate().fold(0, |word, (index, field)| word | field << (4 * index))
    }
}
