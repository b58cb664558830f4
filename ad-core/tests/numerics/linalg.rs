use ad_core::Error;
use ad_core::linalg::*;
use ad_core::ndarray::{Array1, Array2, array, s};
use ad_core::random::{normal, seeded};

use crate::{assert_close, assert_refused, with_spectrum};

#[test]
fn products_match_ndarray_on_every_way_of_splitting() {
    let rng = &mut seeded(0);
    for (m, k, n) in [
        (0, 3, 2),
        (3, 0, 2),
        (1, 1, 1),
        (7, 5, 3),
        (601, 70, 203),
        (90, 70, 1100),
        (9, 40_000, 7),
        (2, 9001, 50),
    ] {
        let (a, b) = (normal((m, k), rng), normal((k, n), rng));
        let expected = a.dot(&b);
        assert_close(&matmul(&a, &b).unwrap(), &expected, 1e-13);
        assert_close(&matvec(&a, &b.column(0)).unwrap(), &expected.column(0), 1e-13);
        assert_close(&gram(&b).unwrap(), &b.t().dot(&b), 1e-13);
        let mut sum = expected.clone();
        add_product(&mut sum, 2.0, &a, &b).unwrap();
        assert_close(&sum, &(3.0 * expected), 1e-13);
    }
}

#[test]
fn strides_do_not_change_a_product() {
    let a = normal((80, 90), &mut seeded(1));
    let (left, right) = (a.slice(s![..;-2, ..;3]), a.slice(s![..;-1, ..;-3]));
    let expected = left.to_owned().dot(&right.t().to_owned());
    assert_close(&matmul(&left, &right.t()).unwrap(), &expected, 1e-14);
    let repeated = a.row(0);
    let repeated = repeated.broadcast((50, 90)).unwrap();
    assert_close(&gram(&repeated).unwrap(), &repeated.t().to_owned().dot(&repeated.to_owned()), 1e-14);
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let a = normal((700, 610), &mut seeded(2));
    let long = normal((150_000, 12), &mut seeded(3));
    let run = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let cholesky = Cholesky::new(&gram(&a).unwrap()).unwrap();
            let solved = cholesky.solve(&a.t()).unwrap();
            let sums = [matmul(&long.t(), &long).unwrap(), gram(&long).unwrap()];
            ([matmul(&a, &solved).unwrap(), cholesky.inverse().unwrap()], sums)
        })
    };
    assert!(run(1) == run(3));
}

#[test]
fn cholesky_solves_inverts_and_gives_the_determinant() {
    for n in [1, 2, 33, 530] {
        let values = Array1::linspace(0.5, 40.0, n);
        let a = with_spectrum(&values, 4);
        let cholesky = Cholesky::new(&a).unwrap();
        let (l, b) = (cholesky.factor(), normal((n, 150), &mut seeded(5)));
        assert_close(&l.dot(&l.t()), &a, 1e-14);
        assert_close(&a.dot(&cholesky.solve(&b).unwrap()), &b, 1e-13);
        assert_close(&a.dot(&cholesky.solve(&b.column(1)).unwrap()), &b.column(1), 1e-13);
        assert_close(&l.dot(&cholesky.solve_lower(&b).unwrap()), &b, 1e-13);
        assert_close(&l.t().dot(&cholesky.solve_lower_transposed(&b).unwrap()), &b, 1e-13);
        assert_close(&a.dot(&cholesky.inverse().unwrap()), &Array2::eye(n), 1e-13);
        approx::assert_relative_eq!(cholesky.log_determinant(), values.ln().sum(), max_relative = 1e-13);
    }
}

#[test]
fn cholesky_names_the_pivot_that_failed() {
    for pivot in [0, 100, 417, 599] {
        let mut a = Array2::eye(600);
        a[[pivot, pivot]] = -1.0;
        assert_eq!(Cholesky::new(&a).unwrap_err(), Error::NotPositiveDefinite { pivot });
    }
}

