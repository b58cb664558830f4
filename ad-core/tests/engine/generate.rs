//! Random graphs. Each step is both recorded on the tape and computed with plain ndarray arithmetic.

use ad_core::ndarray::{self, Array2, ArrayD, Axis, Ix2, Slice};
use ad_core::random::rand::seq::{IndexedRandom, SliceRandom};
use ad_core::random::{Rng, RngExt, normal, seeded};
use ad_core::{Var, concatenate, einsum, select};

use crate::reference::{self, joint_shape, permute, reshape};

/// The lengths that a graph's axes are drawn from, and the size that no array passes.
#[derive(Clone, Copy)]
pub struct Sizes {
    lengths: &'static [usize],
    most: usize,
}

/// With axes of length 0 and 1.
pub const SMALL: Sizes = Sizes { lengths: &[0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 6], most: 150 };
/// Long enough to be tiled, mostly with a shorter last tile, and often with several long axes.
pub const LARGE: Sizes = Sizes { lengths: &[1, 2, 3, 17, 33, 48, 64, 131, 131, 515], most: 20_000 };

/// Finite differences need a smooth graph.
#[derive(Clone, Copy, PartialEq)]
pub enum Kinks {
    None,
    Some,
}

type Record = Box<dyn Fn(&[Var]) -> Var>;

pub struct Graph {
    /// The input, and then each step's result.
    pub values: Vec<ArrayD<f64>>,
    pub description: String,
    steps: Vec<Record>,
    used: Vec<bool>,
}

impl Graph {
    pub fn random(seed: u64, sizes: Sizes, kinks: Kinks) -> Self {
        let graph = Self { values: vec![], description: format!("seed {seed}"), steps: vec![], used: vec![] };
        let mut builder = Builder { graph, rng: seeded(seed), sizes, kinks };
        let input = (0..).find_map(|_| builder.input()).unwrap();
        builder.graph.description += &format!(": v0 {:?}", input.shape());
        (builder.graph.values, builder.graph.used) = (vec![input], vec![false]);
        let steps = builder.rng.random_range(3..16);
        while builder.graph.steps.len() < steps {
            builder.step();
        }
        builder.graph
    }

    /// The input and each step's result, on the tape.
    pub fn record(&self, x: Var) -> Vec<Var> {
        let mut vars = vec![x];
        for step in &self.steps {
            vars.push(step(&vars));
        }
        vars
    }

    /// The steps that no other uses.
    pub fn ends(&self) -> Vec<usize> {
        (0..self.used.len()).filter(|&index| !self.used[index]).collect()
    }

    /// One array that depends on every step.
    pub fn output(&self, x: Var) -> Var {
        let vars = self.record(x);
        let summary = |&end: &usize| vars[end].sin().sum() / (vars[end].size() as f64 + 1.0);
        self.ends().iter().rev().skip(1).map(summary).fold(vars[vars.len() - 1], |y, s| y * s.cos() + s)
    }
}

struct Builder<R> {
    graph: Graph,
    rng: R,
    sizes: Sizes,
    kinks: Kinks,
}

