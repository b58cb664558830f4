//! Whatever is done to an archive, it gives a model or an error, and never a panic.

use std::panic::catch_unwind;
use std::path::PathBuf;

use ad_core::ndarray::ArrayD;
use ad_core::random::rand::seq::IndexedRandom;
use ad_core::random::{Rng, RngExt, seeded};
use curvlab_import::{Program, operators};
use serde_json::{Value, json};

use crate::{GRAPH, with_json};

/// The JSON pointer of everything in `json` that is read.
fn pointers(json: &Value, here: String, all: &mut Vec<String>) {
    match json {
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, item)| pointers(item, format!("{here}/{at}"), all))
        }
        Value::Object(fields) => {
            let read = fields.iter().filter(|(key, _)| !["device", "layout", "kind"].contains(&key.as_str()));
            read.for_each(|(key, item)| pointers(item, format!("{here}/{key}"), all));
        }
        _ => {}
    }
    all.push(here);
}

/// One change that keeps a value's type, so that most archives get past the parser.
fn mutate(json: &mut Value, rng: &mut impl Rng) {
    let mut all = Vec::new();
    pointers(json, String::new(), &mut all);
    if json.get("graph_module").is_some() && rng.random_bool(0.7) {
        all.retain(|pointer| pointer.contains("/nodes/") && !pointer.contains("/metadata"));
    }
    let Some(chosen) = all.choose(rng) else { return };
    let key = chosen.rsplit('/').next().unwrap();
    let alike: Vec<_> = all.iter().filter(|other| other.rsplit('/').next() == Some(key)).collect();
    let other = json.pointer(alike.choose(rng).unwrap()).unwrap().clone();
    let value = json.pointer_mut(chosen).unwrap();
    match value {
        _ if rng.random_bool(0.25) => *value = other,
        Value::Number(_) => {
            *value = json!([0, 1, 2, 3, 7, -1, -2, -9, 1 << 31, 1 << 40, i64::MAX, i64::MIN].choose(rng))
        }
        Value::Bool(on) => *on = !*on,
        Value::String(_) if key == "target" => {
            *value = json!(format!("torch.ops.aten.{}.x", operators().choose(rng).unwrap()))
        }
        Value::Array(items) if !items.is_empty() && rng.random() => {
            _ = items.remove(rng.random_range(0..items.len()))
        }
        Value::Array(items) => items.extend(items.choose(rng).cloned()),
        _ => *value = other,
    }
}

fn mutated(archive: &[u8], rng: &mut impl Rng) -> Vec<u8> {
    let mut bytes = archive.to_vec();
    match rng.random_range(0..10) {
        0 => bytes.truncate(rng.random_range(0..archive.len())),
        // The zip file's directory is at its end.
        1 => (0..3).for_each(|_| bytes[archive.len() - rng.random_range(1..1500)] = rng.random()),
        2 => bytes = with_json(archive, "_config.json", |json| mutate(json, rng)),
        _ => {
            bytes =
                with_json(archive, GRAPH, |json| (0..rng.random_range(1..4)).for_each(|_| mutate(json, rng)))
        }
    }
    bytes
}

/// Imports and runs an archive.
fn runs(archive: &[u8]) -> Option<()> {
    let program = Program::from_bytes(archive).ok()?;
    let shape = |input: curvlab_import::Input| {
        [1].into_iter().chain(input.shape.into_iter().map(|n| n.unwrap_or(2))).collect()
    };
    let shapes: Vec<Vec<usize>> = program.inputs().into_iter().map(shape).collect();
    shapes.iter().flatten().all(|&length| length < 100).then_some(())?;
    let inputs: Vec<_> = shapes.into_iter().map(ArrayD::ones).collect();
    let views: Vec<_> = inputs.iter().map(|input| input.view()).collect();
    program.model().ok()?.predict_on(&program.values(), &views).ok().map(drop)
}

/// For a longer run, `FUZZ_ROUNDS` sets the rounds and `FUZZ_FOLDER` a folder of other archives.
#[test]
fn mutated_archives_never_panic() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    let folder =
        std::env::var("FUZZ_FOLDER").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures").into());
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "pt2"));
    paths.sort();
    let (mut ran, mut panicked) = (0, Vec::new());
    for (seed, path) in (0..rounds).zip(paths.iter().cycle()) {
        let archive = mutated(&std::fs::read(path).unwrap(), &mut seeded(seed));
        match catch_unwind(|| runs(&archive)) {
            Ok(outcome) => ran += u64::from(outcome.is_some()),
            Err(_) => panicked.push((seed, path)),
        }
    }
    assert!(panicked.is_empty(), "these seeds panicked: {panicked:?}");
    assert!(
        ran > rounds / 50 && ran < rounds / 2,
        "{ran} of {rounds} ran, so the mutations are too harsh or too mild"
    );
}
