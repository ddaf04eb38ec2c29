//! How many waves of a kernel fit on a SIMD at once.
//!
//! There are two answers. The compiler states the fullest SIMD, for the best work-group size that the kernel allows,
//! and ignores the LDS granule. A card starts whole work-groups and rounds every allocation up. Both are models.

use serde::{Serialize, Serializer};

use crate::hardware::{Hardware, SGPR_FILE, SGPR_GRANULE};

/// What each work-group asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// What a wave takes of the vector file, with the AGPRs that share it.
    pub vector_registers: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub group_size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// Every slot is full.
    WaveSlots,
    /// Whole work-groups of this size leave slots empty, or use up the barriers.
    GroupSize,
    Lds,
    Vgprs,
    Sgprs,
}

impl Limit {
    pub fn name(self) -> &'static str {
        ["wave-slots", "group-size", "lds", "vgprs", "sgprs"][self as usize]
    }
}

/// An average over a unit's SIMDs, so a multiple of a quarter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WavesPerSimd {
    pub quarters: u32,
}

impl WavesPerSimd {
    pub fn get(self) -> f64 {
        f64::from(self.quarters) / 4.0
    }

    pub fn nearest(waves: f64) -> WavesPerSimd {
        WavesPerSimd { quarters: (waves * 4.0).round() as u32 }
    }
}

impl std::fmt::Display for WavesPerSimd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

impl Serialize for WavesPerSimd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.quarters.is_multiple_of(4) {
            (self.quarters / 4).serialize(serializer)
        } else {
            self.get().serialize(serializer)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    /// Waves per SIMD as clang's remarks state it: for the kernel as built, whatever the launch.
    pub compiler: u32,
    /// By whole work-groups and allocation granules. 0 if not even one work-group fits.
    pub waves_per_simd: WavesPerSimd,
    pub max_waves_per_simd: u32,
    pub groups_per_unit: u32,
    pub group_size: u32,
    pub limited_by: Limit,
    pub next_step: Option<NextStep>,
}

/// What has to shrink, all of it, for one more work-group to fit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NextStep {
    pub waves_per_simd: WavesPerSimd,
    pub save_vgprs: u32,
    pub save_sgprs: u32,
    pub save_lds_bytes: u32,
}

/// How many work-groups each resource has room for.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub slots: u32,
    pub lds: u32,
    pub vgprs: u32,
    pub sgprs: u32,
}

impl Room {
    pub fn groups(self) -> u32 {
        self.slots.min(self.lds).min(self.vgprs).min(self.sgprs)
    }
}

impl Hardware {
    pub fn waves_per_group(self, group_size: u32) -> u32 {
        group_size.div_ceil(self.lanes()).max(1)
    }

    fn groups_by_slots(self, waves: u32) -> u32 {
        if waves == 1 { self.wave_slots() } else { (self.wave_slots() / waves).min(self.barriers()) }
    }

    fn waves_by_vgprs(self, registers: u32) -> u32 {
        let (file, granule) = self.vgpr_file();
        file / granule / registers.div_ceil(granule).max(1)
    }

    pub fn room(self, demand: Demand) -> Room {
        let waves = self.waves_per_group(demand.group_size);
        let by_sgprs = SGPR_FILE / SGPR_GRANULE / demand.sgprs.div_ceil(SGPR_GRANULE).max(1);
        Room {
            slots: self.groups_by_slots(waves),
            lds: match demand.lds_bytes {
                0 => u32::MAX,
                bytes if bytes > self.target.max_lds_bytes() => 0,
                bytes => self.lds_bytes() / bytes.next_multiple_of(self.lds_granule()),
            },
            vgprs: self.waves_by_vgprs(demand.vector_registers) * self.simds() / waves,
            sgprs: if self.is_rdna() { u32::MAX } else { by_sgprs * self.simds() / waves },
        }
    }

    fn average(self, groups: u32, group_size: u32) -> WavesPerSimd {
        WavesPerSimd { quarters: groups * self.waves_per_group(group_size) * 4 / self.simds() }
    }

    pub fn resident_waves(self, demand: Demand) -> WavesPerSimd {
        self.average(self.room(demand).groups(), demand.group_size)
    }

