//! The machine of `run --gpus`. The checks across its GPUs are in the `defects` tests.

use std::path::PathBuf;

use crate::run::{finish, json, run, source};
use crate::wavetrap;

fn machine() -> PathBuf {
    source("machine.c").program("gcc -Wl,--no-as-needed -lhsa-runtime64")
}

#[test]
fn a_process_sees_the_visible_gpus_with_their_links() {
    let list = |target: &str, visible: &str| {
        let mut command = wavetrap();
        command.args(["run", "--allow-no-dispatch", "--gpus", "3", "--target", target]).arg(machine());
        finish(command.env("ROCR_VISIBLE_DEVICES", visible))
    };
    assert_eq!(list("gfx90a", "2,0").expect(0, &[]).stdout, "node 3 at 768: own\nnode 1 at 256: XGMI\n");
    assert_eq!(list("gfx1100", "0,1").expect(0, &[]).stdout, "node 1 at 256: own\nnode 2 at 512: PCIe\n");
    assert_eq!(list("gfx90a", "3").expect(0, &["leaves none of the machine's 3 GPUs"]).stdout, "");
}

#[test]
fn a_count_out_of_range_is_refused() {
    for count in ["0", "9", "-1", "256", "two"] {
        run(&format!("--gpus {count}"), "true", &[]).expect(2, &["give a number of GPUs from 1 to 8"]);
    }
}

#[test]
fn ordinary_tools_find_the_drivers_topology() {
    let script = "nodes=/sys/class/kfd/kfd/topology/nodes; ls $nodes; test -c /dev/kfd && echo device
        grep -h -e gfx_target -e location_id $nodes/2/properties; grep -h -e type -e node_to $nodes/1/io_links/*/properties
        cat /sys/class/pci_bus/7774:02/../../7774:02:00.0/vendor";
    let ran = run("--allow-no-dispatch --gpus 2 --target gfx90a", "sh", &["-c", script]).expect(0, &[]);
    let expected = "0 1 2 device gfx_target_version 90010 location_id 512 type 2 node_to 0 type 11 node_to 2 0x1002 ";
    assert_eq!(ran.stdout.replace('\n', " "), expected);
    // With no --target, the chip is sought in the files on the command line.
    let ran = run("--allow-no-dispatch", "cat", &["/sys/module/amdgpu/initstate"]).expect(0, &[]);
    assert_eq!(ran.stdout, "live\n");
}

#[test]
fn processes_share_a_signal_and_a_handle() {
    let messages = ["is not one to which a process has exported memory", "cannot open the signal"];
    let ran = run("--allow-no-dispatch", machine(), &["share"]).expect(0, &messages);
    assert!(ran.stdout.ends_with("shared 42\n"), "{}", ran.stdout);
}

fn features() -> PathBuf {
    source("features.hip").program("hipcc -O2 -g --offload-arch=gfx900 --offload-arch=gfx1030")
}

#[test]
fn a_list_that_leaves_hip_no_gpu_is_named() {
    for name in ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        let ran = finish(wavetrap().args(["run", "--gpus", "2"]).arg(features()).env(name, "2,0"));
        assert!(ran.stderr.contains(&format!("{name}=2,0 leaves none of this process's 2 GPUs")), "{}", ran.stderr);
    }
}

#[test]
fn the_debugger_names_the_gpu() {
    let mut command = wavetrap();
    command.args(["debug", "--batch", "--ex", "break scale", "--ex", "run", "--ex", "info threads"]);
    command.args(["run", "--gpus", "3", "--"]).arg(features()).arg("overrun").env("HIP_VISIBLE_DEVICES", "2");
    let shown = finish(&mut command).stdout;
    assert!(shown.contains("Thread 1 on GPU 2 hit Breakpoint 1") && shown.contains("AMDGPU Wave 3:1:"), "{shown}");
}

#[test]
fn reports_statistics_and_snapshots_name_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = wavetrap();
    command.current_dir(&folder).env("HIP_VISIBLE_DEVICES", "5");
    command.args("run --gpus 8 --report r.json --stats s.json --break scale".split(' ')).arg(features()).arg("overrun");
    finish(&mut command).expect(3, &[" on GPU 5, gfx", "GPU 5, work-group"]);
    for name in ["r.json", "s.json"] {
        assert_eq!(json(&folder.path().join(name))["dispatches"][0]["device"], 5, "{name}");
    }
}
