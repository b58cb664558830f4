//! The problems that every matrix is tested on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use ad_core::ndarray::{Array1, Array2, ArrayD, Axis, array};
use ad_core::random::{RngExt, normal, seeded};
use ad_core::{Layout, Params, Var, concatenate, custom_jvp, einsum, grad, scope, vmap};
use curvature::nn::{Attention, Conv2d, avg_pool2d, conv2d, layer_norm, max_pool2d, self_attention};
use curvature::{
    Activation, BinaryCrossEntropy, ClassAxis, CrossEntropy, Loss, Mlp, Model, Point, Problem, Reduction,
};

use crate::generate::architecture;
use crate::oracle::Oracle;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub model: Model,
    pub loss: Loss,
    pub params: Array1<f64>,
    pub inputs: ArrayD<f64>,
    pub targets: Array2<f64>,
    pub weights: Option<Array1<f64>>,
    pub reduction: Reduction,
    pub decay: f64,
    /// The arrays that are not frozen, if any are.
    pub subset: Option<&'static [&'static str]>,
    /// Whether a weight meets several vectors in one sample, so that KFAC is inexact even for one sample.
    pub shared: bool,
}

pub fn model(arrays: &[(&str, &[usize])], forward: fn(&[Var], Var) -> Var) -> Model {
    let layout = arrays.iter().fold(Layout::new(), |layout, (name, shape)| layout.with(*name, shape));
    Model::new(layout, move |params: &Params, x| forward(params.vars(), x))
}

/// The negative log density of a Gaussian whose mean and log variance are the outputs. Its Λ is indefinite.
pub fn gaussian_head() -> Loss {
    Loss::custom(|f, t| 0.5 * (f.at(1) + (f.at(0) - t.at(0)).square() * (-f.at(1)).exp()))
}

impl Case {
    /// Random parameters and data. `inputs` is the shape of all the inputs, with the rows first.
    pub fn new(name: &str, model: Model, loss: Loss, inputs: &[usize]) -> Self {
        let rng = &mut seeded(7);
        let (params, inputs) = (0.6 * normal(model.layout().len(), rng), normal(inputs, rng));
        let (rows, outputs) = model.predict(&params, &inputs).expect(name).dim();
        let targets = match loss {
            Loss::Softmax => Array2::from_shape_simple_fn((rows, 1), || rng.random_range(0..outputs) as f64),
            Loss::Logistic | Loss::BinaryCrossEntropy(_) => {
                normal((rows, outputs), rng).mapv(|t| (0.5 + t).clamp(0.0, 1.0))
            }
            _ => normal((rows, outputs), rng),
        };
        Self {
            name: format!("{name}, {loss:?}"),
            model,
            loss,
            params,
            inputs,
            targets,
            weights: None,
            reduction: Reduction::Sum,
            decay: 0.0,
            subset: None,
            shared: false,
        }
    }

    pub fn mlp(widths: &[usize], activation: Activation, loss: Loss, rows: usize) -> Self {
        let model = Mlp::new(widths, activation).unwrap().model();
        Self::new(&format!("{activation} {widths:?}"), model, loss, &[rows, widths[0]])
    }

    pub fn with(&self, name: &str, change: impl FnOnce(&mut Self)) -> Self {
        let mut case = Self { name: format!("{}, {name}", self.name), ..self.clone() };
        change(&mut case);
        case
    }

    /// These rows alone, unweighted.
    pub fn rows(&self, rows: &[usize]) -> Self {
        self.with("some rows", |case| {
            (case.inputs, case.targets) =
                (self.inputs.select(Axis(0), rows), self.targets.select(Axis(0), rows));
            case.weights = None;
        })
    }

    pub fn point(&self) -> Point {
        let problem = Problem::new(&self.model, self.loss.clone(), &self.inputs, &self.targets).unwrap();
        self.point_of(match &self.weights {
            Some(weights) => problem.sample_weights(weights).unwrap(),
            None => problem,
        })
    }

    /// The point of a problem that has this case's data.
    pub fn point_of(&self, problem: Problem) -> Point {
        let problem = problem.reduction(self.reduction).weight_decay(self.decay).unwrap();
        let (problem, params) = match self.subset {
            Some(names) => problem.subset(names, &self.params).unwrap(),
            None => (problem, self.params.clone()),
        };
        problem.at(&params).unwrap()
    }
}

