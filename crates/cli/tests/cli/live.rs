//! `waves --live` and `umr`, against a simulated debugfs. Most need FUSE; `wavetrap-amdgpu` has the tests that do not.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use serde_json::Value;
use wavetrap_model::{Family, Snapshot, Wave};
use wavetrap_simcard::{CARD, Driver, Gpu, Mount, example, umr_listing};
use wavetrap_testkit::{Build, output_of, shared, skip};

use crate::wavetrap;

fn card(family: Family, waves: usize) -> Driver {
    Driver::new(Gpu::from_snapshot(&example(family, waves)))
}

fn mounted(driver: &Driver) -> Option<Mount> {
    driver.mount().inspect_err(|cause| skip(&format!("FUSE is not available: {cause}"))).ok()
}

fn on(mount: &Mount, arguments: &str) -> Command {
    let mut command = wavetrap();
    command.args(arguments.split(' ')).arg("--debugfs").arg(mount.debugfs());
    command
}

fn texts(output: Output) -> [String; 2] {
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[track_caller]
fn assert_refusal(command: &mut Command, status: i32, phrases: [&str; 2]) {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}");
    let [stdout, stderr] = texts(output);
    assert!(stdout.is_empty() && phrases.iter().all(|phrase| stderr.contains(phrase)), "{command:?}: {stderr}");
}

#[test]
fn mesas_command_through_a_link_gives_the_recorded_cezanne_waves() {
    let Some(path) = shared("samples/dumps/umr-block-bits-gfx9-cezanne-42waves.txt") else { return };
    let recorded = fs::read_to_string(path).unwrap();
    let driver = Driver::new(Gpu::from_snapshot(&umr_listing(Family::Gfx9, &recorded)));
    let Some(mount) = mounted(&driver) else { return };
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(wavetrap().get_program(), folder.path().join("umr")).unwrap();

    let mut umr = Command::new(folder.path().join("umr"));
    umr.args("--by-pci 0000:03:00.0 -O bits,halt_waves -go 0 -wa gfx -go 1 --debugfs".split(' ')).arg(mount.debugfs());
    let printed = output_of(&mut umr);
    driver.assert_restored("after umr");

    // umr prints only s0 to s15 of these waves.
    let is_compared = |line: &&str| {
        ["se0.", "Main Registers", ">SGPRS[0.", ">SGPRS[4.", ">SGPRS[8.", ">SGPRS[12.", "VGPRS:", "    [", "PGM_MEM"]
            .iter()
            .any(|start| line.starts_with(start))
            || line.starts_with('\t') && line.contains("ixSQ_WAVE_")
    };
    let [ours, theirs] = [&printed, &recorded].map(|text| Vec::from_iter(text.lines().filter(is_compared)));
    assert_eq!((ours.len(), theirs.len()), (798, 798));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours.trim_end(), theirs.trim_end()));
}

#[test]
fn a_live_scan_covers_every_xcc() {
    let driver = card(Family::Gfx942, 8);
    let Some(mount) = mounted(&driver) else { return };
    let output = on(&mount, "waves --live --halt --samples 2 --interval 1 --gprs scalar --format json").output();
    let json: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!((&json["groups"][0]["pc"], &json["groups"][0]["count"]), (&"0x7f1234568018".into(), &8.into()));
    assert!(json["waves"].as_array().unwrap().iter().all(|wave| wave["halted"] == true && wave["vmid"] == 9));
    driver.assert_restored("after a scan");
}

#[test]
fn the_emulators_waves_on_a_card_give_the_same_registers_and_a_verdict_with_its_source_line() {
    let code =
        Build::opencl("kernel void wait_for(global volatile int *flag) {\n while (!*flag) {}\n}").compile("gfx1201");
    let folder = tempfile::tempdir().unwrap();
    let [emulated, live] = ["emulated", "live"].map(|name| folder.path().join(name));
    let mut launch = wavetrap();
    launch.args(["launch", "--timeout", "0.5", "--snapshot"]).args([&emulated, &code]);
    launch.args(["wait_for", "--grid", "1", "--block", "64", "i32[1]"]).output().unwrap();
    let read = |path| Snapshot::read(&fs::read(path).unwrap()).unwrap();
    let driver = Driver::new(Gpu::from_snapshot(&read(&emulated)));
    let Some(mount) = mounted(&driver) else { return };

    output_of(on(&mount, "waves --live --halt --interval 1").arg("--snapshot").arg(&live));
    let facts = |wave: &Wave| {
        let first_vgpr = wave.gprs.as_ref().unwrap().vgprs.get(0).unwrap().to_vec();
        (wave.pc, wave.exec, wave.sgpr(0).unwrap(), first_vgpr, wave.kernel.clone())
    };
    let [placed, found] = [&emulated, &live].map(|path| Vec::from_iter(read(path).waves.iter().map(facts)));
    assert!(!found.is_empty());
    assert_eq!(found, placed);
    let summary = output_of(wavetrap().arg("waves").arg(&live).arg("--code").arg(&code));
    assert!(summary.starts_with("verdict[endless-loop]") && summary.contains("kernel.cl:2 in wait_for"), "{summary}");
}

