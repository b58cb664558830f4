//! From the options and a table to a fitted model.

use std::ops::ControlFlow;
use std::path::Path;

use gp::{AnyModel, Progress};

use super::rows::Rows;
use super::{Arguments, Run};
use crate::cli::columns::locate;
use crate::cli::{Result, terminal};
use crate::io::{Encoding, Targets};
use crate::plot::significant;

pub(super) fn fit(arguments: &Arguments, data: &Path) -> Result<Run> {
    let Arguments { columns, options, .. } = arguments;
    let table = columns.read(data)?;
    let likelihood = options.likelihood(&columns.targets(&table)?)?;
    let mut encoding =
        columns.learn(&table, if likelihood.is_binary() { Targets::Classes } else { Targets::Numbers })?;
    options.arrange(&mut encoding, &table)?;
    let gp = options.gp(likelihood.clone(), &encoding, &table)?;
    let y = Rows::targets(&table, &encoding)?;
    let training = Rows::new("training", table, &encoding)?;
    // A fault in the new rows should not wait for the fit.
    let test = arguments.predict.as_ref().map(|path| Rows::new("test", columns.read_new(path)?, &encoding));
    let test = test.transpose()?;
    if let (Some(Rows { table, y: Some(y), .. }), None) = (&test, encoding.classes()) {
        let known = y.mapv(|y| if y.is_nan() { 0.0 } else { y });
        known.columns().into_iter().try_for_each(|y| likelihood.check_support(&y)).map_err(locate(table))?;
    }

    let bar = terminal::progress_bar();
    let show = |progress: Progress| {
        bar.set_length(progress.max_iterations as u64);
        bar.set_position(progress.iteration as u64);
        bar.set_message(format!("fitting, objective {}", significant(progress.objective, 6)));
        ControlFlow::Continue(())
    };
    let fitted = match (y.ncols(), encoding.classes().map(<[_]>::len)) {
        (1, None | Some(2)) => {
            gp.fit_with(&training.x, &y.column(0), show).map(|model| AnyModel::One(model.into()))
        }
        (1, Some(_)) => gp.fit_classes_with(&training.x, &y.column(0), show).map(AnyModel::Classes),
        _ => gp.fit_outputs_with(&training.x, &y, options.outputs, show).map(AnyModel::Outputs),
    };
    let mut model = fitted.map_err(locate(&training.table))?;
    model.metadata().insert(Encoding::METADATA_KEY.into(), encoding.to_json());
    Ok(match test {
        Some(predicted) => Run { model, encoding, predicted, training: Some(training) },
        None => Run { model, encoding, predicted: training, training: None },
    })
}