#[test]
fn eigenpairs_are_right_on_hard_spectra_at_any_scale() {
    let spectra: [fn(f64) -> f64; 5] = [
        |t| 2.0 * t - 1.0,
        |_| 1.0,
        |t| if t > 0.98 { 1.0 } else { 0.0 },
        |t| (40.0 * (t - 1.0)).exp(),
        |t| (3.0 * t).floor() - 1.0 + 1e-13 * t,
    ];
    for n in [1, 2, 3, 40, 129, 300] {
        for (seed, spectrum) in spectra.iter().enumerate() {
            let values = Array1::linspace(0.0, 1.0, n).mapv(spectrum);
            let a = with_spectrum(&values, seed as u64);
            for scale in [1.0, 1e-200, 1e200] {
                let eigen = symmetric_eigen(&(&a * scale)).unwrap();
                assert_close(&(&eigen.values / scale), &values, 1e-13);
                assert_close(&(symmetric_eigenvalues(&(&a * scale)).unwrap() / scale), &values, 1e-13);
                assert_close(&(&eigen.vectors * &values).dot(&eigen.vectors.t()), &a, 1e-13);
                assert_close(&eigen.vectors.t().dot(&eigen.vectors), &Array2::eye(n), 1e-13);
            }
        }
    }
}

#[test]
fn eigenpairs_are_right_with_empty_rows_and_repeated_blocks() {
    let rng = &mut seeded(6);
    for (n, rank) in [(150, 0), (200, 3), (260, 40), (400, 250)] {
        let mut factor = normal((rank, n), rng);
        factor.slice_mut(s![.., ..;3]).fill(0.0);
        let block = gram(&factor.slice(s![.., ..10])).unwrap();
        let repeated = ad_core::ndarray::linalg::kron(&Array2::eye(n / 10), &block);
        for a in [gram(&factor).unwrap(), repeated, Array2::ones((n, n))] {
            let Eigen { values, vectors } = symmetric_eigen(&a).unwrap();
            assert_close(&(&vectors * &values).dot(&vectors.t()), &a, 1e-13);
            assert_close(&vectors.t().dot(&vectors), &Array2::eye(n), 1e-13);
            assert_close(&symmetric_eigenvalues(&a).unwrap(), &values, 1e-13);
        }
    }
}

#[test]
fn qr_is_orthonormal_whatever_the_rank() {
    let rng = &mut seeded(7);
    for (m, n, rank) in
        [(5, 3, 3), (3, 5, 3), (300, 70, 70), (300, 70, 2), (40, 6, 0), (6, 40, 2), (64, 64, 9)]
    {
        let a = normal((m, rank), rng).dot(&normal((rank, n), rng));
        let Qr { q, r } = qr(&a).unwrap();
        assert_close(&q.dot(&r), &a, 1e-12);
        assert_close(&q.t().dot(&q), &Array2::eye(m.min(n)), 1e-14);
    }
}

#[test]
fn empty_matrices_have_empty_factors() {
    let empty = Array2::zeros((0, 0));
    let cholesky = Cholesky::new(&empty).unwrap();
    assert_eq!((cholesky.log_determinant(), cholesky.inverse().unwrap().len()), (0.0, 0));
    assert!(cholesky.solve(&Array1::zeros(0)).unwrap().is_empty());
    assert!(symmetric_eigen(&empty).unwrap().values.is_empty());
    assert_eq!(qr(&Array2::zeros((4, 0))).unwrap().q.dim(), (4, 0));
}

#[test]
fn bad_arrays_are_refused() {
    let (wide, eye) = (Array2::<f64>::ones((2, 3)), Array2::<f64>::eye(2));
    let (nan, skew) = (array![[1.0, 0.0], [0.0, f64::NAN]], array![[1.0, 0.5], [0.0, 1.0]]);
    assert_refused(matmul(&wide, &wide), "[2, 3] and [2, 3]");
    assert_refused(matmul(&eye, &nan), "array 2 of `matmul`: entry 3 is NaN");
    assert_refused(matmul(&(&eye * 1e200), &(&eye * 1e200)), "an infinity");
    assert_refused(matvec(&wide, &array![1.0]), "expected [3]");
    assert_refused(add_product(&mut eye.clone(), 1.0, &eye, &wide), "expected [2, 3]");
    assert_refused(gram(&nan), "NaN");
    assert_refused(gram(&Array2::zeros((1, 1_000_000))), "8000000000000 bytes");
    assert_refused(qr(&nan), "NaN");
    assert_refused(symmetrize(wide.clone()), "square");
    assert_eq!(symmetrize(skew.clone()).unwrap(), array![[1.0, 0.25], [0.25, 1.0]]);
    for (matrix, words) in [(&wide, "square"), (&nan, "NaN"), (&skew, "not symmetric")] {
        assert_refused(Cholesky::new(matrix), words);
        assert_refused(symmetric_eigen(matrix), words);
        assert_refused(symmetric_eigenvalues(matrix), words);
    }
    let cholesky = Cholesky::new(&eye).unwrap();
    assert_refused(cholesky.solve(&wide.t()), "2 rows");
    assert_refused(cholesky.solve(&nan), "NaN");
}
