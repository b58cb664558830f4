//! Runs the real program in a scratch folder.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::assert_says;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Writes a header, and a row for each of `count` evenly spaced numbers in [0, 1) with its index.
    pub fn table(&self, name: &str, header: &str, count: usize, row: impl Fn(usize, f64) -> String) {
        let rows = (0..count).map(|index| row(index, index as f64 / count as f64) + "\n");
        self.write(name, format!("{header}\n") + &rows.collect::<String>());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The name and contents of everything in a folder, in order.
    pub fn snapshot(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap);
        let file = |entry: fs::DirEntry| {
            (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap_or_default())
        };
        let mut files: Vec<_> = entries.map(file).collect();
        files.sort();
        files
    }

    /// The program with these space-separated arguments.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_curvlab"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Expects success, and returns what was printed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Expects failure, with one line that holds each fragment.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, fragments: &[&str]) {
        assert_failed(self.command(arguments).output().unwrap(), 1, fragments);
    }
}

#[track_caller]
pub fn assert_failed(output: Output, code: i32, fragments: &[&str]) {
    assert_says(String::from_utf8_lossy(&output.stderr), fragments);
    assert_eq!(output.status.code(), Some(code));
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