#[test]
fn of_several_cards_the_one_with_the_most_waves_is_halted() {
    let drivers = [card(Family::Gfx9, 1), card(Family::Gfx1030, 2), card(Family::Gfx9, 0)];
    drivers[1].state().pci_address = "0000:04:00.0";
    drivers[2].state().pci_address = "0000:05:00.0";
    drivers[2].state().faults.open_error = Some(libc::EIO);
    let Some(mounts) = drivers.iter().map(mounted).collect::<Option<Vec<_>>>() else { return };
    let dri = tempfile::tempdir().unwrap();
    for (number, mount) in mounts.iter().enumerate() {
        std::os::unix::fs::symlink(mount.sys().join(CARD), dri.path().join(number.to_string())).unwrap();
    }
    let output = wavetrap().args(["waves", "--live", "--halt", "--samples", "1", "--debugfs"]).arg(dri.path()).output();
    let [summary, _] = texts(output.unwrap());
    assert!(summary.contains("card 1 (0000:04:00.0) has the most waves"), "{summary}");
    assert_eq!(drivers.each_ref().map(|driver| driver.state().gpu.resumes), [0, 1, 0]);
    drivers.iter().for_each(|driver| driver.assert_restored("after choosing a card"));
}

#[test]
fn umrs_options_shape_the_listing() {
    let driver = card(Family::Gfx1030, 1);
    let Some(mount) = mounted(&driver) else { return };
    let run = |options: &str| texts(on(&mount, &format!("umr -i 1 -wa gfx_0.0.0 -O {options}")).output().unwrap());
    let [plain, warnings] = run("halt_waves");
    assert!(warnings.is_empty() && plain.contains("PGM_MEM: (found shader at: 9@0x7f1234567f00 of 288 bytes)"));
    for (option, text, is_in_plain) in [
        ("bits", "Register Bits:", false),
        ("skip_gprs", ">SGPRS", true),
        ("no_disasm", "s_branch", true),
        ("full_shader", "+ 0x0 ", false),
        ("use_colour", "\x1b[", false),
    ] {
        let [changed, _] = run(&format!("halt_waves,{option}"));
        assert_eq!((plain.contains(text), changed.contains(text)), (is_in_plain, !is_in_plain), "{option}");
    }
    assert!(run("bits")[1].contains("use -O halt_waves"));

    driver.state().gpu.rings.get_mut("gfx_0.0.0").unwrap().read_pointer = 4;
    let [guessed, warnings] = run("halt_waves");
    assert!(warnings == "[WARNING]: Rings are not halted!\n" && guessed.contains("PGM_MEM (guess based on PC):"));
    assert!(run("halt_waves,disasm_anyways")[0].contains("PGM_MEM: (found shader"));
    driver.assert_restored("after umr");
}

#[test]
fn gfxoff_commands_run_in_order_and_only_a_lone_one_outlasts_the_run() {
    let driver = card(Family::Gfx11, 0);
    let Some(mount) = mounted(&driver) else { return };
    let states = output_of(&mut on(&mount, "umr -go -go 0 -go -go 1 -go -go 0"));
    assert_eq!(states, "gfxoff status: asleep\ngfxoff status: awake\ngfxoff status: asleep\n");
    assert_eq!(driver.state().gfxoff_holds, 1);
    output_of(&mut on(&mount, "umr -go 1"));
    assert_refusal(&mut on(&mount, "umr -go 0 -wa gfx -go 1"), 1, ["no ring `gfx`", "try `gfx_0.0.0`"]);
    driver.assert_restored("after a wrong ring");
}

#[test]
fn a_watch_saves_a_stall_within_a_second_and_can_be_ended_at_any_time() {
    let driver = card(Family::Gfx9, 2);
    let finish_jobs = |count| driver.state().gpu.rings.get_mut("gfx").unwrap().signalled = count;
    let Some(mount) = mounted(&driver) else { return };
    let folder = tempfile::tempdir().unwrap();
    let start_watching = || {
        finish_jobs(1);
        let mut command = on(&mount, "waves --live --halt --watch");
        let mut child = command.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0]).unwrap();
        child
    };
    let mut ended = start_watching();
    ended.kill().unwrap();
    ended.wait().unwrap();
    driver.assert_restored("after a watch was killed");

    let (tell_halt, halt) = mpsc::channel();
    driver.state().faults.before_call = Some(Box::new(move |gpu, _| {
        if gpu.halts > 0 {
            let _ = tell_halt.send(Instant::now());
        }
        Ok(())
    }));
    let child = start_watching();
    let file = folder.path().join(format!("stall-{}.snapshot", child.id()));
    let stalled = Instant::now();
    finish_jobs(0);
    let [summary, _] = texts(child.wait_with_output().unwrap());
    assert!((500..1000).contains(&(halt.recv().unwrap() - stalled).as_millis()));
    assert!(summary.starts_with("verdict[endless-loop]") && summary.contains("ring gfx of card 1"), "{summary}");
    assert_eq!(Snapshot::read(&fs::read(file).unwrap()).unwrap().waves.len(), 2);
    driver.assert_restored("after a stall");
}

