//! The output folder holds one run's files, and no fault harms earlier results or inputs.

use std::path::Path;
use std::process::Stdio;

use curvlab::io::save;

use crate::assert_says;
use crate::program::Scratch;

const QUICK: &str = "study --hidden 2 --epochs 2 --checkpoints 2 --approximations ggn";

/// The files of a folder that a run shows, with their contents.
fn results(scratch: &Scratch, folder: &str) -> Vec<(String, Vec<u8>)> {
    let mut files = scratch.snapshot(folder);
    files.retain(|(name, _)| ![".curvlab-files", "earlier", "unplaced"].contains(&name.as_str()));
    files
}

#[test]
fn whatever_a_run_would_replace_is_set_aside() {
    let scratch = Scratch::new();
    scratch.table("t.csv", "x,y", 8, |_, x| format!("{x},{}", x * x));
    let gp = "gp t.csv --target y --iterations 1 --out out";
    scratch.write("out/notes.svg", "notes");
    scratch.write("out/model.json", "mine");
    assert!(scratch.run(gp).contains("`model.json`"));
    assert_eq!(scratch.snapshot("out/earlier/1"), [("model.json".into(), "mine".into())]);

    let study = format!("{QUICK} --out out");
    for (index, command) in [gp, &format!("{study} --save-matrices"), &study].into_iter().enumerate() {
        let mut before = results(&scratch, "out");
        before.retain(|(name, _)| name != "notes.svg");
        let earlier = Path::new("out").join("earlier").join((index + 2).to_string());
        assert!(scratch.run(command).contains(earlier.to_str().unwrap()));
        assert_eq!(scratch.snapshot(earlier.to_str().unwrap()), before);
    }
    assert!(!scratch.path("out/hessian.npy").exists());
    assert_eq!(scratch.read("out/notes.svg"), "notes");
}

#[test]
fn a_rename_that_fails_midway_is_undone_and_the_new_files_are_kept() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    assert_eq!(save(&out, [("model", "old"), ("figure", "old")]).unwrap().note(), None);
    scratch.write("out/report/in-the-way", "");
    let before = results(&scratch, "out");
    let error = save(&out, [("model", "new"), ("report", "new")]).unwrap_err();
    assert_says(error, &["report", "as they were", "unplaced"]);
    assert_eq!(results(&scratch, "out"), before);
    assert!(!scratch.path("out/earlier").exists());
    assert_eq!([scratch.read("out/unplaced/1/model"), scratch.read("out/unplaced/1/report")], ["new", "new"]);
    assert_eq!(save(&out, [("model", "newer")]).unwrap().moved, ["model", "figure"]);
    assert_says(save(&out, [("../model", "")]).unwrap_err(), &["`../model`"]);
}

#[test]
fn runs_that_share_a_folder_lose_nothing() {
    let scratch = Scratch::new();
    let runs = [1, 2, 3]
        .map(|seed| scratch.command(&format!("{QUICK} --seed {seed}")).stdout(Stdio::null()).spawn());
    assert!(runs.into_iter().all(|run| run.unwrap().wait().unwrap().success()));
    let mut seeds = ["", "earlier/1/", "earlier/2/"].map(|folder| {
        scratch.json(&format!("curvlab-out/{folder}report.json"))["study"]["seed"].as_u64().unwrap()
    });
    seeds.sort();
    assert_eq!(seeds, [1, 2, 3]);
}

#[test]
fn inputs_are_never_replaced() {
    let scratch = Scratch::new();
    scratch.table("predictions.csv", "x,y", 5, |_, x| format!("{x},{x}"));
    let before = scratch.snapshot("");
    for out in [".", "new/..", "new/deeper/../.././"] {
        scratch.refuses(
            &format!("gp predictions.csv --target y --out {out}"),
            &["predictions.csv", "is an input"],
        );
    }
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
    use std::process::{Child, Command};

    use super::*;
    use crate::program::assert_failed;

    fn signal(name: &str, child: &Child) {
        let script = format!("kill -{name} {}", child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    #[test]
    fn a_signal_during_the_writing_leaves_nothing_unfinished() {
        let scratch = Scratch::new();
        scratch.run(QUICK);
        let is_staged = |name: &str| {
            let mut entries = std::fs::read_dir(scratch.path("curvlab-out")).unwrap();
            entries.any(|entry| {
                let folder = entry.unwrap().path();
                folder.to_str().unwrap().contains(".curvlab-") && folder.join(name).is_file()
            })
        };
        for name in ["TERM", "HUP"] {
            let before = scratch.snapshot("curvlab-out");
            let options =
                "--hidden 40,40 --epochs 0 --dense-limit 1 --approximations ggn_diagonal --metrics diagonal";
            let mut command = scratch.command(&format!("study {options} --save-matrices"));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            while !is_staged("hessian.npy") && !scratch.path("curvlab-out/hessian.npy").exists() {
                if child.try_wait().unwrap().is_some() {
                    panic!("the run ended before it wrote");
                }
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            signal(name, &child);
            let output = child.wait_with_output().unwrap();
            // On a busy machine the signal may come after the files are in place.
            if !scratch.path("curvlab-out/hessian.npy").exists() {
                assert_eq!(name, "TERM");
                assert_failed(output, 143, &["terminated"]);
                assert_eq!(scratch.snapshot("curvlab-out"), before);
            }
            assert!(!is_staged("hessian.npy"));
            scratch.run(QUICK);
        }
    }

    #[test]
    fn an_interrupt_spares_earlier_results() {
        let scratch = Scratch::new();
        scratch.run(QUICK);
        let before = scratch.snapshot("curvlab-out");
        let mut command = scratch.command("study --hidden 2 --epochs 1000000000 --checkpoints 2");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The handler is set before the first line is printed.
        BufReader::new(child.stdout.take().unwrap()).lines().next();
        signal("INT", &child);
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
