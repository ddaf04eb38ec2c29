//! When breakpoints, watchpoints and catchpoints are due.

use wavetrap_debugger::Reason;

use crate::Steps;

/// The work-item in focus at each stop, up to the kernel's end, in ascending order.
fn stops(commands: &[&str]) -> Vec<u32> {
    let mut steps = Steps::new();
    commands.iter().for_each(|command| drop(steps.run(command)));
    let mut found = Vec::new();
    while steps.go(if found.is_empty() { "run" } else { "continue" }).is_some() {
        found.push(steps.value("threadIdx.x").parse().unwrap());
    }
    found.sort_unstable();
    found
}

#[test]
fn a_breakpoint_stops_each_wave_once_in_the_first_lane_for_which_it_is_due() {
    assert_eq!(stops(&["break 10"]), [0, 32, 64, 96]);
    assert_eq!(stops(&["break 13"]), [1, 33, 65, 97]);
    assert_eq!(stops(&["break 10 if i % 50 == 49"]), [49, 99]);
    assert_eq!(stops(&["break 10 thread 2 lane 3"]), [35]);
    assert_eq!(stops(&["break 15 lane 3"]), [0; 0]);
}

#[test]
fn hits_can_be_ignored_and_points_switched_off() {
    assert_eq!(stops(&["break 10", "ignore 1 3"]).len(), 1);
    assert_eq!(stops(&["break 10", "enable once 1"]).len(), 1);
    assert_eq!(stops(&["break 10", "break 13", "disable 1"]), [1, 33, 65, 97]);
    assert_eq!(stops(&["break 10", "clear 10"]), [0; 0]);
}

#[test]
fn a_watchpoint_stops_at_the_one_write_in_both_directions() {
    let mut steps = Steps::at("9");
    steps.run("watch out[33]");
    assert!(steps.run("continue").text.contains("Old value = 0\nNew value = 165\n"));
    assert_eq!(steps.value("i"), "33");
    assert_eq!(steps.go("continue"), None);
    assert_eq!(steps.go("reverse-continue"), Some(Reason::Watchpoint));
    assert_eq!(steps.value("i * 1000 + out[33]"), "33000");
}

#[test]
fn a_nan_is_caught_in_the_lane_that_multiplies_zero_by_infinity() {
    assert_eq!(stops(&["catch nan"]), [3]);
}
