//! The networks, each with its data and parameters. Every activation is tanh.

use curvlab::ad_core::ndarray::{Array1, ArrayD};
use curvlab::ad_core::random::RngExt;
use curvlab::ad_core::{Layout, Params, Var};
use curvlab::curvature::nn::{Attention, Conv2d, avg_pool2d, conv2d, layer_norm, self_attention};
use curvlab::curvature::{Activation, Loss, Mlp, Model, Point, Problem};

use crate::inputs::Inputs;
use crate::suite::Result;

const CLASSES: usize = 10;

pub struct Network {
    pub problem: Problem,
    pub params: Array1<f64>,
}

impl Network {
    /// The loss is squared for one output, and softmax for more.
    fn new(inputs: &mut Inputs, model: Model, rows: usize, sample: &[usize], outputs: usize) -> Result<Self> {
        let (params, rows) = (inputs.parameters(model.layout())?, inputs.rows(rows));
        let x = inputs.normal("x", [&[rows], sample].concat())?;
        let (loss, y) = if outputs == 1 {
            (Loss::Squared, inputs.normal("y", vec![rows, 1])?)
        } else {
            let labels = inputs.draw("y", |rng| {
                Ok(ArrayD::from_shape_simple_fn(vec![rows], || rng.random_range(0..outputs) as f64))
            });
            (Loss::Softmax, labels?)
        };
        Ok(Self { problem: Problem::new(&model, loss, &x, &y)?, params })
    }

    /// A new point, which has kept nothing from an earlier call.
    pub fn point(&self) -> Result<Point> {
        Ok(self.problem.at(&self.params)?)
    }
}

pub fn perceptron(inputs: &mut Inputs, rows: usize, widths: &[usize]) -> Result<Network> {
    let model = Mlp::new(widths, Activation::Tanh)?.model();
    Network::new(inputs, model, rows, &widths[..1], widths[widths.len() - 1])
}

/// Twice a 3 × 3 convolution and a 2 × 2 average, on square images.
pub fn convolutional(inputs: &mut Inputs, rows: usize, side: usize, channels: [usize; 2]) -> Result<Network> {
    let layout = with_layer(Layout::new(), "first", &[channels[0], 1, 3, 3]);
    let layout = with_layer(layout, "second", &[channels[1], channels[0], 3, 3]);
    let model = classifier(layout, channels[1] * (side / 4).pow(2), |p, image| {
        let block = |x, layer: &[Var]| {
            avg_pool2d(conv2d(x, layer[0], layer[1], Conv2d { stride: 1, padding: 1 }).tanh(), 2, 2)
        };
        p.vars()[..4].chunks(2).fold(image, block).flatten()
    });
    Network::new(inputs, model, rows, &[1, side, side], CLASSES)
}

/// The mean over tokens of x + attention(layer norm(x)), with four heads.
pub fn attention(inputs: &mut Inputs, rows: usize, length: usize, width: usize) -> Result<Network> {
    let names = ["query", "key", "value", "output"];
    let layout = Layout::new().with("gain", [width]).with("shift", [width]);
    let layout = names.iter().fold(layout, |layout, name| layout.with(*name, [width, width]));
    let model = classifier(layout, width, move |p, tokens| {
        let [query, key, value, output] = names.map(|name| p.get(name));
        let normed = layer_norm(tokens, 1.0 + p.get("gain"), p.get("shift"));
        (tokens + self_attention(normed, Attention { query, key, value, output, heads: 4 })).mean_axis(0)
    });
    Network::new(inputs, model, rows, &[length, width], CLASSES)
}

/// `depth` times x ← x + tanh(W x + b).
pub fn residual(inputs: &mut Inputs, rows: usize, width: usize, depth: usize) -> Result<Network> {
    let layout =
        (0..depth).fold(Layout::new(), |layout, i| with_layer(layout, &i.to_string(), &[width, width]));
    let model = classifier(layout, width, move |p, x| {
        p.vars()[..2 * depth].chunks(2).fold(x, |x, layer| x + (layer[0].matmul(x) + layer[1]).tanh())
    });
    Network::new(inputs, model, rows, &[width], CLASSES)
}

fn with_layer(layout: Layout, name: &str, weight: &[usize]) -> Layout {
    layout.with(format!("{name}.weight"), weight).with(format!("{name}.bias"), &weight[..1])
}

/// A linear layer on the `features` outputs of `body`.
fn classifier(
    layout: Layout,
    features: usize,
    body: impl Fn(&Params, Var) -> Var + Send + Sync + 'static,
) -> Model {
    Model::new(with_layer(layout, "head", &[CLASSES, features]), move |p, x| {
        p.get("head.weight").matmul(body(p, x)) + p.get("head.bias")
    })
}