#[test]
fn waves_that_were_left_halted_can_be_resumed() {
    let driver = card(Family::Gfx9, 2);
    driver.state().gpu.waves.values_mut().for_each(|wave| wave.halted = true);
    let Some(mount) = mounted(&driver) else { return };
    on(&mount, "waves --live --resume --samples 1").output().unwrap();
    driver.assert_restored("after --resume");
}

/// The signal is sent while the driver holds the call, so it lands at exactly that step.
#[test]
fn a_signal_or_a_kill_at_each_kind_of_step_leaves_the_card_restored() {
    let driver = card(Family::Gfx9, 1);
    let Some(mount) = mounted(&driver) else { return };
    let command = || on(&mount, "umr -O halt_waves -go 0 -wa gfx -go 1");
    let files = Arc::new(Mutex::new(Vec::new()));
    let log = files.clone();
    driver.state().faults.before_call = Some(Box::new(move |gpu, file| {
        log.lock().unwrap().push((file.to_owned(), gpu.halts, gpu.resumes));
        Ok(())
    }));
    output_of(&mut command());
    let files = files.lock().unwrap();
    // The first call to each file in each state of the card, and the last calls, which restore it.
    let steps = (0..files.len()).filter(|&step| !files[..step].contains(&files[step]) || step + 3 >= files.len());
    assert!(steps.clone().count() > 15);

    for (step, signal) in steps.flat_map(|step| [libc::SIGINT, libc::SIGKILL].map(|signal| (step, signal))) {
        let (tell_id, id) = mpsc::channel::<i32>();
        let mut numbers = 0..;
        driver.state().faults.before_call = Some(Box::new(move |_, _| {
            if numbers.next() == Some(step) {
                // SAFETY: the call takes no pointers. The group is that of our child, which waits for this reply.
                unsafe { libc::kill(-id.recv().unwrap(), signal) };
            }
            Ok(())
        }));
        let mut command = command();
        // SAFETY: `signal` may be called between fork and exec. A shell's background job starts with SIGINT ignored.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        tell_id.send(child.id() as i32).unwrap();
        // This also waits for the process that cleans up after a kill, since that shares the pipe.
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.signal(), output.stdout.len()), (Some(signal), 0), "at {:?}", files[step]);
        driver.assert_restored(&format!("after signal {signal} at {:?}", files[step]));
    }
}

#[test]
fn the_card_is_restored_before_any_output_and_a_closed_pipe_is_no_error() {
    let driver = card(Family::Gfx9, 24);
    let Some(mount) = mounted(&driver) else { return };
    let mut child = on(&mount, "umr -O halt_waves,bits -go 0 -wa -go 1").stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    driver.assert_restored("at the first byte of output");
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_card_that_is_not_there_or_not_ours_to_read_is_explained() {
    let sys = tempfile::tempdir().unwrap();
    let driver = card(Family::Gfx9, 0);
    driver.state().faults.missing = vec!["amdgpu_gca_config"];
    driver.write_tree(sys.path());
    let live = |folder: &str| {
        let mut command = wavetrap();
        command.args(["waves", "--live", "--debugfs"]).arg(sys.path().join(folder));
        command
    };
    assert_refusal(&mut live("nowhere"), 1, ["no debugfs", "mount -t debugfs"]);
    assert_refusal(&mut live("kernel/debug/dri/0"), 1, ["no amdgpu card", "lspci"]);
    assert_refusal(live("kernel/debug").args(["--card", "0"]), 1, ["no amdgpu card 0", "one of: 1 (0000:03:00.0)\n"]);
    assert_refusal(&mut live(CARD), 1, ["lockdown", "Secure Boot"]);
    assert_refusal(live(CARD).args(["--ring", "6@1000"]), 2, ["VMID@ADDRESS.SIZE", "such as"]);
    for (arguments, phrases) in [
        ("-RS gfx", ["`-RS`", "run umr itself"]),
        ("-O halt -wa", ["`-O halt`", "halt_waves"]),
        ("-wa -i", ["`-i`", "needs a value"]),
        ("-wa -go 2", ["`-go`", "0 or 1"]),
        ("-O bits", ["nothing to do", "-wa"]),
    ] {
        assert_refusal(wavetrap().args(["umr", "--debugfs"]).arg(sys.path()).args(arguments.split(' ')), 2, phrases);
    }
}
