//! The perceptron under study, new or saved, joined with its data as a problem.

use std::fmt;
use std::str::FromStr;

use ad_core::ndarray::{Array1, Array2, ArrayD};
use ad_core::random::seeded;
use ad_core::validate;
use curvature::{Activation, Loss, Mlp, Problem};
use serde_json::{Value, json};

use super::data::{Data, LossName};
use super::{Arguments, INPUTS, TARGETS};
use crate::cli::Result;
use crate::cli::columns::locate;
use crate::io::{Error, Standardizer, Weights, listed, quoted};

/// About how many vectors of parameters a matrix-free study holds at once.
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

pub(super) struct Network {
    pub problem: Problem,
    /// Where the study starts.
    pub params: Array1<f64>,
    /// The problem's inputs and targets, each with the name of its file.
    pub arrays: Vec<(&'static str, ArrayD<f64>)>,
    /// What a saved network was taken to be.
    pub notes: Vec<String>,
    widths: Vec<usize>,
    activation: Activation,
    units: Units,
}

/// How the inputs and the targets were standardised, where they were.
#[derive(Default)]
struct Units {
    inputs: Option<Standardizer>,
    targets: Option<Standardizer>,
}

impl Network {
    /// A network with random weights, on standardised inputs and, for a regression, standardised targets.
    pub fn untrained(arguments: &Arguments, data: &Data) -> Result<Self> {
        let hidden = arguments.hidden.as_ref().map_or(&[16, 16][..], |hidden| &hidden.0);
        let widths = [&[data.inputs.ncols()], hidden, &[data.outputs()]].concat();
        let fit = |array| {
            Standardizer::fit(array).map_err(|error| Error::file(data.table.path(), error.to_string()))
        };
        let targets = (data.loss == LossName::Mse).then(|| fit(&data.targets)).transpose()?;
        let units = Units { inputs: Some(fit(&data.inputs)?), targets };
        let (mlp, mut network) = Self::build(arguments, data, widths, units)?;
        network.params = mlp.init(&mut seeded(arguments.seed));
        Ok(network)
    }

    /// A network as it was saved, on the inputs as they are.
    pub fn saved(arguments: &Arguments, data: &Data, weights: &Weights) -> Result<Self> {
        let widths = weights.widths();
        let (inputs, hidden, outputs) = (widths[0], &widths[1..widths.len() - 1], widths[widths.len() - 1]);
        let file = data.table.path().display();
        if inputs != data.inputs.ncols() {
            let (found, names) = (data.inputs.ncols(), listed(data.encoding.input_names()));
            let remedy = if found > inputs { "; leave out the others with --ignore" } else { "" };
            return Err(format!(
                "the network takes {inputs} inputs, but {file} gives {found} ({names}){remedy}"
            )
            .into());
        }
        if outputs != data.outputs() {
            let (loss, names, needed) = (data.loss, listed(data.encoding.target_names()), data.outputs());
            return Err(format!(
                "the network has {outputs} outputs, but --loss {loss} on {names} needs {needed}"
            )
            .into());
        }
        if arguments.hidden.as_ref().is_some_and(|given| given.0 != hidden) {
            return Err(format!("the network's hidden layers are {hidden:?}; leave out --hidden").into());
        }
        let (mlp, mut network) = Self::build(arguments, data, widths, Units::default())?;
        if let Some(own) = weights.activation.as_ref().filter(|own| **own != network.activation.to_string()) {
            let (own, given) = (quoted(own), network.activation);
            return Err(format!("the network was trained with {own}, but --activation is {given}").into());
        }
        network.params = weights.params();
        network.notes = weights.assumptions(&network.activation.to_string());
        // A bias that the file lacks is zero, and is no parameter.
        let model = mlp.model();
        let present = weights.biases().into_iter().flat_map(|bias| [true, bias]);
        let arrays = model.layout().arrays().iter().zip(present);
        let names: Vec<&str> =
            arrays.filter(|(_, present)| *present).map(|(array, _)| &*array.name).collect();
        if names.len() < model.layout().arrays().len() {
            (network.problem, network.params) = network.problem.subset(&names, &network.params)?;
        }
        Ok(network)
    }

    /// Everything but the parameters.
    fn build(arguments: &Arguments, data: &Data, widths: Vec<usize>, units: Units) -> Result<(Mlp, Self)> {
        let dim = Weights::count(&widths);
        let what = format!("a study of {dim} parameters");
        validate::fits(&what, &[dim, VECTORS_HELD], "use a smaller network")?;
        let activation = arguments.activation.unwrap_or(Activation::Tanh);
        let mlp = Mlp::new(widths.clone(), activation)?;
        let loss = match data.loss {
            LossName::Mse => Loss::Squared,
            LossName::Logistic => Loss::Logistic,
            LossName::Softmax => Loss::Softmax,
        };
        let standardise = |standardizer: &Option<Standardizer>, array: &Array2<f64>| {
            standardizer.as_ref().map_or_else(|| Ok(array.clone()), |standardizer| standardizer.apply(array))
        };
        let inputs = standardise(&units.inputs, &data.inputs)?.into_dyn();
        let targets = match data.softmax_classes() {
            Some(_) => data.targets.column(0).to_owned().into_dyn(),
            None => standardise(&units.targets, &data.targets)?.into_dyn(),
        };
        let problem = Problem::new(&mlp.model(), loss, &inputs, &targets).map_err(locate(&data.table))?;
        let problem = problem.weight_decay(arguments.weight_decay)?;
        let (params, arrays) = (Array1::zeros(0), vec![(INPUTS, inputs), (TARGETS, targets)]);
        Ok((mlp, Self { problem, params, arrays, notes: Vec::new(), widths, activation, units }))
    }

    /// The weights for raw inputs and targets, if the network was trained here.
    pub fn trained(&self, params: &Array1<f64>) -> Result<Option<Weights>> {
        let Some(inputs) = &self.units.inputs else { return Ok(None) };
        let mut weights = Weights::new(&self.widths, params)?.fold(inputs)?;
        if let Some(targets) = &self.units.targets {
            weights = weights.fold_targets(targets)?;
        }
        weights.activation = Some(self.activation.to_string());
        Ok(Some(weights))
    }

    /// Its part of the report.
    pub fn describe(&self) -> Value {
        let Units { inputs, targets } = &self.units;
        json!({
            "widths": self.widths,
            "activation": self.activation.to_string(),
            "input_mean": inputs.as_ref().map(|inputs| inputs.mean().to_vec()),
            "input_scale": inputs.as_ref().map(|inputs| inputs.scale().to_vec()),
            "target_mean": targets.as_ref().map(|targets| targets.mean().to_vec()),
            "target_scale": targets.as_ref().map(|targets| targets.scale().to_vec()),
            "notes": self.notes,
        })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths: Vec<String> = self.widths.iter().map(usize::to_string).collect();
        let data = match self.units {
            Units { inputs: None, .. } => "raw inputs",
            Units { targets: None, .. } => "standardised inputs",
            _ => "standardised inputs and targets",
        };
        write!(f, "{} with {}, on {data}", widths.join("-"), self.activation)
    }
}