fn perceptrons() -> Vec<Case> {
    let mut cases = Vec::new();
    for activation in Activation::ALL {
        let losses = [Loss::Squared, Loss::Logistic, Loss::Softmax];
        cases.extend(losses.map(|loss| Case::mlp(&[3, 5, 4, 3], activation, loss, 6)));
    }
    let tanh = |widths: &[usize], loss, rows| Case::mlp(widths, Activation::Tanh, loss, rows);
    let base = tanh(&[2, 4, 3], Loss::Softmax, 5);
    let weighted =
        base.with("weighted", |case| case.weights = Some([0.5, 0.0, 2.0, 1.0, 3.5].to_vec().into()));
    let everything =
        weighted.with("mean, decay", |case| (case.reduction, case.decay) = (Reduction::Mean, 0.3));
    cases.extend([
        tanh(&[1, 1, 1], Loss::Logistic, 1),
        tanh(&[4, 2], Loss::Softmax, 3),
        tanh(&[2, 3, 2], gaussian_head(), 5).with("decay", |case| case.decay = 0.1),
        tanh(&[2, 3, 3], Loss::custom(|f, t| (f - t).square().sum().log1p()), 4),
        // Enough rows to be tiled, and layers that the dense matrix takes in several pieces.
        tanh(&[13, 19, 9, 1], Loss::Squared, 67),
        tanh(&[2, 6, 3], Loss::Softmax, 701),
        base.with("mean", |case| case.reduction = Reduction::Mean),
        base.with("probabilities", |case| {
            let odds = normal((5, 3), &mut seeded(1)).exp();
            case.targets = &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
        }),
        everything.with("last layer", |case| case.subset = Some(&["2.bias", "2.weight"])),
        everything.with("weights only", |case| case.subset = Some(&["0.weight", "2.weight"])),
        everything.with("a bias and the next weight", |case| case.subset = Some(&["0.bias", "2.weight"])),
        weighted,
        everything,
    ]);
    cases
}

type Architecture = (&'static str, &'static [(&'static str, &'static [usize])], fn(&[Var], Var) -> Var);