type Pair<T, U> = (&'static str, T, U);

/// Each method adds a step on value `i`, or gives `None` if its draw does not suit that value.
impl<R: Rng> Builder<R> {
    fn length(&mut self) -> usize {
        *self.sizes.lengths.choose(&mut self.rng).unwrap()
    }

    fn axis(&mut self, a: &ArrayD<f64>) -> Option<usize> {
        (a.ndim() > 0).then(|| self.rng.random_range(0..a.ndim()))
    }

    fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut self.rng);
        order
    }

    fn fits(&self, shape: &[usize]) -> Option<()> {
        (shape.len() <= 5 && shape.iter().map(|&n| n.max(1)).product::<usize>() <= self.sizes.most)
            .then_some(())
    }

    fn input(&mut self) -> Option<ArrayD<f64>> {
        let shape: Vec<usize> = (0..self.rng.random_range(1..4)).map(|_| self.length()).collect();
        self.fits(&shape)?;
        let large_enough = shape.iter().product::<usize>() >= self.sizes.most / 200;
        large_enough.then(|| 0.7 * normal(shape, &mut self.rng))
    }

    fn push(
        &mut self,
        name: impl std::fmt::Display,
        args: &[usize],
        value: ArrayD<f64>,
        record: impl Fn(&[Var]) -> Var + 'static,
    ) -> Option<usize> {
        self.fits(value.shape())?;
        // Values of order 1 keep the error of finite differences small.
        value.iter().all(|x| x.abs() < 12.0).then_some(())?;
        let graph = &mut self.graph;
        graph.description += &format!("; v{} {:?} = {name} of {args:?}", graph.values.len(), value.shape());
        args.iter().for_each(|&arg| graph.used[arg] = true);
        graph.used.push(false);
        graph.values.push(value);
        graph.steps.push(Box::new(record));
        Some(graph.steps.len())
    }

    /// An earlier value whose shape is suitable, or else a new constant of shape `otherwise`.
    fn partner(&mut self, suits: impl Fn(&[usize]) -> bool, otherwise: &[usize]) -> Option<usize> {
        let values = &self.graph.values;
        let earlier: Vec<usize> = (0..values.len()).filter(|&j| suits(values[j].shape())).collect();
        if let Some(&j) = earlier.choose(&mut self.rng).filter(|_| self.rng.random_bool(0.7)) {
            return Some(j);
        }
        self.fits(otherwise)?;
        let constant = normal(otherwise, &mut self.rng);
        self.push("constant", &[], constant.clone(), move |_| Var::constant(&constant))
    }

    fn step(&mut self) -> Option<usize> {
        let last = self.graph.values.len() - 1;
        let i = if self.rng.random_bool(0.6) { last } else { self.rng.random_range(0..=last) };
        let a = &self.graph.values[i].clone();
        match self.rng.random_range(0..20) {
            0..3 => self.unary(i, a),
            3..7 => self.binary(i, a),
            7..10 => self.reduce(i, a),
            10..14 => self.view(i, a),
            14..16 => self.rearrange(i, a),
            16..19 => self.contract(i, a),
            _ => self.factorise(i, a),
        }
    }

    /// One of `table`, whose last `kinked` entries are not smooth.
    fn pick<T: Copy>(&mut self, table: &[T], kinked: usize) -> T {
        *table[..table.len() - if self.kinks == Kinks::None { kinked } else { 0 }]
            .choose(&mut self.rng)
            .unwrap()
    }

    fn unary(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        type Unary = Pair<fn(Var) -> Var, fn(f64) -> f64>;
        let table: [Unary; 11] = [
            ("neg", |x| -x, |x| -x),
            ("minus", |x| 0.0 - -1.0 * -x, |x| -x),
            ("tanh", Var::tanh, f64::tanh),
            ("sin", Var::sin, f64::sin),
            ("sigmoid", Var::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
            ("softplus", Var::softplus, |x| x.exp().ln_1p()),
            ("bump", |x| (-x.square()).exp(), |x| (-x * x).exp()),
            ("affine", |x| 1.0 * (0.0 + x) / 2.0 - 0.25, |x| x / 2.0 - 0.25),
            ("hypot", |x| (x * x + 1.0).sqrt().log(), |x| x.hypot(1.0).ln()),
            ("relu", Var::relu, |x| x.max(0.0)),
            ("abs", Var::abs, f64::abs),
        ];
        let (name, on_tape, plain) = self.pick(&table, 2);
        self.push(name, &[i], a.mapv(plain), move |v| on_tape(v[i]))
    }

    fn binary(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        type Binary = Pair<fn(Var, Var) -> Var, fn(f64, f64) -> f64>;
        let table: [Binary; 10] = [
            ("add negated", |a, b| -a + -b, |a, b| -a - b),
            ("sub negated", |a, b| -a - -b, |a, b| b - a),
            ("mul negated", |a, b| -(-a * b) / -(2.0 + b.sin()), |a, b| -a * b / (2.0 + b.sin())),
            ("add", |a, b| a + b, |a, b| a + b),
            ("sub", |a, b| b - a, |a, b| b - a),
            ("mul", |a, b| a * b, |a, b| a * b),
            ("div", |a, b| a / (1.0 + b.square()), |a, b| a / (1.0 + b * b)),
            ("choose", |a, b| select(a.lt(99.0), a * b, b), |a, b| a * b),
            ("maximum", |a, b| a.maximum(b), f64::max),
            (
                "select",
                |a, b| select(a.gt(b), a, b.sin() + a - a.sin()),
                |a, b| {
                    if a > b { a } else { b.sin() + a - a.sin() }
                },
            ),
        ];
        let (name, on_tape, plain) = self.pick(&table, 2);
        let skipped = self.rng.random_range(0..=a.ndim()) / 2;
        let squeeze = |&n: &usize| if self.rng.random_bool(0.3) { 1 } else { n };
        let broadcast: Vec<usize> = a.shape()[skipped..].iter().map(squeeze).collect();
        let j = self.partner(|shape| joint_shape(a.shape(), shape).is_some(), &broadcast)?;
        self.fits(&joint_shape(a.shape(), self.graph.values[j].shape())?)?;
        self.push(name, &[i, j], reference::zip(a, &self.graph.values[j], plain), move |v| {
            on_tape(v[i], v[j])
        })
    }

    fn reduce(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        let axis = self.axis(a)?;
        let (along, scale) = (Axis(axis), 1.0 / (a.shape()[axis] as f64 + 1.0));
        let kind = self.pick(&["sum", "centre", "total", "logsumexp", "softmax", "max"], 1);
        let name = format!("{kind} {axis}");
        match kind {
            "sum" => self.push(name, &[i], a.sum_axis(along) * scale, move |v| v[i].sum_axis(axis) * scale),
            "total" => {
                let scale = 1.0 / (a.len() as f64 + 1.0);
                self.push(name, &[i], a * (a.sum() * scale).cos(), move |v| v[i] * (v[i].sum() * scale).cos())
            }
            _ if a.shape()[axis] == 0 => None,
            "centre" => {
                let value = a - a.mean_axis(along)?.insert_axis(along);
                self.push(name, &[i], value, move |v| v[i] - v[i].mean_axis(axis).insert_axis(axis))
            }
            "logsumexp" => {
                self.push(name, &[i], reference::logsumexp(a, axis), move |v| v[i].logsumexp_axis(axis))
            }
            "softmax" => {
                let value = (a - reference::logsumexp(a, axis).insert_axis(along)).exp();
                self.push(name, &[i], value, move |v| v[i].softmax(axis))
            }
            _ => {
                let value = a.fold_axis(along, f64::NEG_INFINITY, |a, b| a.max(*b));
                self.push(name, &[i], value, move |v| v[i].max_axis(axis))
            }
        }
    }

    fn view(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        let mut shape = a.shape().to_vec();
        match self.rng.random_range(0..7) {
            0 | 1 => {
                let order = self.order(a.ndim());
                return self.push(format!("permute {order:?}"), &[i], permute(a, &order), move |v| {
                    v[i].permute(&order)
                });
            }
            2 => {
                let axis = self.axis(a)?;
                let count = self.length().min(shape[axis]);
                let start = self.rng.random_range(0..=shape[axis] - count);
                let value = a.slice_axis(Axis(axis), Slice::from(start..start + count)).to_owned();
                return self.push(format!("slice {axis} from {start}"), &[i], value, move |v| {
                    v[i].slice(axis, start..start + count)
                });
            }
            3 => {
                let axis = self.rng.random_range(0..=a.ndim());
                shape.insert(axis, self.length());
                self.fits(&shape)?;
                let value = a.view().insert_axis(Axis(axis)).broadcast(&shape[..])?.to_owned();
                return self.push(format!("broadcast {axis}"), &[i], value, move |v| {
                    v[i].insert_axis(axis).broadcast_to(&shape)
                });
            }
            4 => {
                let axis = self.axis(a).filter(|&axis| axis > 0)?;
                shape[axis - 1] *= shape.remove(axis);
            }
            5 => {
                let (axis, part) = (self.axis(a)?, self.length());
                shape[axis] = shape[axis].checked_div(part).filter(|rest| rest * part == shape[axis])?;
                shape.insert(axis + self.rng.random_range(0..2), part);
            }
            _ => shape.shuffle(&mut self.rng),
        }
        self.push("reshape", &[i], reshape(a, &shape), move |v| v[i].reshape(&shape))
    }

    fn rearrange(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        let axis = self.axis(a)?;
        let mut shape = a.shape().to_vec();
        shape[axis] = self.length();
        self.fits(&shape)?;
        match self.rng.random_range(0..4) {
            0 => {
                let zeros = ArrayD::zeros(&shape[..]);
                let value = ndarray::concatenate(Axis(axis), &[zeros.view(), a.view()]).ok()?;
                self.push(format!("pad {axis}"), &[i], value, move |v| v[i].pad(axis, shape[axis], 0))
            }
            1 => {
                let agrees = |other: &[usize]| {
                    other.len() == a.ndim()
                        && (0..a.ndim()).all(|at| at == axis || other[at] == a.shape()[at])
                };
                let j = self.partner(agrees, &shape)?;
                let value =
                    ndarray::concatenate(Axis(axis), &[a.view(), self.graph.values[j].view()]).ok()?;
                self.push(format!("concatenate {axis}"), &[i, j], value, move |v| {
                    concatenate(&[v[i], v[j]], axis)
                })
            }
            2 if a.ndim() == 2 => {
                self.push("diagonal", &[i], a.diag().to_owned().into_dyn(), move |v| v[i].diagonal())
            }
            _ => {
                let table = Some(a.shape()[0]).filter(|&rows| rows > 0 && axis == 0)?;
                let rows: Vec<usize> = (0..shape[0]).map(|_| self.rng.random_range(0..table)).collect();
                let positions = ndarray::Array1::from_iter(rows.iter().map(|&row| row as f64));
                self.push("gather", &[i], a.select(Axis(0), &rows), move |v| {
                    v[i].gather(Var::constant(&positions))
                })
            }
        }
    }

    fn contract(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        let mut weight: Vec<usize> =
            a.shape().iter().copied().filter(|_| self.rng.random_bool(0.5)).collect();
        weight.push(self.length());
        weight.shuffle(&mut self.rng);
        let j = self.partner(|shape| shape.iter().any(|n| a.shape().contains(n)), &weight)?;
        let b = self.graph.values[j].clone();

        // Pairs of equally long axes, of which the first few are a batch and the rest are summed over.
        let (mut rows, mut columns, mut pairs) = (Vec::new(), self.order(b.ndim()), Vec::new());
        for axis in self.order(a.ndim()) {
            let twin = columns.iter().position(|&other| b.shape()[other] == a.shape()[axis]);
            match twin.filter(|_| self.rng.random_bool(0.75)) {
                Some(at) => pairs.push((axis, columns.remove(at))),
                None => rows.push(axis),
            }
        }
        let batch = self.rng.random_range(0..=pairs.len()).min(self.rng.random_range(0..=pairs.len()));
        let (own, other): (Vec<usize>, Vec<usize>) = pairs.iter().copied().unzip();
        let a_order = [&own[..batch], &rows, &own[batch..]].concat();
        let label = |axis: usize| char::from(b'a' + axis as u8);
        let b_label =
            |axis: usize| label(other.iter().position(|&o| o == axis).map_or(8 + axis, |at| own[at]));
        let kept = a_order[..batch + rows.len()].iter().map(|&axis| (label(axis), a.shape()[axis]));
        let (labels, shape): (Vec<char>, Vec<usize>) =
            kept.chain(columns.iter().map(|&axis| (b_label(axis), b.shape()[axis]))).unzip();
        self.fits(&shape)?;

        let order = self.order(labels.len());
        let subscripts = format!(
            "{},{}->{}",
            String::from_iter((0..a.ndim()).map(label)),
            String::from_iter((0..b.ndim()).map(b_label)),
            String::from_iter(order.iter().map(|&at| labels[at]))
        );
        let b = permute(&b, &[&other[..], &columns].concat());
        let product = reference::contract(&permute(a, &a_order), &b, batch, pairs.len() - batch);
        let scale = 1.0 / product.fold(1.0, |largest, x| x.abs().max(largest));
        self.push(subscripts.clone(), &[i, j], permute(&product, &order) * scale, move |v| {
            einsum(&subscripts, v[i], v[j]) * scale
        })
    }

    fn factorise(&mut self, i: usize, a: &ArrayD<f64>) -> Option<usize> {
        let a = a.clone().into_dimensionality::<Ix2>().ok().filter(|a| a.nrows() <= 64)?;
        let (n, scale) = (a.nrows(), 1.0 / (a.ncols() as f64 + 1.0));
        let factor = reference::cholesky(&(a.dot(&a.t()) * scale + Array2::<f64>::eye(n)));
        let half = reference::substitute(factor.view(), &a, 0..n);
        let (name, on_tape, value): Pair<fn(Var, Var) -> Var, _> = match self.rng.random_range(0..4) {
            0 => ("cholesky", |matrix, _| matrix.cholesky(), factor),
            1 => ("solve_lower", |matrix, a| matrix.cholesky().solve_lower(a), half),
            2 => ("solve_spd", Var::solve_spd, reference::substitute(factor.t(), &half, (0..n).rev())),
            _ => (
                "logdet",
                |matrix, a| a * matrix.logdet_spd().cos(),
                a * (2.0 * factor.diag().ln().sum()).cos(),
            ),
        };
        self.push(name, &[i], value.into_dyn(), move |v| {
            on_tape(v[i].matmul(v[i].t()) * scale + Var::eye(n), v[i])
        })
    }
}
