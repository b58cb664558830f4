//! The section on where H − GGN comes from. It shows a few modules however many there are; `report.json` has them all.

use ad_core::Result;
use curvature::compare::{Attribution, Measurement};
use curvature::study::{Checkpoint, Module, ResidualSplit, StudyResults};

use super::marks::{along_training, bars, epochs, fitting};
use super::tables::{measurement, optional};
use crate::plot::{Color, Figure, Plot, Series, Table};
use crate::report::page::{Page, counted};

/// The most bars in a panel, rows in the table, and lines along training.
const MAX_BARS: usize = 16;
const MAX_ROWS: usize = 24;
const MAX_LINES: usize = 6;
const SHARE: &str = "⟨T, R⟩ / ‖R‖²";

/// Up to `count` of the largest items, in their own order.
pub(super) fn leading<T>(
    items: impl IntoIterator<Item = T>,
    count: usize,
    size: impl Fn(&T) -> f64,
) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().enumerate().collect();
    items.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)));
    items.truncate(count);
    items.sort_by_key(|item| item.0);
    items.into_iter().map(|item| item.1).collect()
}

/// Disjoint modules that cover the model: the largest are opened up, for as long as their children fit in a panel.
fn cut(split: &ResidualSplit) -> Vec<&Module> {
    let modules = &split.modules;
    let mut children = vec![Vec::new(); modules.len() + 1];
    for (index, module) in modules.iter().enumerate() {
        children[module.parent.unwrap_or(modules.len())].push(index);
    }
    let mut shown = children.pop().unwrap_or_default();
    // A module with no share, such as an embedding, would only take up a bar.
    children.iter_mut().for_each(|inner| inner.retain(|&index| modules[index].share.value != 0.0));
    loop {
        let fits =
            |index: &usize| (1..=1 + MAX_BARS.saturating_sub(shown.len())).contains(&children[*index].len());
        let size = |index: usize| modules[index].share.value.abs();
        let open = shown.iter().copied().enumerate().filter(|(_, index)| fits(index));
        let Some((position, index)) = open.max_by(|a, b| size(a.1).total_cmp(&size(b.1))) else {
            return shown.into_iter().map(|index| &modules[index]).collect();
        };
        shown.splice(position..=position, children[index].iter().copied());
    }
}

/// The shares of that cut, with their names.
pub(super) fn by_module(split: &ResidualSplit) -> Vec<(String, Measurement)> {
    cut(split).into_iter().map(|module| (module.name.clone(), module.share)).collect()
}

pub(super) fn section(page: &mut Page, results: &StudyResults, last: &Checkpoint) -> Result<()> {
    let (split, modules) = (&last.residual, by_module(&last.residual));
    let size = |item: &&(String, Measurement)| item.1.value.abs();
    let panel = |title: &str, shares: &[(String, Measurement)]| {
        let shown = leading(shares, MAX_BARS, size);
        let title = match shown.len() < shares.len() {
            true => format!("{title}: the largest {MAX_BARS} of {}", shares.len()),
            false => title.into(),
        };
        bars(title, SHARE, shown.into_iter().cloned())
    };
    let mut figure = Figure::new([panel("By module", &modules)]);
    for (title, shares) in
        [("Summed over repeated blocks", &split.roles), ("By kind of operation", &split.operations)]
    {
        if shares.len() > 1 {
            figure = figure.with(panel(title, shares));
        }
    }

    // The first layer's term, for one, is zero at every point.
    let followed = leading(modules.iter().filter(|module| module.1.value != 0.0), MAX_LINES, size);
    if results.checkpoints.len() > 1 && !followed.is_empty() {
        let shares = followed
            .iter()
            .map(|(name, _)| along_training(results, |at| at.residual.share(name)).label(name));
        let norms = results
            .checkpoints
            .iter()
            .flat_map(|at| [at.residual.frobenius.value, at.hessian.frobenius.value]);
        figure = figure
            .with(
                Plot::new("Shares along training", epochs(last), SHARE)
                    .with(Series::horizontal(0.0))
                    .with_all(shares),
            )
            .with(
                Plot::new("Sizes along training", epochs(last), fitting("Frobenius norm", norms))
                    .with(
                        along_training(results, |at| Some(at.hessian.frobenius))
                            .label("H")
                            .color(Color::Black),
                    )
                    .with(
                        along_training(results, |at| Some(at.residual.frobenius))
                            .label("R")
                            .color(Color::Red),
                    ),
            );
    }
    let mut caption = "The residual R = H − GGN is exactly the sum of one term T for each part of the model. The shares \
        sum to 1; a negative one means that the term cancels others. The bars and the table are at the last checkpoint."
        .to_string();
    if split.parts.len() > MAX_ROWS {
        caption +=
            &format!(" The table has the largest {MAX_ROWS} of {}.", counted(split.parts.len(), "part"));
    }
    page.figure("attribution", "Where the gap comes from", &figure, &caption)?;
    page.table(&table(&leading(&split.parts, MAX_ROWS, |part| part.1.frobenius.value)));
    Ok(())
}

fn table(parts: &[&(String, Attribution)]) -> Table {
    let ends = |term: &Attribution| [term.least_eigenvalue, term.greatest_eigenvalue];
    let columns = if parts.iter().any(|part| ends(&part.1) != [None; 2]) { 2 } else { 0 };
    let header = ["part", "share", "Frobenius norm", "least eigenvalue", "greatest eigenvalue"];
    let mut table = Table::new(header.into_iter().take(3 + columns));
    for (name, term) in parts {
        let row = table.row(name).cells([term.share, term.frobenius].map(measurement));
        row.cells(ends(term).map(optional).into_iter().take(columns));
    }
    table
}