/// Models of 3 inputs in which no weight is shared.
const UNSHARED: &[Architecture] = &[
    ("skip connection", &[("a", &[3, 3]), ("b", &[3]), ("c", &[3, 3]), ("d", &[2, 3])], |p, x| {
        let h = scope("first", || (p[0].matmul(x) + p[1]).tanh());
        p[3].matmul(h + x * scope("block", || scope("gate", || p[2].matmul(h)).sigmoid()))
    }),
    ("two branches", &[("a", &[2, 3]), ("b", &[2, 3]), ("c", &[2]), ("d", &[3, 4])], |p, x| {
        let (left, right) = (p[0].matmul(x), p[1].matmul(x.sin()));
        p[3].matmul(concatenate(&[left * right, (left + right + p[2]).tanh()], 0))
    }),
    (
        "unused arrays",
        &[("u", &[2]), ("a", &[2, 3]), ("v", &[2]), ("empty", &[0]), ("w", &[2, 2])],
        |p, x| p[1].matmul(x).sin() + p[4].stop_gradient().matmul(x.slice(0, 1..)),
    ),
    ("weights as (in, out)", &[("a", &[3, 4]), ("b", &[4]), ("c", &[4, 2]), ("d", &[2])], |p, x| {
        p[2].t().matmul((x.matmul(p[0]) + p[1]).tanh()) + p[3]
    }),
    ("backwards, bias first", &[("d", &[2]), ("c", &[4, 2]), ("b", &[4]), ("a", &[4, 3])], |p, x| {
        p[0] + (p[2] + p[3].matmul(x)).tanh().matmul(p[1])
    }),
    ("flat weights", &[("a", &[12]), ("b", &[2, 2]), ("c", &[2, 2, 2])], |p, x| {
        einsum("ijk,ij->k", p[2], (einsum("ijk,k->ij", p[0].reshape([2, 2, 3]), x) + p[1]).tanh())
    }),
    ("interleaved axes", &[("a", &[2, 3, 2]), ("b", &[2, 2])], |p, x| {
        (einsum("ikj,k->ij", p[0], x) + p[1]).sin().flatten()
    }),
    ("transposed bias", &[("a", &[2, 2, 3]), ("b", &[2, 2])], |p, x| {
        (p[0].matmul(x) + p[1].t()).sin().flatten()
    }),
    ("a product used twice", &[("a", &[2, 3]), ("b", &[2])], |p, x| {
        let z = p[0].matmul(x);
        (z + p[1]).tanh() * z
    }),
    ("a bias used twice", &[("a", &[3, 3]), ("b", &[3]), ("c", &[3, 3])], |p, x| {
        p[2].matmul((p[0].matmul(x) + p[1]).tanh()) + p[1]
    }),
    ("one bias for all rows", &[("a", &[2, 3]), ("b", &[1])], |p, x| (p[0].matmul(x) + p[1]).tanh()),
    ("no products", &[("b", &[3]), ("scale", &[])], |p, x| p[1] * (p[0] * x).exp().cos()),
    ("no inputs", &[("a", &[2, 2]), ("b", &[2])], |p, _| (p[0].matmul(Var::arange(2)) + p[1]).tanh()),
    ("the parameters themselves", &[("a", &[2])], |p, _| p[0]),
    ("a vector as a weight", &[("a", &[3]), ("b", &[]), ("c", &[2])], |p, x| {
        p[2] * (p[0].dot(x) + p[1]).tanh()
    }),
    ("a normalised weight", &[("a", &[2, 3]), ("c", &[2, 2])], |p, x| {
        p[1].matmul((p[0] / p[0].square().sum().sqrt()).matmul(x).tanh())
    }),
    ("one token", &[("table", &[2, 3]), ("a", &[2, 3])], |p, x| {
        p[1].matmul((p[0].gather(x.at(0).gt(0.0)) * x).sin())
    }),
    ("layer norm", &[("a", &[4, 3]), ("gain", &[4]), ("shift", &[4]), ("c", &[2, 4])], |p, x| {
        p[3].matmul(scope("norm", || layer_norm(p[0].matmul(x), p[1], p[2])))
    }),
    ("a solve", &[("a", &[3, 3]), ("b", &[3, 3])], |p, x| {
        let matrix = scope("build", || p[0].matmul(x).exp().diag() + 0.2);
        scope("solve", || matrix.solve_spd(p[1].matmul(x))) * scope("volume", || matrix.logdet_spd())
    }),
    ("a custom operation", &[("a", &[2, 3]), ("c", &[2, 2])], |p, x| {
        let cube = |z| custom_jvp([z], |[z]| z.powi(3), |[z], _, [dz]| 3.0 * z.square() * dz);
        p[1].matmul(scope("cube", || cube(p[0].matmul(x).tanh())))
    }),
];

