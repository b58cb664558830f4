//! Batches of samples that each fill a tile, in both precisions, against the same network on one sample at a time.

use ad_core::ndarray::{Array1, ArrayD, Axis};
use ad_core::random::{normal, seeded};
use ad_core::*;

use crate::assert_close;

/// Convolves \[channels, height, width\] with a weight \[groups, out, in, 3, 3\].
fn convolve(x: Var, weight: Var, stride: usize) -> Var {
    let (window, groups) = (Window { size: 3, stride, dilation: 1 }, weight.dim(0));
    let patches = x.pad(1, 1, 1).pad(2, 1, 1).windows(2, window).windows(1, window);
    let split = [&[groups, weight.dim(2)], &patches.shape()[1..]].concat();
    let y = einsum("goiuv,giurvc->gorc", weight, patches.reshape(split));
    y.reshape([groups * y.dim(1), y.dim(2), y.dim(3)])
}

/// Plain, depthwise and grouped convolutions, then attention over the pixels, and an embedding.
fn network(p: &Params, image: Var) -> Var {
    let x = (convolve(image, p.get("first"), 1) + p.get("shift")).tanh();
    let x = convolve(x + convolve(x, p.get("second"), 1).sin(), p.get("depthwise"), 2).sigmoid();
    let x = convolve(x, p.get("grouped"), 2).reshape([18, 49]).t();
    let heads = (x + p.get("table").gather(x.sum_axis(1).gt(0.0))).reshape([49, 2, 9]);
    let mixed = einsum("hij,jhd->ihd", einsum("ihd,jhd->hij", heads, heads).softmax(2), heads);
    -mixed.flatten().log_softmax(0).at(3)
}

#[test]
fn a_batch_is_the_sum_of_its_samples() {
    let layout = Layout::new().with("first", [1, 20, 3, 3, 3]).with("shift", [20, 1, 1]);
    let layout = layout.with("second", [1, 20, 20, 3, 3]).with("depthwise", [20, 1, 1, 3, 3]);
    let layout = layout.with("grouped", [2, 9, 10, 3, 3]).with("table", [2, 18]);
    let rng = &mut seeded(0);
    let [params, direction] = [(); 2].map(|()| 0.1 * normal(vec![layout.len()], rng));
    let images = normal(vec![5, 3, 27, 26], rng);
    let product =
        |flat: Var, v: Var, loss: &dyn Fn(&Params) -> Var| vec![hvp(|x| loss(&layout.split(x)), flat, v)];

    let shapes = [&[3, 27, 26], params.shape(), params.shape()];
    let alone = Plan::trace(&shapes, |x| product(x[1], x[2], &|p| network(p, x[0]))).unwrap();
    let mut expected = ArrayD::zeros(params.shape());
    for image in images.axis_iter(Axis(0)) {
        expected += &alone.run(&[image, params.view(), direction.view()]).unwrap()[0];
    }

    let batch = |x: &[Var]| product(x[1], x[2], &|p| vmap(|image| network(p, image), x[0]).sum());
    let batch = Recording::trace(&[images.shape(), shapes[1], shapes[2]], batch).unwrap();
    for precision in [Precision::Double, Precision::Single] {
        let plan = Plan::new(batch.clone(), PlanOptions { precision, held: Some(2) }).unwrap();
        assert!(
            plan.to_string().contains("in 5 tiles:") && plan.to_string().contains("overlap_add"),
            "{plan}"
        );
        let held = plan.hold(vec![images.to_shared(), params.to_shared()]).unwrap();
        for scale in [1.0, 2.0] {
            let found = held.run(&[(scale * &direction).view()]).unwrap().remove(0) / scale;
            let error = ((&found - &expected).pow2().sum() / expected.pow2().sum()).sqrt();
            assert!(error < 100.0 * precision.epsilon(), "{precision:?}: {error:e}");
        }
    }
    // The one-sample plan shares kernels with the batch, so it is checked too.
    let image = images.index_axis(Axis(0), 0);
    let f = Function::trace_named(&layout, |p| network(p, Var::constant(&image))).unwrap();
    let slope = |step: f64| {
        (f.grad(&(&params + step * &direction)).unwrap() - f.grad(&(&params - step * &direction)).unwrap())
            / (2.0 * step)
    };
    let difference = (4.0 * slope(1e-4) - slope(2e-4)) / 3.0 - f.hvp(&params, &direction).unwrap();
    assert!(difference.iter().all(|x| x.abs() < 1e-8));
}

#[test]
fn a_convolution_is_the_sum_over_its_window() {
    let (x, w) = (normal((5, 9, 37), &mut seeded(0)), normal((1, 35, 5, 3, 3), &mut seeded(1)));
    let [found] = evaluate(|| [convolve(Var::constant(&x), Var::constant(&w), 2)]).unwrap();
    let expected = ArrayD::from_shape_fn(vec![35, 5, 19], |at| {
        let term = |((_, _, i, u, v), w): ((usize, usize, usize, usize, usize), &f64)| {
            x.get((i, (2 * at[1] + u).wrapping_sub(1), (2 * at[2] + v).wrapping_sub(1)))
                .map_or(0.0, |x| x * w)
        };
        Array1::from_iter(w.indexed_iter().filter(|entry| entry.0.1 == at[0]).map(term)).sum()
    });
    assert_close(&found, &expected, "a convolution");
}
