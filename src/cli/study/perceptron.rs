//! A perceptron, new or from a state dict, joined with its table.

use std::path::Path;
use std::str::FromStr;

use ad_core::ndarray::{Array1, Array2};
use ad_core::random::seeded;
use curvature::{Activation, Loss, Mlp, Problem};
use serde_json::json;

use super::Arguments;
use super::data::{self, Data, LossName};
use super::subject::{Subject, check_size};
use crate::cli::columns::locate;
use crate::cli::{Result, terminal};
use crate::io::{Error, Standardizer, Weights, quoted};

/// About how many vectors of parameters are held in training and in measuring every approximation.
const VECTORS_HELD: usize = 256;

/// The widths of the hidden layers.
#[derive(Clone)]
pub(super) struct Hidden(Vec<usize>);

impl FromStr for Hidden {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let width = |word: &str| word.trim().parse().ok().filter(|&width| width > 0);
        let widths = if text == "none" { Some(Vec::new()) } else { text.split(',').map(width).collect() };
        widths.map(Self).ok_or("expected widths above zero, such as 16,16, or `none`")
    }
}

/// How the inputs and the targets are standardised, where they are.
type Units<'a> = [Option<&'a Standardizer>; 2];

/// A network with random weights, on standardised inputs and, for a regression, standardised targets.
pub(super) fn untrained(arguments: &Arguments) -> Result<Subject> {
    let (table, columns) = data::table(arguments)?;
    let data = Data::encode(table, &columns, arguments.loss, None, None)?;
    let hidden = arguments.hidden.as_ref().map_or(&[16, 16][..], |hidden| &hidden.0);
    let widths = [&[data.inputs.ncols()], hidden, &[data.outputs()]].concat();
    let activation = arguments.activation.unwrap_or(Activation::Tanh);
    let fit =
        |array| Standardizer::fit(array).map_err(|error| Error::file(data.table.path(), error.to_string()));
    let inputs = fit(&data.inputs)?;
    let targets = (data.loss == LossName::Mse).then(|| fit(&data.targets)).transpose()?;

    let (mlp, mut subject) = build(arguments, &data, &widths, activation, [Some(&inputs), targets.as_ref()])?;
    subject.params = mlp.init(&mut seeded(arguments.seed));
    let encoding = data.encoding;
    subject.save = Some(Box::new(move |params| {
        let mut weights = Weights::new(&widths, params)?.fold(&inputs)?;
        if let Some(targets) = &targets {
            weights = weights.fold_targets(targets)?;
        }
        (weights.encoding, weights.activation) = (Some(encoding), Some(activation.to_string()));
        Ok(weights)
    }));
    Ok(subject)
}

/// A network as it was saved, on the data as they are.
pub(super) fn saved(arguments: &Arguments, path: &Path) -> Result<Subject> {
    let (Some(activation), Some(_)) = (arguments.activation, arguments.loss) else {
        return Err("--weights needs --activation and --loss, which a state dict does not record".into());
    };
    let weights = Weights::read(path)?;
    let widths = weights.widths();
    let (inputs, hidden, outputs) = (widths[0], &widths[1..widths.len() - 1], widths[widths.len() - 1]);
    let (table, columns) = data::table(arguments)?;
    let data = Data::encode(table, &columns, arguments.loss, weights.encoding.as_ref(), Some(outputs))?;
    data::check_inputs(&data.table, &data.encoding, inputs)?;
    data.check_outputs(outputs)?;
    if arguments.hidden.as_ref().is_some_and(|given| given.0 != hidden) {
        return Err(format!("the network's hidden layers are {hidden:?}; leave out --hidden").into());
    }
    if let Some(own) = weights.activation.as_ref().filter(|own| **own != activation.to_string()) {
        return Err(format!(
            "the network was trained with {}, but --activation is {activation}",
            quoted(own)
        )
        .into());
    }

    let (mlp, mut subject) = build(arguments, &data, &widths, activation, [None, None])?;
    let notes = weights.assumptions(&activation.to_string());
    notes.iter().for_each(terminal::note);
    subject.network.1["notes"] = json!(notes);
    subject.params = weights.params();
    // A bias that the file lacks is zero, and is no parameter.
    let model = mlp.model();
    let present = weights.biases().into_iter().flat_map(|bias| [true, bias]);
    let arrays = model.layout().arrays().iter().zip(present);
    let names: Vec<&str> = arrays.filter(|(_, present)| *present).map(|(array, _)| &*array.name).collect();
    if names.len() < model.layout().arrays().len() {
        (subject.problem, subject.params) = subject.problem.subset(&names, &subject.params)?;
    }
    Ok(subject)
}

/// Everything but the parameters.
fn build(
    arguments: &Arguments,
    data: &Data,
    widths: &[usize],
    activation: Activation,
    units: Units,
) -> Result<(Mlp, Subject)> {
    check_size(Weights::count(widths), VECTORS_HELD, "use a smaller network")?;
    let mlp = Mlp::new(widths, activation)?;
    let standardise = |units: Option<&Standardizer>, array: &Array2<f64>| {
        units.map_or_else(|| Ok(array.clone()), |units| units.apply(array))
    };
    let inputs = standardise(units[0], &data.inputs)?.into_dyn();
    let targets = match data.softmax_classes() {
        Some(_) => data.targets.column(0).to_owned().into_dyn(),
        None => standardise(units[1], &data.targets)?.into_dyn(),
    };
    let loss = match data.loss {
        LossName::Mse => Loss::Squared,
        LossName::Logistic => Loss::Logistic,
        LossName::Softmax => Loss::Softmax,
    };
    let problem = Problem::new(&mlp.model(), loss, &inputs, &targets).map_err(locate(&data.table))?;

    let standardised = match units {
        [None, _] => "raw inputs",
        [_, None] => "standardised inputs",
        _ => "standardised inputs and targets",
    };
    let chain = widths.iter().map(usize::to_string).collect::<Vec<_>>().join("-");
    let mut description = json!({ "widths": widths, "activation": activation.to_string() });
    for (side, units) in ["input", "target"].into_iter().zip(units) {
        description[format!("{side}_mean")] = json!(units.map(|units| units.mean().to_vec()));
        description[format!("{side}_scale")] = json!(units.map(|units| units.scale().to_vec()));
    }
    let subject = Subject {
        problem,
        params: Array1::zeros(0),
        loss: data.loss,
        data: data.source(),
        network: (format!("{chain} with {activation}, on {standardised}"), description),
        arrays: arguments.save_matrices.then_some([inputs, targets]),
        save: None,
    };
    Ok((mlp, subject))
}