/// Models of 3 inputs with shared weights, or with products of two parameter arrays.
const SHARED: &[Architecture] = &[
    ("tied", &[("a", &[3, 3]), ("b", &[3]), ("c", &[2, 3])], |p, x| {
        p[2].matmul(
            (0..3).fold(x, |h, step| scope(&format!("step{step}"), || (p[0].matmul(h) + p[1]).tanh())),
        )
    }),
    ("tied and transposed", &[("a", &[2, 3]), ("b", &[2]), ("c", &[3])], |p, x| {
        p[0].t().matmul((p[0].matmul(x) + p[1]).tanh()) + p[2]
    }),
    ("an embedding", &[("table", &[2, 2]), ("a", &[2, 6])], |p, x| {
        p[1].matmul(p[0].gather(x.gt(0.0)).flatten().sin())
    }),
    ("an embedding, mapped inside", &[("table", &[3, 2])], |p, x| {
        vmap(|token| p[0].gather(token).sin(), x.gt(0.0) + x.gt(1.0)).flatten()
    }),
    ("a table for each column", &[("table", &[2, 3])], |p, x| {
        p[0].take_along_axis(0, x.gt(0.0).insert_axis(0)).sin()
    }),
    ("groups", &[("a", &[6, 2]), ("b", &[6])], |p, x| {
        let input = (x.reshape([3, 1, 1]) * Var::arange(4).reshape([2, 2]) + 1.0).cos();
        (einsum("goi,gis->gos", p[0].reshape([3, 2, 2]), input).reshape([6, 2]) + p[1].insert_axis(1))
            .sin()
            .flatten()
    }),
    ("groups that do not lead", &[("a", &[2, 3, 2])], |p, x| {
        einsum("ogi,gi->og", p[0], (x.insert_axis(1) + Var::arange(2)).cos()).sin().flatten()
    }),
    ("a bias after views", &[("a", &[2, 1, 2]), ("b", &[2])], |p, x| {
        let input = (x.insert_axis(1) * Var::arange(4)).cos().reshape([6, 2]);
        let image = input.matmul(p[0].reshape([2, 2]).t()).reshape([3, 2, 2]).permute([2, 0, 1]);
        (image + p[1].reshape([2, 1, 1]).broadcast_to([2, 3, 2])).sin().flatten()
    }),
    ("a bias along the positions", &[("a", &[2, 3]), ("b", &[2])], |p, x| {
        (p[0].matmul((x.insert_axis(1) + Var::arange(2)).cos()).t() + p[1].insert_axis(1)).sin().flatten()
    }),
    ("a repeated weight", &[("a", &[2, 1])], |p, x| {
        einsum("boi,bi->bo", p[0].broadcast_to([3, 2, 1]), x.insert_axis(1)).sin().flatten()
    }),
    ("square, tied and transposed", &[("a", &[3, 3])], |p, x| p[0].matmul(x).tanh().matmul(p[0])),
    ("a weight times itself", &[("a", &[3, 3])], |p, x| {
        p[0].matmul(p[0]).matmul(x) + p[0].matmul(p[0].t()).at(0)
    }),
    ("low rank", &[("u", &[2, 2]), ("v", &[2, 3])], |p, x| p[0].matmul(p[1]).matmul(x).tanh()),
    ("a learned input", &[("v", &[2]), ("a", &[3, 2]), ("b", &[3])], |p, x| {
        (p[1].matmul(p[0]) + p[2]).tanh() * x
    }),
    ("two vectors", &[("u", &[2]), ("v", &[2])], |p, x| (p[0].dot(p[1]) * x).sin()),
    ("two vectors around a bias", &[("u", &[2]), ("b", &[]), ("v", &[2])], |p, x| {
        ((p[0].dot(p[2]) + p[1]) * x).sin()
    }),
    ("mapped inside", &[("a", &[2, 1]), ("b", &[2])], |p, x| {
        vmap(|entry| (p[0].matmul(entry) + p[1]).tanh(), x.insert_axis(1)).mean_axis(0)
    }),
    ("a gradient as the output", &[("a", &[4, 3]), ("b", &[4]), ("c", &[4])], |p, x| {
        grad(|x| p[2].dot(scope("hidden", || (p[0].matmul(x) + p[1]).tanh())), x)
    }),
];

/// For images of shape [2, 5, 4].
pub fn convolutional() -> Model {
    let arrays: [(_, &[_]); 6] = [
        ("k1", &[3, 2, 3, 2]),
        ("b1", &[3]),
        ("k2", &[2, 3, 2, 2]),
        ("b2", &[2]),
        ("w", &[3, 4]),
        ("b", &[3]),
    ];
    model(&arrays, |p, x| {
        let h = scope("conv1", || conv2d(x, p[0], p[1], Conv2d { stride: 1, padding: 1 })).tanh();
        let h = scope("conv2", || conv2d(max_pool2d(h, 2, 1), p[2], p[3], Conv2d { stride: 2, padding: 1 }));
        p[4].matmul(avg_pool2d(h.sigmoid(), 2, 1).slice(1, ..1).flatten()) + p[5]
    })
}

/// For sequences of shape [length, 3].
pub fn transformer() -> Model {
    let arrays: [(_, &[_]); 6] =
        [("q", &[4, 3]), ("k", &[4, 3]), ("v", &[4, 3]), ("o", &[3, 4]), ("gain", &[3]), ("shift", &[3])];
    model(&arrays, |p, x| {
        let weights = Attention { query: p[0], key: p[1], value: p[2], output: p[3], heads: 2 };
        let mixed = x + scope("attention", || self_attention(x, weights));
        scope("norm", || layer_norm(mixed, p[4], p[5])).mean_axis(0)
    })
}

/// A decoder in miniature, from any number of tokens to \[tokens, 5\] logits. Its head is its embedding.
pub fn language_model() -> Model {
    model(&[("table", &[5, 2]), ("mix", &[2, 2]), ("shift", &[2]), ("gain", &[2])], |p, tokens| {
        let (x, length) = (scope("embed", || p[0].gather(tokens)), tokens.size());
        let earlier = Var::ones([length, length]).tril().matmul(x);
        let h = scope("block", || scope("mix", || earlier.matmul(p[1].t()) + p[2]).tanh() * p[3] + x);
        scope("head", || h.matmul(p[0].t()))
    })
}

