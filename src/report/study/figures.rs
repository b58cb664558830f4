//! The figures of a study's report, each added to the page with its caption.

use ad_core::Result;
use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, ArrayRef, Dimension};
use curvature::compare::Measurement;
use curvature::study::{
    Approximation, Checkpoint, Diagonals, EigenvalueCounts, Matrices, Spectrum, StudyResults,
};

use super::marks::{along_training, bars, epochs, fitting, margins, measured_line, styled, values};
use super::tables::measured;
use crate::plot::{Color, Figure, HeatMap, Plot, Scale, Series};
use crate::report::page::{Page, counted};

const ERROR: &str = "‖H − approximation‖ / ‖H‖";

fn largest<D: Dimension>(array: &ArrayRef<f64, D>) -> f64 {
    array.fold(0.0, |largest, entry| entry.abs().max(largest))
}

pub(super) fn errors(page: &mut Page, results: &StudyResults, last: &Checkpoint) -> Result<()> {
    let caption = "Each approximation's distance from the exact Hessian H, in the Frobenius norm and relative to H's. \
        The zero matrix scores 1, and a random approximation gets its mean over the draws.";
    if results.checkpoints.len() == 1 {
        let errors = measured(results).filter_map(|kind| Some((kind.label().into(), last.error(kind)?)));
        let baseline =
            last.baseline.iter().map(|error| ("best multiple of I".into(), error.relative_frobenius));
        let bars = bars("Relative Frobenius error", ERROR, errors.chain(baseline));
        return page.figure("errors", "The error of each approximation", &Figure::new([bars]), caption);
    }
    let (losses, stops) = (&results.losses, results.checkpoints.iter());
    let all = losses.iter().copied().chain(stops.clone().map(|at| at.loss));
    let every_epoch = Series::line((0..losses.len()).map(|epoch| epoch as f64), losses).label("every epoch");
    let at_stops =
        Series::points(stops.clone().map(|at| at.epoch as f64), stops.map(|at| at.loss)).label("checkpoints");
    let series = (!losses.is_empty()).then_some(every_epoch).into_iter().chain([at_stops]);
    let loss = Plot::new("The loss", epochs(last), fitting("loss", all))
        .with_all(series.map(|series| series.color(Color::Black)));
    let mut figure = Figure::new([loss]);
    // Those that drop the coupling between layers lie close together, and need a scale of their own.
    let (coupled, layered): (Vec<_>, Vec<_>) = measured(results).partition(|kind| {
        use Approximation::*;
        matches!(kind, Ggn | MonteCarloFisher | EmpiricalFisher | GgnLowRank)
    });
    for (title, kinds) in
        [("Whole matrices and low rank", coupled), ("Blocks, Kronecker factors and diagonals", layered)]
    {
        let error = |at: &Checkpoint, kind: &Approximation| at.error(*kind);
        let all = results
            .checkpoints
            .iter()
            .flat_map(|at| kinds.iter().filter_map(move |kind| Some(error(at, kind)?.value)));
        let lines = styled(kinds.iter().map(|kind| (*kind, along_training(results, |at| error(at, kind)))));
        if !kinds.is_empty() {
            figure = figure.with(Plot::new(title, epochs(last), fitting(ERROR, all)).with_all(lines));
        }
    }
    page.figure("errors", "Errors along training", &figure, caption)
}

pub(super) fn matrices(page: &mut Page, results: &StudyResults, matrices: &Matrices) -> Result<()> {
    let (hessian, ggn) = (&matrices.hessian, &matrices.ggn);
    let layers = results.blocks.iter().map(|(name, _)| name).zip(matrices.blocks.iter().cloned());
    let map = |title, matrix| {
        HeatMap::new(title, matrix).blocks(layers.clone().filter(|layer| !layer.1.is_empty()))
    };
    let (limit, residual) = (largest(hessian).max(largest(ggn)), hessian - ggn);
    let maps = [
        map("Hessian H", hessian).limit(limit),
        map("GGN", ggn).limit(limit),
        map("H − GGN, on its own scale", &residual),
    ];
    let cells = match hessian.nrows() {
        shown if shown < results.parameters => format!(
            "Shown are the exact entries for {shown} evenly spaced parameters, a few from each layer."
        ),
        shown if shown > HeatMap::MAX_CELLS => {
            "A cell covers several entries, and shows the one of greatest magnitude.".into()
        }
        _ => "A cell is one entry.".into(),
    };
    let caption = format!(
        "At the last checkpoint, on a symmetric-log colour scale. Lines separate the layers. {cells}"
    );
    page.figure("matrices", "The matrices", &Figure::new(maps), &caption)
}

