//! From the options and a table to a fitted model.

use std::ops::ControlFlow;
use std::path::Path;

use ad_core::ndarray::Array1;
use gp::{Gp, Likelihood, Method};

use super::{Arguments, ONE_TARGET, Rows, Run};
use crate::cli::columns::locate;
use crate::cli::{Result, terminal};
use crate::io::{Column, Encoding, Targets, listed, quoted};
use crate::plot::significant;

pub(super) fn fit(arguments: &Arguments, data: &Path) -> Result<Run> {
    let table = arguments.columns.read(data)?;
    let [target] = arguments.columns.targets(&table)?[..] else {
        return Err(ONE_TARGET.into());
    };
    let likelihood =
        arguments.likelihood.clone().unwrap_or_else(|| default_likelihood(target, arguments.model));
    let kind = if likelihood.is_binary() { Targets::Classes } else { Targets::Numbers };
    let encoding = arguments.columns.learn(&table, kind)?;
    if let Some(classes) = encoding.classes().filter(|classes| classes.len() != 2) {
        let (name, count, classes) = (quoted(target.name()), classes.len(), listed(classes));
        return Err(
            format!("a Gaussian process tells two classes apart, but {name} has {count}: {classes}").into()
        );
    }
    let y = encoding.targets(&table)?.column(0).to_owned();
    let training = Rows::new("training", table, &encoding)?;
    // A fault in the new rows should not wait for the fit.
    let test = arguments
        .predict
        .as_ref()
        .map(|path| Rows::new("test", arguments.columns.read_new(path)?, &encoding))
        .transpose()?;
    if let Some(Rows { table, y: Some(y), .. }) = &test {
        likelihood.check_support(y).map_err(locate(table))?;
    }

    if arguments.inducing.is_some() && arguments.model == Some(Method::Exact) {
        terminal::note("an exact model has no inducing points, so --inducing has no effect");
    }
    let bar = terminal::progress_bar();
    let fitted = options(arguments, likelihood).fit_with(&training.x, &y, |progress| {
        bar.set_length(progress.max_iterations as u64);
        bar.set_position(progress.iteration as u64);
        bar.set_message(format!("fitting, objective {}", significant(progress.objective, 6)));
        ControlFlow::Continue(())
    });
    let mut model = fitted.map_err(locate(&training.table))?;
    let hyperparameters: usize = model.hyperparameters().iter().map(|(_, values)| values.len()).sum();
    if y.len() < 5 * hyperparameters {
        drop(bar);
        terminal::note(format_args!(
            "the rows are few for {hyperparameters} hyperparameters, so the intervals are likely too narrow"
        ));
    }
    model.metadata.insert(Encoding::METADATA_KEY.into(), encoding.to_json());
    Ok(match test {
        Some(predicted) => Run { model, encoding, predicted, training: Some(training) },
        None => Run { model, encoding, predicted: training, training: None },
    })
}

/// Words are labels. So are 0 and 1, unless the model can only do regression.
fn default_likelihood(target: Column, model: Option<Method>) -> Likelihood {
    let classifies = model.is_none_or(|model| model.to_string().starts_with("svgp"));
    let is_binary = |y: Array1<f64>| y.iter().all(|&y| y == 0.0 || y == 1.0) && y.std(0.0) > 0.0;
    if !target.has_numbers() || (classifies && target.numbers().is_ok_and(is_binary)) {
        Likelihood::bernoulli()
    } else {
        Likelihood::gaussian()
    }
}

fn options(arguments: &Arguments, likelihood: Likelihood) -> Gp {
    let mut gp = Gp::default().likelihood(likelihood).seed(arguments.seed);
    if let Some(method) = arguments.model {
        gp = gp.method(method);
    }
    if let Some(kernel) = &arguments.kernel {
        gp = gp.kernel(kernel.clone());
    }
    if let Some(count) = arguments.inducing {
        gp = gp.inducing(count);
    }
    if let Some(iterations) = arguments.iterations {
        gp = gp.max_iterations(iterations);
    }
    gp
}