    /// LLVM's figure for a kernel whose work-groups have from `smallest_group` to `demand.group_size` work-items.
    pub fn compiler_occupancy(self, demand: Demand, smallest_group: u32) -> u32 {
        let groups = |waves| self.groups_by_slots(waves).min(self.lds_bytes() / demand.lds_bytes.max(1));
        let [fewest, most] = [smallest_group, demand.group_size].map(|size| self.waves_per_group(size));
        let in_small_groups = fewest * groups(fewest);
        let in_large_groups = most * groups(most);
        let on_unit = if in_large_groups >= in_small_groups {
            in_large_groups
        } else {
            // As many groups as at the smallest size, each grown into the slots that are left.
            groups(fewest) * (self.wave_slots() / groups(fewest)).min(most)
        };
        let by_sgprs = match demand.sgprs {
            _ if self.is_rdna() => u32::MAX,
            ..=80 => 10,
            81..=88 => 9,
            89..=100 => 8,
            _ => 7,
        };
        let by_registers = by_sgprs.min(self.waves_by_vgprs(demand.vector_registers));
        on_unit.div_ceil(self.simds()).min(by_registers).clamp(1, self.waves_per_simd())
    }

    /// `allocated` is what the descriptor reserves. It can exceed `used`: LLVM pads the register counts up to the
    /// occupancy that it expects, so a resource is named as the limit only if its use explains it, or nothing else does.
    pub fn occupancy(self, allocated: Demand, used: Demand, compiler: u32) -> Occupancy {
        let room = self.room(allocated);
        let needed_room = self.room(used);
        let groups = room.groups();
        let waves = self.waves_per_group(allocated.group_size);
        let limits = [
            (groups * waves == self.wave_slots(), Limit::WaveSlots),
            (room.slots == groups, Limit::GroupSize),
            (room.lds == groups, Limit::Lds),
            (needed_room.vgprs == groups, Limit::Vgprs),
            (needed_room.sgprs == groups, Limit::Sgprs),
            (room.vgprs == groups, Limit::Vgprs),
        ];
        Occupancy {
            compiler,
            waves_per_simd: self.average(groups, allocated.group_size),
            max_waves_per_simd: self.waves_per_simd(),
            groups_per_unit: groups,
            group_size: allocated.group_size,
            limited_by: limits.iter().find(|(is_reached, _)| *is_reached).map_or(Limit::Sgprs, |(_, limit)| *limit),
            next_step: (groups < room.slots && groups == needed_room.groups()).then(|| self.step_to(groups + 1, used)),
        }
    }

    fn step_to(self, groups: u32, used: Demand) -> NextStep {
        let on_fullest_simd = (groups * self.waves_per_group(used.group_size)).div_ceil(self.simds());
        let excess = |used: u32, share: u32, granule: u32| used.saturating_sub(share / granule * granule);
        let (file, granule) = self.vgpr_file();
        let lds_share = (self.lds_bytes() / groups).min(self.target.max_lds_bytes());
        let mut step = NextStep {
            waves_per_simd: self.average(groups, used.group_size),
            save_vgprs: excess(used.vector_registers, file / on_fullest_simd, granule),
            save_sgprs: if self.is_rdna() { 0 } else { excess(used.sgprs, SGPR_FILE / on_fullest_simd, SGPR_GRANULE) },
            save_lds_bytes: excess(used.lds_bytes, lds_share, self.lds_granule()),
        };
        // A whole granule less can make room for several more groups.
        step.waves_per_simd = self.resident_waves(step.applied_to(used));
        step
    }
}

impl NextStep {
    pub fn applied_to(&self, demand: Demand) -> Demand {
        Demand {
            vector_registers: demand.vector_registers - self.save_vgprs,
            sgprs: demand.sgprs - self.save_sgprs,
            lds_bytes: demand.lds_bytes - self.save_lds_bytes,
            ..demand
        }
    }
}

impl Occupancy {
    /// The next step, in words.
    pub(crate) fn saving(&self) -> Option<String> {
        let step = self.next_step?;
        let savings =
            [(step.save_vgprs, "vector register"), (step.save_sgprs, "SGPR"), (step.save_lds_bytes, "LDS byte")];
        let savings = savings.into_iter().filter(|(count, _)| *count > 0);
        let savings: Vec<_> = savings.map(|(count, noun)| wavetrap_model::counted(count.into(), noun)).collect();
        Some(format!("save {} to reach {} waves per SIMD", savings.join(" and "), step.waves_per_simd))
    }
}
