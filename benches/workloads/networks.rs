//! Curvature of networks. Products are taken with the parameters themselves as the direction.

use std::sync::Mutex;

use curvlab::ad_core::LinearOperator;
use curvlab::ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayViewD, s};
use curvlab::ad_core::operator::from_fn;
use curvlab::ad_core::random::seeded;
use curvlab::curvature::compare::compare;
use curvlab::curvature::estimate::{End, LanczosOptions, frobenius_norm, hutchinson_hessian_diag, lanczos};
use curvlab::curvature::laplace::{Laplace, Predictive, Structure};
use curvlab::curvature::structure::{Factor, Kfac};

use crate::architectures::{Network, attention, convolutional, perceptron, residual};
use crate::inputs::Inputs;
use crate::suite::{Call, Job, Numbers, Result, Suite, call};

const PROBES: usize = 32;

pub fn add(suite: &mut Suite) {
    let matrix_free =
        [GRAD, HVP, FURTHER_HVP, GGNVP, HUTCHINSON, KFAC, GGN_DIAGONAL, HESSIAN_DIAGONAL, LAPLACE_KFAC];
    let all =
        [&matrix_free[..], &[JACOBIANS, GGN, HESSIAN, EIGENPAIRS, ATTRIBUTION, COMPARE, LAPLACE]].concat();
    suite.add("tiny", |i| perceptron(i, 200, &[1, 32, 20, 1]), &all);
    suite.add("digits", |i| perceptron(i, 1797, &[64, 32, 32, 10]), &all);
    suite.add("wide", |i| perceptron(i, 2048, &[784, 256, 128, 10]), &matrix_free);

    let (small, large) = (&[GRAD, HVP, GGN_DIAGONAL, HESSIAN], &[GRAD, HVP, GGN_DIAGONAL]);
    suite.add("conv_small", |i| convolutional(i, 128, 8, [4, 8]), small);
    suite.add("conv_large", |i| convolutional(i, 256, 28, [8, 16]), large);
    suite.add("attention_small", |i| attention(i, 128, 8, 8), small);
    suite.add("attention_large", |i| attention(i, 256, 32, 64), large);
    suite.add("residual_small", |i| residual(i, 200, 8, 12), small);
    suite.add("residual_large", |i| residual(i, 2048, 16, 64), large);
    suite.add("classes_small", |i| perceptron(i, 200, &[16, 8, 100]), small);
    suite.add("classes_large", |i| perceptron(i, 2048, &[128, 128, 100]), large);
    suite.add("odd_small", |i| perceptron(i, 203, &[3, 17, 13, 3]), small);
    suite.add("odd_large", |i| perceptron(i, 2039, &[301, 127, 61, 7]), large);
}

const GRAD: Job<Network> = ("grad", |net, _| call(move || Ok(net.point()?.value_and_grad()?)));
const HVP: Job<Network> = ("hvp", |net, _| call(move || Ok(net.point()?.hessian().apply(&net.params)?)));
const GGNVP: Job<Network> = ("ggnvp", |net, _| call(move || Ok(net.point()?.ggn().apply(&net.params)?)));
const JACOBIANS: Job<Network> = ("jacobians", |net, _| call(move || Ok(net.point()?.jacobians()?)));
const GGN: Job<Network> = ("ggn", |net, _| call(move || Ok(net.point()?.ggn().to_dense()?)));
const HESSIAN: Job<Network> = ("hessian", |net, _| call(move || Ok(net.point()?.hessian().to_dense()?)));
const KFAC: Job<Network> = ("kfac", |net, _| call(move || Ok(net.point()?.ggn().kfac()?)));
const GGN_DIAGONAL: Job<Network> =
    ("ggn_diagonal", |net, _| call(move || Ok(net.point()?.ggn().diagonal()?)));
const HESSIAN_DIAGONAL: Job<Network> =
    ("hessian_diagonal", |net, _| call(move || Ok(net.point()?.hessian().diagonal()?)));

