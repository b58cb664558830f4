//! Reading archives. `../fixtures/generate.py` wrote them, and PyTorch's answers. The Python package's tests cover
//! each operator, and whole architectures.

mod bad_input;
mod models;
mod mutations;

use std::io::{Cursor, Read, Write};

use curvlab_import::Program;
use serde_json::Value;

const GRAPH: &str = "models/model.json";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn program(name: &str) -> Program {
    Program::from_bytes(&fixture(&format!("{name}.pt2"))).unwrap()
}

/// A sound zip file in which the entries whose names end with `name` are changed.
fn with_entry(archive: &[u8], name: &str, mut change: impl FnMut(&mut Vec<u8>)) -> Vec<u8> {
    let mut old = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let mut new = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let (mut entry, mut bytes) = (old.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        if entry.name().ends_with(name) {
            change(&mut bytes);
        }
        new.start_file(entry.name(), zip::write::SimpleFileOptions::default()).unwrap();
        new.write_all(&bytes).unwrap();
    }
    new.finish().unwrap().into_inner()
}

fn with_json(archive: &[u8], name: &str, mut change: impl FnMut(&mut Value)) -> Vec<u8> {
    with_entry(archive, name, |bytes| {
        let mut json = serde_json::from_slice(bytes).unwrap();
        change(&mut json);
        *bytes = json.to_string().into_bytes();
    })
}

#[track_caller]
fn assert_mentions(error: impl ToString, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
