//! Chooses what a checkpoint measures, and how, from counted operations. No clock is read, so a seed fixes the results.

use super::attribution::{LARGEST_TERMS, exact_flops};
use super::details::{QUADRATURE, SAMPLED_ROWS};
use super::prices::{METRICS, Prices, VECTOR_ENTRY, VECTORS};
use super::work::{Cost, LeftOut, Work};
use super::{Approximation, Study, inverse};
use crate::Point;
use crate::compare::Rows;
use crate::estimate::recurrence::MOST_ROWS_FOR_A_BASIS;

/// The default budget is this many products, within these limits.
const BUDGET_PRODUCTS: f64 = 128.0;
const BUDGET_LIMITS: [f64; 2] = [1.5e12, 3e13];
/// The most Lanczos steps for the ends of H's spectrum, and the fewest that a tight budget leaves.
const STEPS: [f64; 2] = [16.0, 120.0];
/// The steps that a search for a spectrum's ends is expected to take, and is given for a term or a layer.
pub(super) const USUAL_STEPS: usize = 40;
pub(super) const TOP_EIGENVALUES: usize = 5;

/// What each checkpoint of a study does.
pub(super) struct Agenda {
    /// Whether H and the approximations are dense.
    pub rows: Rows,
    /// The same for the residual's terms, and for the damped inverses.
    pub terms: Rows,
    pub inverses: Rows,
    /// The most Lanczos steps for the ends of H's spectrum.
    pub steps: usize,
    pub chosen: Vec<(Work, f64)>,
    pub cost: Cost,
    memory: f64,
    dim: f64,
}

/// Operations, and vectors of the parameters' length that are held at once.
type Needs = (f64, f64);

impl Agenda {
    pub fn new(study: &Study, point: &Point) -> Self {
        let prices = Prices::new(study, point);
        let Prices { dim, product, .. } = prices;
        let budget =
            study.budget.unwrap_or((BUDGET_PRODUCTS * product).clamp(BUDGET_LIMITS[0], BUDGET_LIMITS[1]));
        let (wanted, default) = (study.wanted(), Study::default());
        let dense = prices.dense_hessian() + wanted.iter().map(|&kind| prices.dense_error(kind)).sum::<f64>();
        let is_dense =
            dim <= study.dense_limit as f64 && (dense <= budget || study.dense_limit > default.dense_limit);
        // The figures that every study has take four products a probe, and may have about a third of the budget.
        let affordable = budget / product;
        let probes = match is_dense || study.probes > default.probes {
            true => study.probes,
            false => study.probes.min((affordable / 12.0) as usize).max(4),
        };
        let rows = |is_dense| if is_dense { Rows::Dense } else { Rows::Probed };
        let exact_terms = exact_flops(point);
        let mut agenda = Self {
            rows: rows(is_dense),
            terms: rows(is_dense && dense + exact_terms <= budget.max(2.0 * dense)),
            inverses: Rows::Probed,
            steps: (affordable / 4.0).clamp(STEPS[0], STEPS[1]) as usize,
            chosen: Vec::new(),
            cost: Cost { budget, planned: 0.0, probes, left_out: Vec::new() },
            memory: study.memory as f64,
            dim,
        };
        let exact = matches!(agenda.terms, Rows::Dense);
        agenda.require(Work::Attribution, if exact { exact_terms } else { 3.0 * probes as f64 * product });
        if is_dense {
            agenda.fill_dense(&prices)
        } else {
            agenda.fill_matrix_free(&prices)
        }
        agenda
    }

    fn fill_dense(&mut self, prices: &Prices) {
        let (study, dim) = (prices.study, self.dim);
        self.require(Work::Hessian, prices.dense_hessian());
        for kind in study.wanted() {
            self.require(Work::Error(kind), prices.dense_error(kind));
        }
        for work in [Work::Ends, Work::TopEigenvalues, Work::Spectra, Work::Entries, Work::Diagonals] {
            self.require(work, 0.0);
        }
        if study.wanted().iter().any(|kind| kind.is_cheap()) {
            self.require(Work::Baseline, prices.dense_error(Approximation::GgnDiagonal));
        }
        self.offer_draws(prices, &Approximation::ALL, |kind| {
            (prices.dense_error(kind) - METRICS * dim.powi(3), 0.0)
        });
        let exact = VECTORS * dim.powi(3);
        if self.cost.planned + exact * (1 + self.inverted().len()) as f64 <= self.cost.budget {
            self.inverses = Rows::Dense;
        }
        let iterated = prices.lanczos(inverse::PROBES, inverse::STEPS, 20.0 * dim * dim);
        let each = if matches!(self.inverses, Rows::Dense) { exact } else { iterated };
        self.offer_inverses(study, |_| (each, 0.0));
        self.offer_terms(prices);
        self.offer_last(study, |_| (each, 0.0), (METRICS * dim.powi(3), 0.0));
    }