pub(super) fn spectra(page: &mut Page, [hessian, ggn]: &[Spectrum; 2]) -> Result<()> {
    let names = ["H, positive", "H, negative", "GGN"];
    let colors = [Color::Black, Color::Red, Color::Blue];
    let named = |tails: [Series; 3]| {
        let [positive, negative, ggn] = tails;
        [positive, negative, ggn.dashed()]
            .into_iter()
            .zip(names)
            .zip(colors)
            .map(|((tail, name), color)| tail.label(name).color(color))
    };
    let (panels, caption) = match (hessian, ggn) {
        (Spectrum::Exact(hessian), Spectrum::Exact(ggn)) => {
            let top = largest(hessian).max(largest(ggn)).max(1e-200);
            let line = |values: Vec<f64>| {
                let ranks = (1..=values.len()).map(|rank| rank as f64);
                if values.len() <= 20 {
                    Series::marked_line(ranks, values)
                } else {
                    Series::line(ranks, values)
                }
            };
            let descending = |values: &Array1<f64>| line(values.iter().rev().copied().collect());
            let all = Plot::new("Every eigenvalue", "rank", Scale::symlog("eigenvalue", 1e-6 * top))
                .with(Series::horizontal(0.0))
                .with(descending(hessian).label("H").color(Color::Black))
                .with(descending(ggn).label("GGN").color(Color::Blue).dashed());
            let tail = |values: &Array1<f64>, sign: f64| {
                let mut sizes: Vec<f64> =
                    values.iter().map(|value| sign * value).filter(|&size| size > 1e-8 * top).collect();
                sizes.sort_by(|a, b| b.total_cmp(a));
                line(sizes)
            };
            let ends =
                Plot::new("The two ends", Scale::log("rank from that end"), Scale::log("|eigenvalue|"))
                    .with_all(named([tail(hessian, 1.0), tail(hessian, -1.0), tail(ggn, 1.0)]));
            (
                vec![all, ends],
                "At the last checkpoint. The second panel goes down to 10⁻⁸ of the largest magnitude.",
            )
        }
        (hessian, ggn) => {
            let tail = |spectrum: &Spectrum, read: fn(&EigenvalueCounts) -> Measurement| {
                let counts = if let Spectrum::Estimated(counts) = spectrum { &counts[..] } else { &[] };
                measured_line(counts.iter().map(|at| (at.magnitude, read(at))))
            };
            let tails = [
                tail(hessian, |at| at.positive),
                tail(hessian, |at| at.negative),
                tail(ggn, |at| at.positive),
            ];
            let count = Scale::symlog("eigenvalues beyond it", 1.0);
            let plot = Plot::new("Estimated eigenvalue counts", Scale::log("magnitude"), count)
                .with_all(named(tails));
            let caption = "At the last checkpoint, by stochastic Lanczos quadrature, down to the least magnitude that it \
                resolves. An eigenvalue near the magnitude counts in part. The bars are two standard errors, plus \
                how far the count moved in the last Lanczos steps.";
            (vec![plot], caption)
        }
    };
    page.figure("spectra", "The spectra", &Figure::new(panels), caption)
}

