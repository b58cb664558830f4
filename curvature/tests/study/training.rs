use curvature::ad_core::Layout;
use curvature::ndarray::{Array1, array};
use curvature::study::{Progress, Study, Training};
use curvature::{Error, Loss, Model, Problem};

use crate::classifier;

fn study(training: Training) -> Study {
    Study { training: Some(training), approximations: Some(Vec::new()), ..Study::default() }
}

/// Least squares through (0, 1), (1, 2) and (2, 4), times a unit. The best line is (5/6 + 3x/2) units.
fn line(unit: f64) -> Problem {
    let model = Model::new(Layout::new().with("offset", []).with("slope", []), |p, x| {
        p.get("offset") + p.get("slope") * x
    });
    Problem::new(&model, Loss::Squared, &array![0.0, 1.0, 2.0], &(unit * array![1.0, 2.0, 4.0])).unwrap()
}

#[test]
fn with_a_step_scale_it_takes_the_same_path_to_the_optimum_in_any_units() {
    // Powers of two scale every number without rounding.
    let [small, plain, large] = [-40, 0, 40].map(|exponent| {
        let unit = 2f64.powi(exponent);
        let training =
            Training { learning_rate: 0.05, step_scale: Some(array![unit, unit]), ..Training::default() };
        study(training).run(&line(unit), &array![0.0, 0.0]).unwrap().params / unit
    });
    assert!(small == plain && large == plain, "{small} {plain} {large}");
    assert!((line(1.0).at(&plain).unwrap().loss().unwrap() - 1.0 / 12.0).abs() < 1e-10, "{plain}");
}

#[test]
fn checkpoints_are_distinct_and_run_from_the_start_to_the_end() {
    for epochs in [0, 1, 2, 7, 8, 30, 500] {
        for count in [1, 2, 3, 8, 20] {
            let results = study(Training { epochs, checkpoints: Some(count), ..Training::default() })
                .run(&line(1.0), &array![0.0, 0.0])
                .unwrap();
            let stops: Vec<usize> = results.checkpoints.iter().map(|checkpoint| checkpoint.epoch).collect();
            assert!(stops.is_sorted_by(|a, b| a < b) && stops.len() == count.min(epochs + 1), "{stops:?}");
            assert!(stops[stops.len() - 1] == epochs && (count == 1 || stops[0] == 0), "{stops:?}");
            assert!(
                results
                    .checkpoints
                    .iter()
                    .all(|checkpoint| checkpoint.loss == results.losses[checkpoint.epoch])
            );
        }
    }
}

#[test]
fn the_callback_sees_every_epoch_and_then_every_checkpoint() {
    let ((problem, params), mut seen) = (classifier(), Vec::new());
    let watch = |progress: Progress| match progress {
        Progress::Trained { epoch, .. } => seen.push(epoch),
        Progress::Measured(checkpoint) => seen.push(100 + checkpoint.epoch),
        Progress::Measuring { .. } => {}
    };
    let results = study(Training { epochs: 3, checkpoints: Some(2), ..Training::default() })
        .run_with(&problem, &params, watch)
        .unwrap();
    assert_eq!(seen, [0, 1, 2, 3, 100, 103]);
    assert_eq!(problem.at(&results.params).unwrap().value_and_grad().unwrap().0, results.checkpoints[1].loss);
}

#[test]
fn divergence_is_an_error_whether_or_not_it_overflows() {
    for (learning_rate, symptom) in [(1e200, "at epoch 1"), (1e9, "the loss rose")] {
        let error = study(Training { epochs: 10, learning_rate, ..Training::default() })
            .run(&line(1.0), &array![0.0, 0.0])
            .unwrap_err();
        assert!(matches!(error, Error::NotConverged { what: "training", .. }));
        assert!(
            error.to_string().contains(symptom) && error.to_string().contains("learning rate"),
            "{error}"
        );
    }
}

#[test]
fn bad_settings_are_named() {
    let scaled =
        |scale: Array1<f64>| ("step_scale", Training { step_scale: Some(scale), ..Training::default() });
    let cases = [
        ("learning_rate", Training { learning_rate: f64::NAN, ..Training::default() }),
        ("checkpoints", Training { checkpoints: Some(0), ..Training::default() }),
        ("fewer epochs", Training { epochs: usize::MAX, ..Training::default() }),
        scaled(array![1.0]),
        scaled(array![1.0, f64::INFINITY]),
    ];
    for (name, training) in cases {
        assert!(study(training).run(&line(1.0), &array![0.0, 0.0]).unwrap_err().to_string().contains(name));
    }
}
