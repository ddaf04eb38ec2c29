//! The registry of checks. `checker` says how to write one.

pub mod barriers;
pub mod bounds;
mod copies;
pub mod hangs;
pub mod hazards;
pub mod nan;
pub mod races;
pub mod uninit;
pub mod waits;

use races::host_traffic;

// An event goes to the checks in this order, and reports list them in it.
crate::register_macro::register! {
    // What `--check all` stands for.
    default: [
        bounds::Bounds,
        races::Races,
        waits::Waits,
        uninit::Uninit,
        barriers::Barriers,
        hangs::Hangs,
        hazards::Hazards,
    ]
    // Sharper forms of those, which legal code can trip.
    strict: [
        LdsOverreads = bounds::LDS_OVERREADS => Bounds,
        LostCarries = bounds::LOST_CARRIES => Bounds,
        HarmlessRaces = races::HARMLESS_RACES => Races,
        UninitStores = uninit::UNINIT_STORES => Uninit,
        UninitCopies = uninit::UNINIT_COPIES => Uninit,
        InactiveLanes = uninit::INACTIVE_LANES => Uninit,
        CautiousHazards = hazards::CAUTIOUS_HAZARDS => Hazards,
    ]
    // Strict checks that need no other.
    standalone: [
        nan::Nans,
    ]
    // They serve other checks, or take notes for the runtime library, and `--check` does not know them.
    helpers: [
        copies::Copies,
        host_traffic::HostTraffic,
    ]
}