pub(super) fn diagonals(
    page: &mut Page,
    Diagonals { hessian, ggn, hutchinson, .. }: &Diagonals,
) -> Result<()> {
    let Some(exact) = hessian.as_ref().or(ggn.as_ref()) else { return Ok(()) };
    let across = if hessian.is_some() { "exact diagonal of H" } else { "diagonal of the GGN" };
    let threshold = (1e-3 * largest(exact)).max(1e-200);
    let against = |title: &str, up: &str| {
        Plot::new(title, Scale::symlog(across, threshold), Scale::symlog(up, threshold))
            .with(Series::diagonal().color(Color::Black).label("equality"))
    };
    // Error bars on every entry would hide each other, so a few are taken evenly from the sorted diagonal.
    let mut order: Vec<usize> = (0..exact.len()).collect();
    order.sort_by(|&i, &j| exact[j].total_cmp(&exact[i]));
    let shown = order.iter().step_by(exact.len().div_ceil(20).max(1));
    let pick = |values: &Array1<f64>| shown.clone().map(|&index| values[index]).collect::<Vec<_>>();
    let (estimate, margin) = (&hutchinson.value, 2.0 * &hutchinson.standard_error);
    let some = Series::points(pick(exact), pick(estimate)).errors(pick(&margin));
    let mut panels = vec![
        against(
            &format!("Hutchinson's, from {}", counted(hutchinson.products, "probe")),
            "estimate of H's diagonal",
        )
        .with(Series::points(exact, estimate).color(Color::Grey).label("one parameter"))
        .with(some.color(Color::Red).label("some, with error bars")),
    ];
    let mut caption =
        "At the last checkpoint, on symmetric-log axes; points that would overlap are thinned. \
        The bars are two standard errors, found from the same probes."
            .to_string();
    if let (Some(_), Some(ggn)) = (hessian, ggn) {
        let points = Series::points(exact, ggn).label("one parameter");
        panels.insert(0, against("The GGN's diagonal", "diagonal of the GGN").with(points));
        let shortfall = (estimate - exact).abs() - &margin;
        let covered = shortfall.mapv(|short| f64::from(short <= 1e-9 * threshold)).sum() / exact.len() as f64;
        caption +=
            &format!(" Over all the parameters, {:.1}% of them reach the exact value.", 100.0 * covered);
    }
    page.figure("diagonals", "The diagonals", &Figure::new(panels), &caption)
}

pub(super) fn costs(page: &mut Page, results: &StudyResults, last: &Checkpoint) -> Result<()> {
    let points = last.numbers_stored.iter().filter_map(|(&kind, &stored)| {
        let error = [last.error(kind)?];
        Some((kind, Series::points([stored as f64], values(&error)).errors(margins(&error))))
    });
    let scale = fitting(ERROR, last.errors.keys().filter_map(|&kind| Some(last.error(kind)?.value)));
    let mut figure = Figure::new([
        Plot::new("Error against memory", Scale::log("numbers stored"), scale).with_all(styled(points))
    ]);

    let mut caption =
        "At the last checkpoint. Memory counts an approximation's factors or one triangle of it, \
        whichever is less. Markers may coincide; the table has each one's relative errors."
            .to_string();

    if let Some(Diagonals { hessian: Some(exact), ggn: Some(ggn), errors_by_probes, .. }) =
        &results.details.diagonals
        && largest(exact) > 0.0
    {
        let (probes, errors): (Vec<f64>, Vec<f64>) =
            errors_by_probes.iter().map(|&(count, error)| (count as f64, error)).unzip();
        let off_diagonal = ((last.hessian.frobenius.value / norm(exact)).powi(2) - 1.0).max(0.0);
        let theory = probes.iter().map(|count| (off_diagonal / count).sqrt());
        let ggn_error = norm(&(ggn - exact)) / norm(exact);
        let scale = fitting("‖d − estimate‖ / ‖d‖", errors.iter().copied().chain([ggn_error]));
        let plot = Plot::new(
            "The diagonal d of H: error against probes",
            Scale::log("Hessian-vector products"),
            scale,
        )
        .with(Series::line(&probes, theory).color(Color::Red).label("Hutchinson, in theory"))
        .with(Series::points(&probes, &errors).color(Color::Red).label("Hutchinson, one draw"))
        .with(Series::horizontal(ggn_error).color(Color::Blue).label("the GGN's diagonal"));
        figure = figure.with(plot);
        caption += " In theory, m probes leave a squared error of (‖H‖² − ‖d‖²) / m in the diagonal.";
    }
    page.figure("costs", "Error against cost", &figure, &caption)
}
