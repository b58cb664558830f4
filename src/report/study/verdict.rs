//! Which cheap approximation is best for which use. None is named unless the figures tell it from the rest.

use curvature::compare::{Comparison, Measurement};
use curvature::study::{Approximation, Checkpoint, InverseError, Inverses};

use super::marks::margin;
use crate::plot::significant;

/// Exact figures closer than this fraction are level.
const LEVEL: f64 = 0.01;

#[derive(Clone, Debug, PartialEq)]
enum Verdict {
    Best(Approximation),
    /// The best beats the baseline, but this many are level with it, itself included.
    Level(usize),
    NoneBeatsTheBaseline,
    NotConverged,
}

impl Verdict {
    /// The verdict on errors of which the least is best, or `None` if no cheap approximation has one.
    fn of(errors: impl Iterator<Item = (Approximation, Measurement)>, baseline: Measurement) -> Option<Self> {
        let errors: Vec<_> = errors.filter(|(kind, _)| kind.is_cheap()).collect();
        let best = errors.iter().min_by(|a, b| a.1.value.total_cmp(&b.1.value))?.1;
        if !(baseline.converged && errors.iter().all(|(_, error)| error.converged)) {
            return Some(Self::NotConverged);
        }
        let beats = |a: Measurement, b: Measurement| {
            a.value + margin(&a) + 1e-9 < (1.0 - LEVEL) * b.value - margin(&b)
        };
        let level: Vec<_> =
            errors.iter().filter(|other| !beats(best, other.1)).map(|other| other.0).collect();
        Some(match level[..] {
            _ if !beats(best, baseline) => Self::NoneBeatsTheBaseline,
            [only] => Self::Best(only),
            _ => Self::Level(level.len()),
        })
    }

    fn words(&self) -> String {
        match self {
            Self::Best(kind) => format!("{} is best", kind.label()),
            Self::Level(count) => format!("the best {count} cannot be told apart"),
            Self::NoneBeatsTheBaseline => "none clearly beats a multiple of the identity".into(),
            Self::NotConverged => "the estimates did not converge".into(),
        }
    }
}

/// One sentence for each use that was measured.
pub(super) fn verdicts(last: &Checkpoint) -> Vec<String> {
    let against_hessian =
        |purpose: &str, read: &dyn Fn(Option<Approximation>, &Comparison) -> Option<Measurement>| {
            let errors =
                last.errors.iter().filter_map(|(&kind, error)| Some((kind, read(Some(kind), error)?)));
            let verdict = Verdict::of(errors, read(None, last.baseline.as_ref()?)?)?;
            Some(format!("For {purpose}: {}.", verdict.words()))
        };
    let inverted = |purpose: &str, read| {
        Some(format!("For {purpose}: {}.", over_dampings(last.inverses.as_ref()?, read)?))
    };
    let sentences = [
        against_hessian("the Hessian's entries", &|kind, error| {
            kind.map_or(Some(error.relative_frobenius), |kind| last.error(kind))
        }),
        against_hessian("the direction of a damped Newton step", &|_, error| {
            Some(error.newton_step?.angle_degrees)
        }),
        inverted("the GGN's damped inverse, as in influence scores", |error| error.relative_frobenius),
        inverted("a Laplace posterior with prior precision λ", |error| error.kl),
    ];
    let mut sentences: Vec<String> = sentences.into_iter().flatten().collect();
    if let Some(first) = sentences.first_mut() {
        first.insert_str(0, "The cheap approximations are Kronecker factors, a low rank and diagonals. ");
    }
    sentences
}

fn over_dampings(inverses: &Inverses, read: fn(&InverseError) -> Measurement) -> Option<String> {
    let at = |(index, &damping): (usize, &f64)| {
        let errors = inverses.errors.iter().map(|(&kind, errors)| (kind, read(&errors[index])));
        Some((significant(damping, 2), Verdict::of(errors, read(&inverses.baseline[index]))?.words()))
    };
    let verdicts: Vec<_> = inverses.dampings.iter().enumerate().map(at).collect::<Option<_>>()?;
    let phrase = |run: &[(String, String)]| match run {
        [(low, words), .., (high, _)] => format!("from λ = {low} to {high}, {words}"),
        _ => format!("at λ = {}, {}", run[0].0, run[0].1),
    };
    Some(verdicts.chunk_by(|a, b| a.1 == b.1).map(phrase).collect::<Vec<_>>().join("; "))
}

#[cfg(test)]
mod tests {
    use Approximation::{Ekfac, Ggn, Kfac};

    use super::*;

    #[test]
    fn a_winner_must_clear_every_error_bar_and_the_baseline() {
        let figure = |value| Measurement { standard_error: Some(0.01), ..Measurement::exact(value) };
        let verdict = |ekfac, kfac| {
            Verdict::of([(Ggn, figure(0.0)), (Ekfac, ekfac), (Kfac, figure(kfac))].into_iter(), figure(0.9))
                .unwrap()
        };
        assert_eq!(verdict(figure(0.5), 0.6), Verdict::Best(Ekfac));
        assert_eq!(verdict(figure(0.5), 0.53), Verdict::Level(2));
        assert_eq!(verdict(figure(0.88), 1.5), Verdict::NoneBeatsTheBaseline);
        assert_eq!(verdict(Measurement { converged: false, ..figure(0.8) }, 0.1), Verdict::NotConverged);
    }
}
