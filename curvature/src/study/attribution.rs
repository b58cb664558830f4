//! Which parts of a model keep its GGN from being its Hessian.

use ad_core::random::seeded;
use ad_core::transform::Operation;
use ad_core::{LinearOperator, Task};
use serde::Serialize;

use super::modules::{Group, roles, tree};
use super::prices::DENSE_ENTRY;
use super::results::as_map;
use super::samples::{Observer, Samples};
use crate::compare::{Attribution, CompareOptions, Extremes, Measurement, Method, Reference, Rows};
use crate::estimate::statistics::Mean;
use crate::estimate::{Probes, frobenius_norm};
use crate::{Point, Result};

/// How many estimated terms get products of their own, for a closer norm and their eigenvalues.
pub(super) const LARGEST_TERMS: usize = 4;

/// The residual R = H − GGN, split between the parts of the model. A term T has the share ⟨T, R⟩ / ‖R‖².
///
/// Unless R is zero, the shares of `parts` sum to one, as do those of `operations`, of `roles`, and of the
/// `modules` that have no parent.
#[derive(Clone, Debug, Serialize)]
pub struct ResidualSplit {
    /// ‖R‖_F.
    #[serde(rename = "residual_frobenius")]
    pub frobenius: Measurement,
    /// Each of the problem's [parts](crate::Problem::parts), with the figures of its term.
    #[serde(rename = "attribution", serialize_with = "as_map")]
    pub parts: Vec<(String, Attribution)>,
    /// The tree of nested scopes, with the parts as its leaves. A parent comes before its children.
    pub modules: Vec<Module>,
    /// The share of each kind of [operation](Operation) in the model.
    #[serde(serialize_with = "as_map")]
    pub operations: Vec<(String, Measurement)>,
    /// The parts summed over repeated blocks, as `layers.*.mlp`. It is empty if nothing repeats.
    #[serde(serialize_with = "as_map")]
    pub roles: Vec<(String, Measurement)>,
}

/// A scope, with all those inside it.
#[derive(Clone, Debug, Serialize)]
pub struct Module {
    /// Its whole name, such as `transformer.h.0.mlp`.
    pub name: String,
    /// The position of the module around it in [`ResidualSplit::modules`].
    pub parent: Option<usize>,
    /// Its share, which is the sum of its children's.
    pub share: Measurement,
}

impl ResidualSplit {
    /// The share of the module or part of this name.
    pub fn share(&self, name: &str) -> Option<Measurement> {
        self.modules.iter().find(|module| module.name == name).map(|module| module.share)
    }
}

/// Splits the residual R = H − GGN between the model's parts, its nested modules, and its kinds of operation.
///
/// The figures are exact if the options' method can afford a dense term for every part. Otherwise they come from
/// probes, at three products each. Then only the four largest terms get their eigenvalues, where that is affordable.
///
/// ```
/// use curvature::ad_core::random::{normal, seeded};
/// use curvature::{Activation, Loss, Mlp, Problem, study::attribute};
///
/// let rng = &mut seeded(0);
/// let mlp = Mlp::new([2, 4, 1], Activation::Relu)?;
/// let problem = Problem::new(&mlp.model(), Loss::Squared, &normal((20, 2), rng), &normal((20, 1), rng))?;
/// let split = attribute(&problem.at(&mlp.init(rng))?, Default::default())?;
/// // A ReLU has no curvature, so the whole gap comes from the product of the last weights with the hidden units.
/// let (name, term) = &split.parts[2];
/// assert!(name == "linear2" && (term.share.value - 1.0).abs() < 1e-12);
/// # Ok::<(), curvature::Error>(())
/// ```
pub fn attribute(point: &Point, options: CompareOptions) -> Result<ResidualSplit> {
    options.validate(point.problem().dim())?;
    let each = (options.probes + options.lanczos.max_steps) as f64 * point.residual().product_flops();
    let refines = options.method == Method::Estimated || options.method.allows(0, each, 0.0);
    let mut split = split(point, &options, &mut |_, _| {})?;
    if refines {
        split.refine(point, &options)?;
    }
    Ok(split)
}

/// The operations that exact shares take.
pub(super) fn exact_flops(point: &Point) -> f64 {
    let problem = point.problem();
    let each = point.residual().dense_flops() + DENSE_ENTRY * (problem.dim() as f64).powi(2);
    (1 + problem.parts().len()) as f64 * each
}

