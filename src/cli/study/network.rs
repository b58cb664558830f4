//! The perceptron under study, new or saved, joined with its data as a problem.

use std::fmt;
use std::str::FromStr;

use ad_core::ndarray::{Array1, Array2, Axis};
use ad_core::random::seeded;
use ad_core::validate;
use curvature::{Activation, Loss, Mlp, Problem};
use serde_json::{Value, json};

use super::Arguments;
use super::data::{Data, LossName};
use crate::cli::columns::locate;
use crate::cli::{Result, terminal};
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
    /// The natural size of each parameter, for training.
    pub step_scale: Option<Array1<f64>>,
    widths: Vec<usize>,
    activation: Activation,
    /// How the inputs were standardised, for a network that is trained.
    standardizer: Option<Standardizer>,
}

impl Network {
    /// A network on standardised inputs, with random weights.
    pub fn untrained(arguments: &Arguments, data: &Data) -> Result<Self> {
        let hidden = arguments.hidden.as_ref().map_or(&[16, 16][..], |hidden| &hidden.0);
        let widths = [&[data.inputs.ncols()], hidden, &[data.outputs()]].concat();
        let fit = |array| {
            Standardizer::fit(array).map_err(|error| Error::file(data.table.path(), error.to_string()))
        };
        let standardizer = fit(&data.inputs)?;
        let (mlp, mut network) = Self::build(arguments, data, widths, &standardizer.apply(&data.inputs)?)?;
        network.standardizer = Some(standardizer);
        network.params = mlp.init(&mut seeded(arguments.seed));
        if data.loss == LossName::Mse {
            let targets = fit(&data.targets)?;
            if targets.scale().iter().any(|scale| !(0.01..=100.0).contains(scale)) {
                terminal::note(
                    "the target's spread is far from 1. Its units weigh the last layer against the others in every error; rescale it for a balanced comparison",
                );
            }
            network.scale_last_layer(&targets);
        }
        Ok(network)
    }

    /// Targets keep their own units, so the last layer starts at their mean and moves in steps of their spread.
    fn scale_last_layer(&mut self, targets: &Standardizer) {
        let [inputs, outputs] = [2, 1].map(|back| self.widths[self.widths.len() - back]);
        let earlier = std::iter::repeat_n(1.0, self.params.len() - (inputs + 1) * outputs);
        let weight = targets.scale().iter().flat_map(|&scale| std::iter::repeat_n(scale, inputs));
        let scale: Array1<f64> = earlier.chain(weight).chain(targets.scale().iter().copied()).collect();
        self.params *= &scale;
        self.params.slice_axis_mut(Axis(0), (scale.len() - outputs..).into()).scaled_add(1.0, targets.mean());
        self.step_scale = Some(scale);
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
        let (mlp, mut network) = Self::build(arguments, data, widths, &data.inputs)?;
        if let Some(own) = weights.activation.as_ref().filter(|own| **own != network.activation.to_string()) {
            let (own, given) = (quoted(own), network.activation);
            return Err(format!("the network was trained with {own}, but --activation is {given}").into());
        }
        network.params = weights.params();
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
    fn build(
        arguments: &Arguments,
        data: &Data,
        widths: Vec<usize>,
        inputs: &Array2<f64>,
    ) -> Result<(Mlp, Self)> {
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
        let targets = match data.softmax_classes() {
            Some(_) => data.targets.column(0).into_dyn(),
            None => data.targets.view().into_dyn(),
        };
        let problem = Problem::new(&mlp.model(), loss, inputs, &targets).map_err(locate(&data.table))?;
        let problem = problem.weight_decay(arguments.weight_decay)?;
        let params = Array1::zeros(0);
        Ok((mlp, Self { problem, params, step_scale: None, widths, activation, standardizer: None }))
    }

    /// The weights for raw inputs, if the network was trained here.
    pub fn trained(&self, params: &Array1<f64>) -> Result<Option<Weights>> {
        let fold = |standardizer| Weights::new(&self.widths, params)?.fold(standardizer);
        let mut weights = self.standardizer.as_ref().map(fold).transpose()?;
        weights.iter_mut().for_each(|weights| weights.activation = Some(self.activation.to_string()));
        Ok(weights)
    }

    /// Its part of the report.
    pub fn describe(&self) -> Value {
        json!({
            "widths": self.widths,
            "activation": self.activation.to_string(),
            "input_mean": self.standardizer.as_ref().map(|standardizer| standardizer.mean().to_vec()),
            "input_scale": self.standardizer.as_ref().map(|standardizer| standardizer.scale().to_vec()),
        })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths: Vec<String> = self.widths.iter().map(usize::to_string).collect();
        let inputs = if self.standardizer.is_some() { "standardised" } else { "raw" };
        write!(f, "{} with {}, on {inputs} inputs", widths.join("-"), self.activation)
    }
}
