//! Properties of random graphs. Set `GRAPH_ROUNDS=50` for a search that is 50 times as long.

use ad_core::ndarray::{ArrayD, Axis};
use ad_core::random::{normal, seeded};
use ad_core::{Plan, PlanOptions, Precision, Recording, Var, check_derivatives, hvp, jvp};

use crate::assert_close;
use crate::generate::{Graph, Kinks, LARGE, SMALL};

/// This many small graphs, and this many large ones.
fn graphs([small, large]: [u64; 2], kinks: Kinks) -> impl Iterator<Item = Graph> {
    let rounds: u64 = std::env::var("GRAPH_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let small = (0..small * rounds).map(move |seed| Graph::random(seed, SMALL, kinks));
    small.chain((0..large * rounds).map(move |seed| Graph::random(seed, LARGE, kinks)))
}

/// A value, a tangent and a Hessian-vector product, at `inputs[0]` along `inputs[1]`.
fn derivatives(graph: &Graph, inputs: &[Var]) -> Vec<Var> {
    let (x, v) = (inputs[0], inputs[1]);
    vec![graph.output(x), jvp(|x| graph.output(x), x, v), hvp(|x| graph.output(x).sin().sum(), x, v)]
}

fn directions(x: &ArrayD<f64>) -> ArrayD<f64> {
    normal([&[3], x.shape()].concat(), &mut seeded(0))
}

#[test]
fn values_agree_with_plain_arithmetic() {
    for graph in graphs([1500, 200], Kinks::Some) {
        let x = &graph.values[0];
        // An intermediate result is laid out differently when it is also an output.
        for wanted in [graph.ends(), (0..graph.values.len()).collect()] {
            let plan = Plan::trace(&[x.shape()], |x| {
                let vars = graph.record(x[0]);
                wanted.iter().map(|&index| vars[index]).collect()
            });
            let found = plan.and_then(|plan| plan.run(&[x.view()])).expect(&graph.description);
            for (found, &index) in found.iter().zip(&wanted) {
                assert_close(found, &graph.values[index], &format!("v{index} of {}", graph.description));
            }
        }
    }
}

#[test]
fn derivatives_pass_the_checker() {
    let check = |graph: Graph| {
        let error = check_derivatives(|x| graph.output(x), &graph.values[0]).err()?;
        Some(format!("{error} in {}", graph.description))
    };
    assert_eq!(graphs([300, 40], Kinks::None).filter_map(check).take(5).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_held_point_gives_the_results_of_plain_runs() {
    for graph in graphs([200, 80], Kinks::Some) {
        let (x, what) = (&graph.values[0], &graph.description);
        let plain = Plan::trace(&[x.shape(); 2], |inputs| derivatives(&graph, inputs)).expect(what);
        let split = Plan::trace_at_point(&[x.shape()], &[x.shape()], |inputs| derivatives(&graph, inputs));
        let held = split.and_then(|plan| plan.hold(vec![x.to_shared()])).expect(what);
        for v in directions(x).axis_iter(Axis(0)) {
            let expected = plain.run(&[x.view(), v.view()]).expect(what);
            let found = held.run(&[v]).expect(what);
            found.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected, what));
        }
    }
}

#[test]
fn single_precision_agrees_with_double() {
    for graph in graphs([200, 40], Kinks::None) {
        let (x, what) = (&graph.values[0], &graph.description);
        let recording = Recording::trace(&[x.shape()], |x| vec![graph.output(x[0])]).expect(what);
        let [double, single] = [Precision::Double, Precision::Single].map(|precision| {
            let plan = Plan::new(recording.clone(), PlanOptions { precision, held: None });
            plan.and_then(|plan| plan.run(&[x.view()])).expect(what).remove(0)
        });
        let tolerance = 1e-3 * double.fold(1.0, |largest, x| x.abs().max(largest));
        assert!((single - double).iter().all(|error| error.abs() <= tolerance), "{what}");
    }
}

#[test]
fn results_have_the_same_bits_for_any_number_of_threads() {
    for graph in graphs([0, 40], Kinks::Some) {
        let (x, what) = (&graph.values[0], &graph.description);
        let plan = Plan::trace(&[x.shape(); 2], |inputs| derivatives(&graph, inputs)).expect(what);
        let v = normal(x.shape(), &mut seeded(0));
        crate::replay::assert_same_bits(what, || plan.run(&[x.view(), v.view()]).unwrap());
    }
}