/// The split, with no work on single estimated terms.
pub(super) fn split(
    point: &Point,
    options: &CompareOptions,
    observe: &mut Observer,
) -> Result<ResidualSplit> {
    let (residual, names, dim) = (point.residual(), point.problem().parts(), point.problem().dim());
    let probing = 3.0 * options.probes as f64 * residual.product_flops();
    if !options.method.allows(dim, exact_flops(point), probing) {
        let samples = Samples::new(point, &residual, (Rows::Probed, options.probes), options.seed, observe)?;
        let term = |part| Attribution {
            frobenius: Measurement::sampled(Mean::root_mean_square(&samples.across.column(part))),
            share: samples.share_of_parts(&[part]),
            least_eigenvalue: None,
            greatest_eigenvalue: None,
            products: 0,
        };
        let (frobenius, terms) =
            (Mean::root_mean_square(&samples.lengths), (0..names.len()).map(term).collect());
        let share = |parts: &[usize]| samples.share_of_parts(parts);
        return Ok(ResidualSplit::new(
            Measurement::sampled(frobenius),
            names,
            terms,
            share,
            samples.operations(),
        ));
    }

    let task = Task::start("parts", 1 + names.len());
    task.next(1)?;
    let reference = Reference::new(&residual, CompareOptions { method: Method::Exact, ..options.clone() })?;
    let measure =
        |name: &String| task.next(1).and_then(|()| reference.attribute(&point.residual_term(name)?));
    let terms: Vec<Attribution> = names.iter().map(measure).collect::<Result<_>>()?;
    let shares: Vec<f64> = terms.iter().map(|term| term.share.value).collect();
    let share = |parts: &[usize]| Measurement::exact(parts.iter().map(|&part| shares[part]).sum());

    // Where each part has one kind of operation, as a perceptron's have, the kinds are sums of parts.
    let generic = Probes::Gaussian.draw(2, dim, &mut seeded(options.seed))?;
    let cells = point.term_forms(&generic.row(0), &generic.row(1))?.mapv(|form| form != 0.0);
    let operations = if cells.rows().into_iter().all(|kinds| kinds.iter().filter(|&&has| has).count() <= 1) {
        let members =
            |kind: Operation| (0..names.len()).filter(|&part| cells[[part, kind as usize]]).collect();
        let kinds = Operation::ALL.map(|kind| -> (_, Vec<usize>) { (kind, members(kind)) });
        kinds
            .iter()
            .filter(|kind| !kind.1.is_empty())
            .map(|(kind, parts)| (kind.name().into(), share(parts)))
            .collect()
    } else {
        let is_exact = options.method.allows(dim, dim as f64 * residual.product_flops(), probing);
        let rows = if is_exact { (Rows::Dense, dim) } else { (Rows::Probed, options.probes) };
        let dense = reference.dense().map_or(&residual as &dyn LinearOperator, |dense| dense);
        Samples::new(point, dense, rows, options.seed, &mut |_, _| {})?.operations()
    };
    Ok(ResidualSplit::new(reference.frobenius()?, names, terms, share, operations))
}

impl ResidualSplit {
    fn new(
        frobenius: Measurement,
        names: &[String],
        terms: Vec<Attribution>,
        share: impl Fn(&[usize]) -> Measurement,
        operations: Vec<(String, Measurement)>,
    ) -> Self {
        let module = |Group { name, parent, parts }| Module { name, parent, share: share(&parts) };
        Self {
            frobenius,
            parts: names.iter().cloned().zip(terms).collect(),
            modules: tree(names).into_iter().map(module).collect(),
            operations,
            roles: roles(names).into_iter().map(|role| (role.name, share(&role.parts))).collect(),
        }
    }

    /// Measures the largest estimated terms by their own products.
    pub(super) fn refine(&mut self, point: &Point, options: &CompareOptions) -> Result<()> {
        let is_open = |term: &Attribution| term.least_eigenvalue.is_none() && term.frobenius.value > 0.0;
        let mut parts: Vec<_> = self.parts.iter_mut().filter(|part| is_open(&part.1)).collect();
        parts.sort_by(|a, b| b.1.frobenius.value.total_cmp(&a.1.frobenius.value));
        let task = Task::start("terms", LARGEST_TERMS);
        for (name, figures) in parts.into_iter().take(LARGEST_TERMS) {
            task.next(1)?;
            let term = point.residual_term(name)?;
            let size = frobenius_norm(&term, options.probes, &mut seeded(options.seed))?;
            let reference =
                Reference::new(&term, CompareOptions { method: Method::Estimated, ..options.clone() })?;
            let Extremes { least, greatest } = reference.extremes()?;
            *figures = Attribution {
                frobenius: Measurement::sampled(Mean { value: size.value, error: size.standard_error }),
                least_eigenvalue: least.if_converged(),
                greatest_eigenvalue: greatest.if_converged(),
                products: size.products + reference.products(),
                share: figures.share,
            };
        }
        Ok(())
    }
}
