use ad_core::ndarray::{Array1, Array2, ArrayRef1, array};
use ad_core::operator::*;
use ad_core::random::{normal, seeded};
use ad_core::{Error, LinearOperator, Result};

use crate::{assert_close, assert_refused, with_spectrum};

type Solver = fn(&dyn LinearOperator, &ArrayRef1<f64>, &SolveOptions) -> Result<Solution>;
const SOLVERS: [Solver; 2] = [conjugate_gradient, minres];

#[test]
fn damped_solves_are_right_at_any_scale() {
    let a = with_spectrum(&Array1::linspace(0.0, 50.0, 80), 0);
    let x = normal(80, &mut seeded(1));
    let b = a.dot(&x) + 0.5 * &x;
    for solver in SOLVERS {
        for scale in [1.0, 1e-200, 1e200] {
            let solution =
                solver(&a, &(&b * scale), &SolveOptions { damping: 0.5, ..Default::default() }).unwrap();
            assert!(solution.converged && solution.products <= 80);
            assert_close(&(solution.x / scale), &x, 1e-8);
            let (scaled, identity) = (&a * scale, Array2::<f64>::eye(80));
            for preconditioner in [None, Some(&identity as &dyn LinearOperator)] {
                let options = SolveOptions { damping: 0.5 * scale, preconditioner, ..Default::default() };
                assert_close(&(solver(&scaled, &b, &options).unwrap().x * scale), &x, 1e-8);
            }
        }
    }
}

#[test]
fn three_distinct_eigenvalues_take_three_iterations() {
    let a = with_spectrum(&Array1::from_shape_fn(60, |i| [1.0, 4.0, 9.0][i % 3]), 2);
    for solver in SOLVERS {
        let solution = solver(&a, &normal(60, &mut seeded(3)), &SolveOptions::default()).unwrap();
        assert_eq!((solution.converged, solution.products), (true, 4));
    }
}

#[test]
fn a_preconditioner_removes_bad_scaling() {
    let scales = Array1::linspace(0.0, 7.0, 120).exp();
    let a = with_spectrum(&Array1::linspace(1.0, 2.0, 120), 4) * &scales;
    let a = &a.t() * &scales;
    let (b, jacobi) = (normal(120, &mut seeded(5)), Diagonal::new(a.diag().recip()).unwrap());
    for solver in SOLVERS {
        let options = SolveOptions { max_products: 40, ..Default::default() };
        let plain = solver(&a, &b, &options).unwrap();
        assert!(!plain.converged && plain.products == 40);
        let residual = (&b - &a.dot(&plain.x)).pow2().sum() / b.dot(&b);
        approx::assert_relative_eq!(plain.relative_residual, residual.sqrt(), max_relative = 1e-9);
        let helped = solver(&a, &b, &SolveOptions { preconditioner: Some(&jacobi), ..options }).unwrap();
        assert!(helped.converged);
        assert_close(&a.dot(&helped.x), &b, 1e-10);
    }
}

#[test]
fn only_minres_takes_an_indefinite_matrix() {
    let a = with_spectrum(&Array1::linspace(-3.0, 3.0, 40), 6);
    let (b, options) = (normal(40, &mut seeded(7)), SolveOptions::default());
    assert!(matches!(conjugate_gradient(&a, &b, &options), Err(Error::Indefinite { .. })));
    assert_close(&a.dot(&minres(&a, &b, &options).unwrap().x), &b, 1e-10);
    let swap = array![[0.0, 1.0], [1.0, 0.0]];
    assert_close(&minres(&swap, &array![1.0, 0.0], &options).unwrap().x, &array![0.0, 1.0], 1e-15);
}

#[test]
fn a_system_with_no_solution_is_reported() {
    for (diagonal, floor) in [(array![0.0, 0.0, 0.0], 1.0), (array![2.0, 1.0, 0.0], 3f64.sqrt().recip())] {
        let a = Diagonal::new(diagonal).unwrap();
        let solution = minres(&a, &Array1::ones(3), &SolveOptions::default()).unwrap();
        assert!(!solution.converged && solution.x.iter().all(|x| x.abs() < 10.0));
        approx::assert_relative_eq!(solution.relative_residual, floor, max_relative = 1e-12);
    }
}

#[test]
fn trivial_and_bad_systems() {
    let (eye, options) = (Array2::<f64>::eye(2), SolveOptions::default());
    let (negative, broken) = (-&eye, from_fn(2, |v| Ok(v * f64::NAN)));
    for solver in SOLVERS {
        assert_eq!(solver(&eye, &Array1::zeros(2), &options).unwrap().x, array![0.0, 0.0]);
        assert!(solver(&Array2::<f64>::eye(0), &Array1::zeros(0), &options).unwrap().converged);
        assert_refused(solver(&eye, &Array1::ones(3), &options), "shape");
        assert_refused(solver(&eye, &array![1.0, f64::NAN], &options), "NaN");
        assert_refused(solver(&broken, &Array1::ones(2), &options), "NaN");
        assert_refused(solver(&eye, &Array1::ones(2), &SolveOptions { damping: -1.0, ..options }), "damping");
        let options = SolveOptions { preconditioner: Some(&negative), ..options };
        assert_refused(solver(&eye, &Array1::ones(2), &options), "preconditioner");
    }
}
