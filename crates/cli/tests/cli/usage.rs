//! What a new user meets: help, advice on wrong commands, other tools' spellings, and colour.

use wavetrap_testkit::{output_of, repository};

use crate::run::{Ran, finish};
use crate::wavetrap;

const BUG: &str = "launch examples/row_sums.hsaco row_sums --grid 2 --block 64 f32[100] f32[800] 100 8";

fn go(line: &str, environment: &[(&str, &str)]) -> Ran {
    let mut command = wavetrap();
    command.current_dir(repository()).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    finish(command.envs(environment.iter().copied()).args(line.split(' ')))
}

#[test]
fn a_wrong_command_or_option_gets_the_right_one() {
    for (line, advice) in [
        ("check -- ./program", "`wavetrap run -- PROGRAM`"),
        ("diff a b", "`wavetrap stats --diff OLD NEW`"),
        ("lanuch", "'launch'"),
        ("scripts/test", "`wavetrap run -- scripts/test`"),
        ("examples/row_sums.hsaco", "`wavetrap stats examples/row_sums.hsaco`"),
        ("run --xml -- true", "`--report FILE`"),
        ("run --kernel-name regex=a|b -- true", "a pattern with * and ?"),
        (&format!("{BUG} --target gfx942,gfx90a"), "only `wavetrap run`"),
    ] {
        go(line, &[]).expect(2, &[advice]);
    }
}

#[test]
fn compute_sanitizers_tools_choose_checks() {
    assert!(
        go(&format!("{BUG} --tool memcheck --error-exitcode 86"), &[])
            .expect(86, &[])
            .stdout
            .contains("checks: bounds)")
    );
    assert!(go(&format!("{BUG} --tool racecheck"), &[]).expect(0, &[]).stdout.contains("checks: races, waits)"));
    go("run --padding 32 --target-processes all --leak-check no --allow-no-dispatch true", &[]).expect(0, &[]);
}

#[test]
fn colour_follows_the_option_and_then_the_environment() {
    let has_colour = |line: &str, environment| go(line, environment).expect(3, &[]).stdout.contains('\x1b');
    let forced = ("CLICOLOR_FORCE", "1");
    let refused = ("NO_COLOR", "1");
    let only_forced = [forced];
    let only_refused = [refused];
    let both = [forced, refused];
    assert!(!has_colour(BUG, &[]) && has_colour(BUG, &only_forced) && !has_colour(BUG, &both));
    assert!(has_colour(&format!("--color always {BUG}"), &only_refused));
    assert!(!has_colour(&format!("{BUG} --color=never"), &only_forced));
}

#[test]
fn every_option_in_the_help_is_in_the_docs() {
    let pages = std::fs::read_dir(repository().join("docs")).unwrap();
    let docs: String = pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
    for command in ["launch", "run", "merge", "waves", "disasm", "stats", "bus"] {
        let help = output_of(wavetrap().args([command, "--help"]));
        let options = help.lines().filter_map(|line| line.split_whitespace().take(2).find(|it| it.starts_with("--")));
        let options = options.map(|option| option.split(['[', ']', ',']).next().unwrap());
        let missing: Vec<_> = options.filter(|option| *option != "--help" && !docs.contains(option)).collect();
        assert!(missing.is_empty(), "{command}: {missing:?}");
    }
}

#[test]
fn a_dash_is_a_standard_stream_and_the_last_of_two_options_counts() {
    let ran = go(&format!("{BUG} --check none --check bounds --lds 1k --seed 0x10 --report -"), &[]);
    let report: serde_json::Value = serde_json::from_str(&ran.expect(3, &["error[out-of-bounds]"]).stdout).unwrap();
    assert_eq!(report["checks"], serde_json::json!(["bounds"]));
    assert_eq!([&report["seed"], &report["dispatches"][0]["lds_bytes"]], [16, 1024]);
    for command in ["disasm", "stats"] {
        let code = std::fs::File::open(repository().join("examples/row_sums.hsaco")).unwrap();
        assert!(output_of(wavetrap().args([command, "-"]).stdin(code)).contains("row_sums"));
    }
}

#[test]
fn debug_takes_a_program_as_gdb_does() {
    for line in ["debug --batch -ex run --args /bin/echo a -x", "debug --seed 1 -ex run --batch -- /bin/echo a -x"] {
        assert!(go(line, &[]).stdout.contains("\na -x\n"), "{line}");
    }
}