    fn fill_matrix_free(&mut self, prices: &Prices) {
        use Approximation::*;
        let (&Prices { study, dim, product, .. }, probes) = (prices, self.cost.probes as f64);
        self.require(Work::Hessian, probes * product);
        let (steps, has_basis) = (self.steps.min(USUAL_STEPS), dim <= MOST_ROWS_FOR_A_BASIS as f64);
        let ends = if has_basis { 1.4 * prices.lanczos(1, steps, product) } else { steps as f64 * product };
        self.require(Work::Ends, ends);

        let error = |kind| {
            let (build, each, held) = prices.approximation(kind);
            (build + probes * each, 5.0 * probes + held)
        };
        let wanted = study.wanted();
        let offer_errors = |agenda: &mut Self, kinds: &[Approximation]| {
            for &kind in kinds.iter().filter(|kind| wanted.contains(kind)) {
                match kind {
                    // Its Frobenius error comes with the attribution, and a comparison only adds to that.
                    Ggn if study.metrics.is_none() && (wanted.len() == 1 || !agenda.fits(error(kind))) => {}
                    _ if study.approximations.is_some() => agenda.require(Work::Error(kind), error(kind).0),
                    _ => agenda.offer(Work::Error(kind), error(kind)),
                }
            }
            if agenda.errors().any(Approximation::is_cheap) && !agenda.has(Work::Baseline) {
                agenda.require(Work::Baseline, probes * VECTOR_ENTRY * dim);
            }
            agenda.offer_draws(prices, kinds, error);
        };
        let basis = (2 * inverse::PROBES * inverse::STEPS) as f64;
        let inverted =
            |kind| (prices.lanczos(inverse::PROBES, inverse::STEPS, prices.approximation(kind).1), basis);
        offer_errors(self, &[Ggn, Kfac, Ekfac, GgnDiagonal, EmpiricalFisher, MonteCarloFisher, GgnLowRank]);
        self.offer(Work::TopEigenvalues, (prices.lanczos(1, 8 * TOP_EIGENVALUES, product), 30.0));
        self.offer_inverses(study, inverted);
        self.offer_terms(prices);
        // Blocks take a product for each layer, and H's diagonal one for each unit, so they would crowd those out.
        offer_errors(self, &[GgnBlocks]);
        let spectra = 2.0 * prices.lanczos(QUADRATURE.probes, QUADRATURE.steps, product);
        self.offer(Work::Spectra, (spectra, QUADRATURE.steps as f64));
        self.offer(Work::Entries, (2.0 * SAMPLED_ROWS as f64 * product, 2.0 * SAMPLED_ROWS as f64));
        offer_errors(self, &[HutchinsonDiagonal, HessianBlocks, HessianDiagonal]);
        if self.has(Work::Error(GgnDiagonal)) || self.has(Work::Error(HessianDiagonal)) {
            self.offer(Work::Diagonals, ((probes + 31.0) * product, 8.0));
        }
        let layers = prices.point.problem().blocks().len();
        self.offer_last(study, inverted, ((layers * USUAL_STEPS) as f64 * product, 30.0));
    }

    fn offer_draws(
        &mut self,
        prices: &Prices,
        kinds: &[Approximation],
        each: impl Fn(Approximation) -> Needs,
    ) {
        let (study, problem) = (prices.study, prices.point.problem());
        for kind in self
            .errors()
            .filter(|kind| kinds.contains(kind) && kind.is_random(problem) && study.draws > 1)
            .collect::<Vec<_>>()
        {
            self.offer(Work::Draws(kind), ((study.draws - 1) as f64 * each(kind).0, each(kind).1));
        }
    }

    fn offer_terms(&mut self, prices: &Prices) {
        if matches!(self.terms, Rows::Probed) {
            let each =
                self.cost.probes as f64 * prices.product + prices.lanczos(1, USUAL_STEPS, prices.product);
            self.offer(Work::Terms, (LARGEST_TERMS as f64 * each, 8.0));
        }
    }

    /// The damped inverses of the GGN and of the cheap approximations, unless the metrics were chosen by name.
    fn offer_inverses(&mut self, study: &Study, inverse: impl Fn(Approximation) -> Needs) {
        if study.metrics.is_none() && !self.inverted().is_empty() {
            let (own, held) = inverse(Approximation::Ggn);
            let cheap = self.inverted().into_iter().filter(|kind| kind.is_cheap());
            self.offer(Work::Inverses, (own + cheap.map(|kind| inverse(kind).0).sum::<f64>(), held));
        }
    }

    /// Likewise the layers' spectra, and the other inverses.
    fn offer_last(&mut self, study: &Study, inverse: impl Fn(Approximation) -> Needs, layers: Needs) {
        if study.metrics.is_none() {
            self.offer(Work::LayerSpectra, layers);
        }
        if self.has(Work::Inverses) {
            let others = self.inverted().into_iter().filter(|kind| !kind.is_cheap());
            others.for_each(|kind| self.offer(Work::Inverse(kind), inverse(kind)));
        }
    }

    fn require(&mut self, work: Work, operations: f64) {
        self.cost.planned += operations;
        self.chosen.push((work, operations));
    }

    fn fits(&self, (operations, vectors): Needs) -> bool {
        self.cost.planned + operations <= self.cost.budget && 8.0 * self.dim * vectors <= self.memory
    }

    fn offer(&mut self, work: Work, (operations, vectors): Needs) {
        if self.fits((operations, vectors)) {
            return self.require(work, operations);
        }
        self.cost.left_out.push(LeftOut { what: work.label(), operations, bytes: 8.0 * self.dim * vectors });
    }

    pub fn has(&self, work: Work) -> bool {
        self.chosen.iter().any(|chosen| chosen.0 == work)
    }

    /// The approximations that are compared with H, in the order of [`Approximation::ALL`].
    pub fn errors(&self) -> impl Iterator<Item = Approximation> {
        Approximation::ALL.into_iter().filter(|&kind| self.has(Work::Error(kind)))
    }

    fn inverted(&self) -> Vec<Approximation> {
        self.errors().filter(|kind| kind.stands_for_the_ggn()).collect()
    }
}
