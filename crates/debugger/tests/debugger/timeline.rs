//! Every way to a moment must give the state that running straight there gave.

use crate::Steps;

/// The time, and the checksums of all registers and memory.
fn state(steps: &mut Steps) -> String {
    steps.run("info checksums").text
}

fn state_at(steps: &mut Steps, time: u64) -> String {
    steps.run(&format!("record goto {time}"));
    state(steps)
}

#[test]
fn moments_are_the_same_in_any_order_however_far_apart_the_checkpoints_are() {
    for interval in [1, 37, 100_000] {
        let mut steps = Steps::new();
        steps.run(&format!("set record checkpoint-interval {interval}"));
        steps.run("starti");
        let times = [0, 1, 36, 37, 38, 400, 401, 900];
        let first = times.map(|time| state_at(&mut steps, time));
        assert!(first[7].starts_with("At instruction 900:"));
        for index in [6, 0, 7, 3, 5, 2, 4, 1] {
            assert_eq!(state_at(&mut steps, times[index]), first[index], "every {interval}");
        }
    }
}

#[test]
fn steps_back_retrace_the_lines_of_steps_forward() {
    let mut steps = Steps::at("9 if i == 1");
    let mut walk = |command| [(); 4].map(|()| steps.go(command).map(|_| steps.line()).unwrap());
    assert_eq!(walk("next"), [10, 11, 12, 13]);
    assert_eq!(walk("reverse-next"), [12, 11, 10, 9]);
}

#[test]
fn an_edit_is_undone_before_its_moment_and_made_again_by_the_replay() {
    let mut steps = Steps::at("9");
    steps.run("checkpoint");
    steps.run("next");
    steps.run("set var n = 100");
    steps.run("next");
    let edited = state(&mut steps);
    steps.run("restart 1");
    assert_eq!(steps.value("n"), "5");
    steps.run("record goto end");
    assert_eq!(state(&mut steps), edited);
}

#[test]
fn an_edit_in_the_past_ends_the_history_there() {
    let mut steps = Steps::at("17");
    steps.run("reverse-next");
    assert!(steps.run("set var n = 1").text.contains("what followed is forgotten"));
    let edited = state(&mut steps);
    steps.run("record goto end");
    assert_eq!(state(&mut steps), edited);
}
