//! What cannot be imported is refused with its cause and a remedy.

use curvlab_import::{Error, Program};
use serde_json::{Value, json};

use crate::{GRAPH, assert_mentions, fixture, with_entry, with_json};

const WEIGHTS: &str = "model_weights_config.json";

fn refusal(archive: &[u8]) -> Error {
    Program::from_bytes(archive).unwrap_err()
}

fn altered(entry: &str, pointer: &str, value: Value) -> Error {
    refusal(&with_json(&fixture("convolutional.pt2"), entry, |json| {
        *json.pointer_mut(pointer).unwrap() = value.clone()
    }))
}

#[test]
fn training_mode_names_each_module() {
    let error = refusal(&fixture("training.pt2"));
    assert!(matches!(error, Error::Refused(_)));
    assert_mentions(error, &["module `0`", "batch's statistics", "module `1`", "random", "model.eval()"]);
}

#[test]
fn unsupported_operations_are_listed_together() {
    let error = refusal(&fixture("unsupported.pt2"));
    assert!(matches!(&error, Error::Unsupported(lines) if lines.len() == 3));
    let words =
        ["special_i0", "linalg_matrix_exp", "in place", "module `0` (generate.py:", "run_decompositions()"];
    assert_mentions(error, &words);
}

#[test]
fn rows_that_meet_are_refused() {
    assert_mentions(refusal(&fixture("coupled.pt2")), &["without the others", "one row"]);
    let at_zero = with_entry(&fixture("coupled.pt2"), "weight_0", |weights| weights.fill(0));
    assert_mentions(refusal(&at_zero), &["without the others"]);
}

#[test]
fn an_option_that_no_rule_reads_is_refused() {
    let archive = with_json(&fixture("convolutional.pt2"), GRAPH, |json| {
        let arguments = json.pointer_mut("/graph_module/graph/nodes/0/inputs").unwrap();
        arguments.as_array_mut().unwrap().push(json!({"name": "mirrored", "arg": {"as_bool": true}}));
    });
    assert_mentions(refusal(&archive), &["aten.conv2d", "`mirrored`", "stem.0"]);
}

#[test]
fn other_formats_and_versions_are_named() {
    assert!(matches!(Program::open("no such file"), Err(Error::Io { .. })));
    assert!(matches!(Program::open(env!("CARGO_MANIFEST_DIR")), Err(Error::Io { .. })));
    assert_mentions(refusal(b""), &["not an exported program", "torch.export.save"]);
    assert_mentions(altered(GRAPH, "/schema_version/major", json!(9)), &["schema 9.", "schema 8"]);
    let big_endian = with_entry(&fixture("coupled.pt2"), "byteorder", |bytes| *bytes = b"big".into());
    assert_mentions(refusal(&big_endian), &["byteorder", "big"]);

    let mut checkpoint = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    checkpoint.start_file("net/data.pkl", zip::write::SimpleFileOptions::default()).unwrap();
    assert_mentions(refusal(checkpoint.finish().unwrap().get_ref()), &["`torch.save`", "never opened"]);
}

#[test]
fn a_pickled_weight_is_not_opened() {
    assert_mentions(altered(WEIGHTS, "/config/mix.bias/use_pickle", json!(true)), &["mix.bias", "pickle"]);
}

#[test]
fn damage_is_found() {
    let mut archive = fixture("convolutional.pt2");
    assert!(matches!(refusal(&archive[..archive.len() / 2]), Error::Damaged(_)));
    assert_mentions(
        refusal(&with_entry(&archive, "weight_0", |bytes| bytes.truncate(8))),
        &["damaged", "does not fit"],
    );
    let start =
        zip::ZipArchive::new(std::io::Cursor::new(&archive)).unwrap().by_index(0).unwrap().data_start();
    archive[start.unwrap() as usize] ^= 1;
    assert_mentions(refusal(&archive), &["damaged", "weight_0", "checksum"]);
}

#[test]
fn a_vast_view_of_a_few_bytes_is_refused_before_it_is_read() {
    let archive = with_json(&fixture("convolutional.pt2"), WEIGHTS, |json| {
        let meta = &mut json["config"]["mix.bias"]["tensor_meta"];
        (meta["sizes"], meta["strides"]) = (json!([{"as_int": 1u64 << 40}]), json!([{"as_int": 0}]));
    });
    assert_mentions(refusal(&archive), &["mix.bias", "far more entries"]);
}
