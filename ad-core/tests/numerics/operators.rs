use ad_core::LinearOperator;
use ad_core::linalg::qr;
use ad_core::ndarray::{Array1, Array2, array};
use ad_core::operator::*;
use ad_core::random::{normal, seeded};

use crate::{assert_close, assert_refused, with_spectrum};

/// Every method of the operator agrees with the matrix, and refuses bad vectors.
#[track_caller]
fn assert_is(operator: &dyn LinearOperator, matrix: &Array2<f64>) {
    let n = matrix.nrows();
    let vectors = normal((n, 3), &mut seeded(0)).reversed_axes();
    assert_close(&operator.apply(&vectors.row(1)).unwrap(), &matrix.dot(&vectors.row(1)), 1e-13);
    assert_close(&operator.apply_rows(&vectors).unwrap(), &vectors.dot(matrix), 1e-13);
    assert_close(&operator.to_dense().unwrap(), matrix, 1e-13);
    assert_close(&operator.diagonal().unwrap(), &matrix.diag(), 1e-13);
    assert_eq!(operator.apply_rows(&Array2::zeros((0, n))).unwrap().dim(), (0, n));
    assert_refused(operator.apply(&Array1::zeros(n + 1)), "shape");
    assert_refused(operator.apply_rows(&Array2::zeros((2, n + 1))), "shape");
    assert_refused(operator.apply(&Array1::from_elem(n, f64::NAN)), "NaN");
}

#[test]
fn each_operator_is_its_matrix() {
    let d = Array1::linspace(-1.0, 2.0, 150);
    let (a, b) = (with_spectrum(&d, 1), with_spectrum(&d, 2));
    let closure = from_fn(150, |v| Ok(a.dot(v)));
    assert_is(&a, &a);
    assert_is(&a.t(), &a);
    assert_is(&closure, &a);
    assert_is(&shifted(&closure, 0.5).unwrap(), &(&a + 0.5 * Array2::<f64>::eye(150)));
    assert_is(&scaled(Box::new(a.clone()), -2.0).unwrap(), &(-2.0 * &a));
    assert_is(&sum(&closure, &b).unwrap(), &(&a + &b));
    assert_is(&difference(&closure, &b).unwrap(), &(&a - &b));
    assert_is(&Diagonal::new(d.clone()).unwrap(), &Array2::from_diag(&d));
    let (values, vectors) = (array![3.0, -1.0], qr(&normal((150, 2), &mut seeded(3))).unwrap().q);
    let dense = (&vectors * &values).dot(&vectors.t());
    assert_is(&LowRank::new(values, vectors).unwrap(), &dense);
}

#[test]
fn a_huge_dense_form_is_refused_with_its_size() {
    let identity = from_fn(1_000_000, |v| Ok(v.to_owned()));
    assert_refused(identity.to_dense(), "8000000000000 bytes");
    assert_refused(Diagonal::new(Array1::ones(1_000_000)).unwrap().to_dense(), "low-rank");
}

#[test]
fn bad_parts_are_refused() {
    let eye = Array2::<f64>::eye(2);
    assert_refused(Array2::<f64>::ones((2, 3)).apply(&Array1::ones(3)), "square");
    assert_refused(array![[1.0, 1.0], [0.0, 1.0]].to_dense(), "not symmetric");
    assert_refused(from_fn(2, |_| Ok(Array1::zeros(3))).to_dense(), "closure's product");
    assert_refused(difference(&eye, Array2::<f64>::eye(3)), "[3, 3]");
    assert_refused(shifted(&eye, f64::NAN), "shift");
    assert_refused(Diagonal::new(array![f64::INFINITY]), "inf");
    assert_refused(LowRank::new(array![1.0], eye.clone()), "shape");
    assert_refused(LowRank::new(array![1.0, 1.0], 2.0 * eye), "orthonormal");
}
