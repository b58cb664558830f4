//! An encoding learned from one table applies to another, and standardising does what its formula says.

use curvlab::io::{Encoding, Standardizer, Table, Targets};
use curvlab::ndarray::{Array2, array};

use crate::assert_says;

fn table(text: &str) -> Table {
    Table::parse("t.csv", text.as_bytes()).unwrap()
}

#[test]
fn a_saved_encoding_applies_by_name() {
    let training =
        table("when,x,soil,y\n2024-01-01,1,sand,no\n2024-01-02,2,clay,yes\n2024-01-03,3,loam,no\n");
    let learned = Encoding::learn(&training, &["y"], Targets::Classes, &["WHEN"]).unwrap();
    let encoding: Encoding = serde_json::from_str(&serde_json::to_string(&learned).unwrap()).unwrap();
    assert_eq!(encoding.input_names(), ["x", "soil=clay", "soil=loam", "soil=sand"]);
    assert_says(encoding.notes().join(" "), &["`soil` is one-hot", "`no`, `yes`"]);

    let new = table("Y;Soil;remark;X\nyes;sand;;0,5\n");
    assert_eq!(encoding.inputs(&new).unwrap(), array![[0.5, 0.0, 0.0, 1.0]]);
    assert!(encoding.has_targets(&new));
    assert_eq!(encoding.targets(&new).unwrap(), array![[1.0]]);
    assert!(!encoding.has_targets(&table("soil,x\nsand,1\n")));
    assert!(!encoding.has_targets(&table("soil,x,y\nsand,1,\nclay,2,\nclay,3,\n")));
    assert_says(encoding.inputs(&table("soil,x\npeat,1\n")).unwrap_err(), &["line 2", "`peat`", "`clay`"]);
    assert_says(encoding.inputs(&table("soil,z\nsand,1\n")).unwrap_err(), &["no column is named `x`"]);
}

#[test]
fn tables_with_no_header_match_by_position() {
    let encoding = Encoding::learn(&table("7,1,2,3\n8,4,5,6\n"), &["1"], Targets::Numbers, &["4"]).unwrap();
    assert_eq!(encoding.inputs(&table("9,5,4,3\n")).unwrap(), array![[5.0, 4.0]]);
    let without_target = table("5,4,3\n");
    assert_eq!(encoding.inputs(&without_target).unwrap(), array![[5.0, 4.0]]);
    assert!(!encoding.has_targets(&without_target));
    assert_says(encoding.inputs(&table("5,4\n")).unwrap_err(), &["2 columns; expected 4, or 3"]);
}

#[test]
fn labels_are_sorted_as_numbers_or_taken_as_indices() {
    let labels = table("x,y\n1,10\n2,2.0\n3,-1\n4,2\n");
    let targets = |kind| Encoding::learn(&labels, &["y"], kind, &[])?.targets(&labels);
    assert_eq!(targets(Targets::Classes).unwrap(), array![[2.0], [1.0], [0.0], [1.0]]);
    assert_says(targets(Targets::Indices(11)).unwrap_err(), &["line 4", "`-1`"]);
    assert!(targets(Targets::Indices(usize::MAX)).is_err());
    assert_says(Encoding::learn(&labels, &["y"], Targets::Numbers, &["2"]).unwrap_err(), &["also ignored"]);
}

#[test]
fn standardising() {
    let data = array![[1.0, 0.1, 1.7e9], [3.0, 0.1, 1.7e9 + 4.0], [1.0, 0.1, 1.7e9], [3.0, 0.1, 1.7e9 + 4.0]];
    let standardizer = Standardizer::fit(&data).unwrap();
    assert_eq!(standardizer.mean(), array![2.0, 0.1, 1.7e9 + 2.0]);
    approx::assert_relative_eq!(
        standardizer.scale().as_slice().unwrap(),
        &[1.0, 1.0, 2.0][..],
        max_relative = 1e-7
    );
    assert_eq!(standardizer.apply(&data).unwrap().column(1), array![0.0, 0.0, 0.0, 0.0]);

    assert_eq!(Standardizer::fit(&array![[-1e-170], [1e-170]]).unwrap().scale(), array![1e-170]);

    for bad in [Array2::zeros((0, 3)), array![[f64::NAN]], array![[1e200], [-1e200]]] {
        assert!(Standardizer::fit(&bad).is_err());
    }
    assert!(standardizer.apply(&array![[1.0]]).is_err());
    assert!(standardizer.apply(&array![[1.0, 2.0, f64::INFINITY]]).is_err());
}