/// The one job that keeps its point. It is compared with `hvp`, and with no peer.
const FURTHER_HVP: Job<Network> = ("further_hvp", |net, _| {
    let hessian = net.point()?.hessian();
    call(move || Ok(hessian.apply(&net.params)?))
});

const HUTCHINSON: Job<Network> = ("hutchinson", |net, inputs| {
    share_probes(inputs, net.params.len())?;
    call(move || Ok(hutchinson_hessian_diag(&net.point()?.hessian(), PROBES, &mut seeded(0))?.value))
});

/// The Hessian's five greatest eigenpairs, to a residual of 10⁻⁸.
const EIGENPAIRS: Job<Network> = ("eigenpairs", |net, _| {
    let options = LanczosOptions::default();
    call(move || Ok(lanczos(&net.point()?.hessian(), 5, End::Largest, options, &mut seeded(0))?.values))
});

/// The Frobenius norm of each layer's and each activation's term of H − G, from probes.
const ATTRIBUTION: Job<Network> = ("attribution", |net, inputs| {
    share_probes(inputs, net.params.len())?;
    call(move || {
        let here = net.point()?;
        let norm =
            |part: &String| Ok(frobenius_norm(&here.residual_term(part)?, PROBES, &mut seeded(0))?.value);
        net.problem.parts().iter().map(norm).collect::<Result<Array1<f64>>>()
    })
});

/// The relative Frobenius, spectral and diagonal error of G against H.
const COMPARE: Job<Network> = ("compare", |net, _| {
    call(move || {
        let here = net.point()?;
        let gap = compare(&here.hessian(), &here.ggn())?;
        let errors = [Some(gap.relative_frobenius), gap.relative_spectral, gap.relative_diagonal];
        Ok(errors.iter().flatten().map(|error| error.value).collect::<Vec<_>>())
    })
});

const LAPLACE: Job<Network> = ("laplace", |net, inputs| predictive(&net, Structure::Dense, inputs));
const LAPLACE_KFAC: Job<Network> = ("laplace_kfac", |net, inputs| predictive(&net, Structure::Kfac, inputs));

/// The outputs' means and covariances at 200 new rows, from a perceptron's posterior that is already factorised.
fn predictive(net: &Network, structure: Structure, inputs: &mut Inputs) -> Result<Call> {
    let x = inputs.normal("x_new", (200, net.problem.model().layout().arrays()[0].shape[1]))?;
    let posterior = Laplace::new(&net.point()?.ggn(), structure, 1.0)?;
    call(move || Ok(posterior.predict(&x)?))
}

/// Saves the probes that an estimator draws from seed 0, so that a peer's estimate can be checked exactly.
fn share_probes(inputs: &mut Inputs, dim: usize) -> Result<Array2<f64>> {
    inputs.draw("probes", |_| {
        let seen = Mutex::new(Vec::new());
        let recorder = from_fn(dim, |probe: &ArrayRef1<f64>| {
            seen.lock().expect("recording cannot panic").extend(probe.iter().copied());
            Ok(probe.to_owned())
        });
        frobenius_norm(&recorder, PROBES, &mut seeded(0))?;
        drop(recorder);
        Ok(Array2::from_shape_vec((PROBES, dim), seen.into_inner()?)?)
    })
}

impl Numbers for Predictive {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        [self.mean().arrays(), self.covariance().arrays()].concat()
    }
}

/// Both factors of each layer, less the bias's row and column, which the peers keep apart.
impl Numbers for Kfac {
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        let factors = self.factors().iter();
        factors
            .flat_map(|own| match (&own.output, &own.input) {
                (Factor::Dense(output), Factor::Dense(input)) => {
                    vec![output.view().into_dyn(), input.slice(s![..-1, ..-1]).into_dyn()]
                }
                _ => Vec::new(),
            })
            .collect()
    }
}
