//! The benchmark: `cargo bench --bench workloads -- FILTER`. `benches/compare.py` sets it against the peers.
//!
//! | Module | Job |
//! | --- | --- |
//! | `networks`, `architectures` | curvature of networks |
//! | `processes`, `fits` | Gaussian processes and linear regression; whole fits |
//! | `objectives` | functions that are not networks |
//! | `commands` | `curvlab study` and `curvlab gp` as processes |
//! | `suite`, `inputs` | what a workload is, and its seeded inputs |
//! | `probe` | one workload in a fresh process: its numbers, its first call and its memory |

mod architectures;
mod commands;
mod fits;
mod inputs;
mod networks;
mod objectives;
mod probe;
mod processes;
mod suite;

use std::time::Duration;

use criterion::{Criterion, SamplingMode};

use crate::inputs::Inputs;
use crate::suite::{Result, Suite};

fn main() -> Result<()> {
    let mut suite = Suite::default();
    networks::add(&mut suite);
    processes::add(&mut suite);
    fits::add(&mut suite);
    objectives::add(&mut suite);
    commands::add(&mut suite);
    match std::env::args().nth(1).as_deref() {
        Some("--probe") => probe::run(&suite)?,
        _ => time(&suite),
    }
    Ok(())
}

fn time(suite: &Suite) {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .nresamples(2000)
        .configure_from_args();
    for workload in &suite.workloads {
        // Criterion enters the closure once for each sample, and never for a workload that is filtered out.
        let mut prepared = None;
        let mut group = criterion.benchmark_group(workload.group);
        group.sampling_mode(SamplingMode::Flat).bench_function(workload.job, |bencher| {
            let call = prepared.get_or_insert_with(|| {
                let mut call = (workload.prepare)(&mut Inputs::new(1, None)).expect("the set-up succeeds");
                call().expect("the first call, which plans, succeeds");
                call
            });
            bencher.iter(|| call().expect("the call succeeds"));
        });
    }
    criterion.final_summary();
}
