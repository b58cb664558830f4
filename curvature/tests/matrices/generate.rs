//! Random architectures, which test how layers, biases and parts are found on the tape.

use ad_core::random::rand::seq::{IndexedRandom, SliceRandom};
use ad_core::random::{RngExt, seeded};
use ad_core::{Layout, Var, scope};
use curvature::Model;

/// From two earlier vectors, a weight and a bias to a new vector. All have one width.
type Step = fn([Var; 2], Var, Var) -> Var;

const STEPS: &[Step] = &[
    |[x, _], w, b| (w.matmul(x) + b).tanh(),
    |[x, _], w, b| (b + x.matmul(w)).sin(),
    |[x, y], w, b| w.matmul(x) + b + y,
    |[x, y], w, _| w.matmul(x).sigmoid() * y,
    |[x, _], w, b| w.t().matmul(x.insert_axis(1)).flatten() - b,
    |[x, y], w, b| (x.matmul(w).dot(y) + b).tanh(),
    |[x, _], _, b| (b.dot(x) * x).sin(),
    |[x, _], w, b| w.matmul(b) * x,
    |[x, y], _, _| x * y,
];

/// A model from `width` inputs to `width` outputs. Some arrays are used several times, and some never.
pub fn architecture(seed: u64, width: usize) -> Model {
    let rng = &mut seeded(seed);
    let count = rng.random_range(2..6);
    let mut arrays: Vec<_> = (0..count)
        .flat_map(|i| [(format!("w{i}"), vec![width; 2]), (format!("b{i}"), vec![width])])
        .collect();
    match rng.random_range(0..4) {
        0 => arrays.shuffle(rng),
        1 => arrays.reverse(),
        _ => {}
    }
    let step = |i: usize| {
        let mut mostly_own = || if rng.random_bool(0.8) { i } else { rng.random_range(0..=i) };
        let [x, weight, bias] = [(); 3].map(|()| mostly_own());
        let part = *["", "early", "late"].choose(rng).unwrap();
        (*STEPS.choose(rng).unwrap(), [x, rng.random_range(0..=i)], weight, bias, part)
    };
    let steps: Vec<_> = (0..count).map(step).collect();
    let layout = arrays.into_iter().fold(Layout::new(), |layout, (name, shape)| layout.with(name, shape));
    Model::new(layout, move |p, x| {
        let mut vectors = vec![x];
        for &(step, from, weight, bias, part) in &steps {
            let (w, b) = (p.get(&format!("w{weight}")), p.get(&format!("b{bias}")));
            vectors.push(scope(part, || step(from.map(|index| vectors[index]), w, b)));
        }
        vectors[count] + vectors[count - 1]
    })
}
