//! Users' data: no output replaces a file that the job uses, and a snapshot holds only what it says.

use std::fs;

use wavetrap_model::Snapshot;

use crate::endings::workplace;
use crate::gate::script;

const LAUNCH: &str = "launch code row_sums --grid 2 --block 64 f32[100] f32[800] 100 8";

#[test]
fn no_option_of_run_replaces_a_file_on_the_programs_command_line() {
    let folder = workplace();
    let options =
        ["--log-file", "--report", "--snapshot", "--capture", "--capture-first", "--stats", "--gen-suppressions"];
    let commands = [
        "cat 'out/in put.txt'",
        "env DATA='out/in put.txt' true",
        "true --input='out/in put.txt'",
        "true '-iout/in put.txt'",
        "cat soft",
        "cat hard",
        r#"sh -c "true;cat 'out/in put.txt'|wc""#,
        r#"sh -c 'cd out && cat in\ put.txt'"#,
        "bash -ec 'cat out/*.txt'",
        "sh -c 'cat $TMPDIR/../hard'",
        "cat <hard",
    ];
    script(&folder, "echo data >'out/in put.txt'; ln -s 'out/in put.txt' soft; ln 'out/in put.txt' hard")
        .expect(0, &[]);
    for (option, command) in options.iter().flat_map(|option| commands.map(|command| (option, command))) {
        script(&folder, &format!("$W run {option} 'out/in put.txt' -- {command}")).expect(2, &["is an input"]);
    }
    assert_eq!(fs::read_to_string(folder.path().join("hard")).unwrap(), "data\n");
    script(&folder, ": >hard; $W run --allow-no-dispatch --log-file hard -- true out '--filter=*'").expect(0, &[]);
}

#[test]
fn no_command_replaces_code_or_its_own_other_files() {
    let folder = workplace();
    let setup = "cp /bin/true out/tool; echo '#!/bin/sh' >out/go; echo text | tee k.hip commands 50% gfx90a.s.txt";
    script(&folder, &format!("{setup}; ln -s future dangling; ln -s out link")).expect(0, &[]);
    for (words, refusal) in [
        ("run --report out/tool -- env PATH=out tool".into(), "is an input"),
        ("run --report out/tool -- ctest".into(), "is a program"),
        ("run --log-file out/go -- ctest".into(), "is a script"),
        ("run --log-file 50%% -- cat 50%".into(), "is an input"),
        ("run --log-file result -- tee result".into(), "is an input"),
        ("run --target gfx900,gfx90a --stats s.txt -- cat gfx90a.s.txt".into(), "is an input"),
        ("stats . --output code".into(), "is a program, a library or GPU code"),
        ("stats code --baseline future --update --output dangling".into(), "is an input"),
        (format!("{LAUNCH} --report k.hip"), "is a source file"),
        (format!("{LAUNCH} --report future --log-file dangling"), "is named for two outputs"),
        (format!("{LAUNCH} --report out/a --snapshot link/a"), "is named for two outputs"),
        (format!("debug --batch -x commands {LAUNCH} --report commands"), "is an input"),
    ] {
        script(&folder, &format!("$W {words}")).expect(2, &[refusal]);
    }
}

#[test]
fn a_log_to_a_redirected_stream_is_added_to_its_file() {
    let folder = workplace();
    script(&folder, &format!("echo earlier >log; $W {LAUNCH} --log-file /dev/stderr 2>>log")).expect(3, &[]);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.starts_with("earlier\nerror[out-of-bounds]"), "{log}");
}

#[test]
fn a_snapshot_has_global_memory_only_on_request() {
    let folder = workplace();
    let has_secret = |name: &str| {
        let snapshot = Snapshot::read(&fs::read(folder.path().join(name)).unwrap()).unwrap();
        snapshot.memory.iter().any(|region| String::from_utf8_lossy(&region.bytes).contains("PRIVATE RECORD"))
    };
    let without = "note: the snapshot holds the waves' state, their registers, ";
    script(&folder, "$W run --snapshot plain -- $P secret known").expect(3, &[without, "it has no global memory"]);
    script(&folder, "$W run --snapshot full --snapshot-memory -- $P secret known")
        .expect(3, &["bytes of global memory"]);
    script(&folder, "$W waves full --snapshot stripped").expect(0, &["it has no global memory"]);
    script(&folder, "$W waves full --snapshot copy --snapshot-memory").expect(0, &["bytes of global memory"]);
    assert_eq!(["plain", "full", "stripped", "copy"].map(has_secret), [false, true, false, true]);
}