/// Losses with positions and weights, under PyTorch's mean.
fn torch_losses() -> Vec<Case> {
    let rng = &mut seeded(3);
    let mut whole = |below: usize| Array2::from_shape_simple_fn((4, 3), || rng.random_range(0..below) as f64);
    let plain = CrossEntropy::new(ClassAxis::Last);
    let tokens = Case {
        name: "tokens".into(),
        model: language_model(),
        loss: Loss::CrossEntropy(plain.clone()),
        params: normal(18, &mut seeded(4)),
        inputs: whole(5).into_dyn(),
        targets: whole(5),
        reduction: Reduction::MeanOfTerms,
        ..Case::mlp(&[1, 1], Activation::Tanh, Loss::Squared, 4)
    };
    let full = CrossEntropy {
        class_weights: Some(array![1.0, 0.5, 2.0, 0.0, 3.0]),
        smoothing: 0.1,
        ignored: Some(2),
        ..plain
    };
    let with = |name: &str, base: &Case, loss: &CrossEntropy| {
        base.with(name, |case| case.loss = Loss::CrossEntropy(loss.clone()))
    };
    let padded =
        tokens.with("padded", |case| (case.targets[[0, 2]], case.targets[[3, 0]]) = (-100.0, -100.0));
    let first = tokens.with("classes first", |case| {
        case.model = Model::new(case.model.layout().clone(), |p, x| {
            language_model().forward(p, x).t().reshape([5, 1, 3])
        });
        case.weights = Some(array![0.5, 2.0, 0.0, 1.0]);
    });
    let soft = |base: &Case| {
        base.with("probabilities", |case| case.targets = normal((4, 15), &mut seeded(5)).cos().pow2())
    };
    let first_full = CrossEntropy { classes: ClassAxis::First, ..full.clone() };
    let binary = Loss::BinaryCrossEntropy(BinaryCrossEntropy {
        weights: Some(array![[2.0], [0.0], [0.5]].into_dyn()),
        positive_weights: Some(array![1.0, 3.0, 0.2, 1.0, 2.0].into_dyn()),
    });
    vec![
        with("ignored", &padded, &CrossEntropy { ignored: Some(-100), ..CrossEntropy::new(ClassAxis::Last) }),
        with("all options", &tokens, &full),
        with("all options", &soft(&tokens), &full),
        with("all options", &first, &first_full),
        with("all options", &soft(&first), &first_full),
        soft(&tokens).with("binary", |case| case.loss = binary),
        soft(&tokens).with("squared error", |case| case.loss = Loss::SquaredError),
        tokens,
    ]
}

fn all() -> Vec<Case> {
    let build = |&(name, arrays, forward): &Architecture| {
        [Loss::Squared, Loss::Softmax].map(|loss| Case::new(name, model(arrays, forward), loss, &[4, 3]))
    };
    let conv = Case::new("convolutions", convolutional(), Loss::Softmax, &[3, 2, 5, 4]);
    let layers = [
        conv.with("weighted", |case| {
            (case.weights, case.decay) = (Some([2.0, 0.5, 1.0].to_vec().into()), 0.2)
        }),
        conv.with("custom", |case| case.loss = Loss::custom(|f, t| (f * t.cos()).sin().sum())),
        conv,
        Case::new("attention", transformer(), Loss::Logistic, &[3, 4, 3]),
    ];
    let random = (0..30).map(|seed| {
        let width = 1 + seed as usize % 3;
        Case::new(&format!("random {seed}"), architecture(seed, width), Loss::Logistic, &[3, width])
    });
    let shared = SHARED
        .iter()
        .flat_map(build)
        .chain(layers)
        .chain(torch_losses())
        .chain(random)
        .map(|case| Case { shared: true, ..case });
    perceptrons().into_iter().chain(UNSHARED.iter().flat_map(build)).chain(shared).collect()
}

/// Runs `test` on every case, and names those on which it fails.
#[track_caller]
pub fn for_each_case(test: impl Fn(&Case, &Point, &Oracle)) {
    static CASES: LazyLock<Vec<(Case, Oracle)>> =
        LazyLock::new(|| all().into_iter().map(|case| (case.clone(), Oracle::of(&case))).collect());
    let fails = |(case, oracle): &&(Case, Oracle)| {
        catch_unwind(AssertUnwindSafe(|| test(case, &case.point(), oracle))).is_err()
    };
    let failed: Vec<_> = CASES.iter().filter(fails).map(|(case, _)| &case.name).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
