//! The output folder holds one run's files, and no fault harms earlier results or inputs.

use crate::program::Scratch;

const QUICK: &str = "study --hidden 2 --epochs 2 --checkpoints 2 --approximations ggn";

#[test]
fn an_earlier_runs_files_are_set_aside_and_the_users_are_left() {
    let scratch = Scratch::new();
    scratch.write("out/notes.svg", "mine");
    scratch.write("out/model.json", "mine");
    scratch.run(&format!("{QUICK} --save-matrices --out out"));
    let hessian = std::fs::read(scratch.path("out/hessian.npy")).unwrap();
    assert!(scratch.run(&format!("{QUICK} --seed 1 --out out")).contains("moved an earlier run's"));
    assert!(!scratch.path("out/hessian.npy").exists() && !scratch.path("out/ggn.npy").exists());
    scratch.run(&format!("{QUICK} --seed 2 --save-matrices --out out"));
    scratch.run(&format!("{QUICK} --out out"));
    assert!(scratch.path("out/earlier/2/hessian.npy").exists());
    assert_eq!(scratch.snapshot("out/earlier/1")[1], ("hessian.npy".into(), hessian));
    assert_eq!([scratch.read("out/notes.svg"), scratch.read("out/model.json")], ["mine", "mine"]);
}

#[test]
fn inputs_are_never_replaced() {
    let scratch = Scratch::new();
    scratch.table("predictions.csv", "x,y", 5, |_, x| format!("{x},{x}"));
    let before = scratch.snapshot("");
    scratch.refuses("gp predictions.csv --target y --out .", &["predictions.csv", "is an input"]);
    assert_eq!(scratch.snapshot(""), before);
}

#[test]
fn an_unusable_folder_is_refused_before_the_work() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    scratch.write("out/report.json/inside", "");
    scratch.refuses("study --epochs 1000000000 --out file/results", &["file", "not a folder"]);
    scratch.refuses("study --epochs 1000000000 --out out", &["report.json", "is a folder"]);
    if cfg!(target_os = "linux") {
        scratch.refuses("study --epochs 1000000000 --out /proc/results", &["cannot write to /proc/results"]);
    }
}

#[test]
fn diverging_training_spares_earlier_results() {
    let scratch = Scratch::new();
    scratch.run(QUICK);
    let before = scratch.snapshot("curvlab-out");
    scratch.refuses(&format!("{QUICK} --activation relu --learning-rate 1e200"), &["diverged"]);
    assert_eq!(scratch.snapshot("curvlab-out"), before);
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::program::assert_failed;

    #[test]
    fn an_interrupt_spares_earlier_results() {
        let scratch = Scratch::new();
        scratch.run(QUICK);
        let before = scratch.snapshot("curvlab-out");
        let mut command = scratch.command("study --hidden 2 --epochs 1000000000 --checkpoints 2");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The handler is set before the first line is printed.
        BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert!(
            Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
        );
        assert_failed(child.wait_with_output().unwrap(), 130, &["interrupted"]);
        assert_eq!(scratch.snapshot("curvlab-out"), before);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_cap_on_memory_too_small_for_the_threads_is_refused() {
        let scratch = Scratch::new();
        let script = format!("ulimit -v 300000; RAYON_NUM_THREADS=2 exec \"$0\" {QUICK}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_curvlab")]).current_dir(scratch.path(""));
        assert_failed(shell.output().unwrap(), 1, &["address space", "RAYON_NUM_THREADS"]);
    }

    #[test]
    fn a_full_disk_spares_earlier_results() {
        let scratch = Scratch::new();
        scratch.run(QUICK);
        let before = scratch.snapshot("curvlab-out");
        let script = format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" {QUICK} --seed 1");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_curvlab")]).current_dir(scratch.path(""));
        assert_failed(shell.output().unwrap(), 1, &["cannot write curvlab-out/"]);
        assert_eq!(scratch.snapshot("curvlab-out"), before);
    }
}
