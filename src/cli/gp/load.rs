//! From a saved model and a table to the model that predicts it.

use std::path::Path;

use gp::AnyModel;

use super::rows::Rows;
use super::{Arguments, Run};
use crate::cli::Result;
use crate::cli::columns::locate;
use crate::io::{self, Encoding, Targets};

pub(super) fn load(arguments: &Arguments, saved: &Path) -> Result<Run> {
    let damaged = |reason: String| io::Error::file(saved, reason);
    let text = encoding_rs::UTF_8.decode(&io::read_file(saved)?).0.into_owned();
    let mut model = AnyModel::from_json(&text).map_err(|error| damaged(error.to_string()))?;
    let stored = model.metadata().get(Encoding::METADATA_KEY).map(|text| Encoding::from_json(text));
    let (stored, columns) = (stored.transpose().map_err(damaged)?, &arguments.columns);
    let read = |split, path: &Path| -> Result<(Rows, Encoding)> {
        let table = columns.read_new(path)?;
        let encoding = match &stored {
            Some(stored) => columns.adopt(&table, stored)?,
            // A model that a script saved has no column names, and takes the columns in order.
            None => columns.learn(&table, Targets::Numbers)?,
        };
        check(&model, &encoding).map_err(damaged)?;
        Ok((Rows::new(split, table, &encoding)?, encoding))
    };
    let more = arguments.condition.as_deref().map(|path| read("training", path)).transpose()?;
    let new = arguments.predict.as_deref().map(|path| read("test", path)).transpose()?;
    if let Some((Rows { table, x, .. }, encoding)) = &more {
        let (AnyModel::One(one), [_]) = (&mut model, &encoding.target_names()[..]) else {
            return Err(
                "--condition needs a model of one target or of two classes, and that target's column".into(),
            );
        };
        **one = one.condition(x, &encoding.targets(table)?.column(0)).map_err(locate(table))?;
    }
    match (new, more) {
        (Some((predicted, encoding)), more) => {
            Ok(Run { model, encoding, predicted, training: more.map(|more| more.0) })
        }
        (None, Some((predicted, encoding))) => Ok(Run { model, encoding, predicted, training: None }),
        (None, None) => Err("give --predict or --condition with --load".into()),
    }
}

fn check(model: &AnyModel, encoding: &Encoding) -> Result<(), String> {
    let (inputs, targets) = (encoding.input_names(), encoding.target_names());
    let (takes, predicts) = (model.input_dim(), model.target_dim());
    if !targets.is_empty() && targets.len() != predicts {
        return Err(format!("predicts {predicts} column(s), but --target gives {}", io::listed(targets)));
    }
    if inputs.len() != takes {
        return Err(format!(
            "takes {takes} inputs, but the table gives {}: {}",
            inputs.len(),
            io::listed(inputs)
        ));
    }
    match (model, encoding.classes()) {
        (AnyModel::Classes(model), Some(names)) if model.classes().len() != names.len() => {
            Err(format!("has {} classes, but names {}", model.classes().len(), names.len()))
        }
        _ => Ok(()),
    }
}
