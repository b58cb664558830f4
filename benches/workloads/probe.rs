//! One workload in a fresh process, for what criterion cannot see. It prints one line of JSON.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use curvlab::ad_core::ndarray::ArrayViewD;
use curvlab::ad_core::{CACHE_BUDGET_BYTES, profile};
use serde_json::json;

use crate::inputs::Inputs;
use crate::suite::{Call, Result, Suite};

/// A prime, so that no two columns of a large matrix fold onto the same slots.
const SLOTS: usize = 4093;

#[derive(Parser)]
struct Arguments {
    /// The workload, as group/job.
    #[arg(long)]
    probe: String,
    /// Where to save the inputs.
    #[arg(long)]
    save: Option<PathBuf>,
    /// The multiple of the usual number of rows.
    #[arg(long, default_value_t = 1)]
    row_factor: usize,
    /// How long to go on making warm calls.
    #[arg(long, default_value_t = 0.0)]
    seconds: f64,
    /// Prints where one more call spends its time.
    #[arg(long)]
    profile: bool,
}

pub fn run(suite: &Suite) -> Result<()> {
    let arguments = Arguments::parse();
    let workload = suite.workloads.iter().find(|w| format!("{}/{}", w.group, w.job) == arguments.probe);
    let workload = workload.ok_or_else(|| format!("there is no workload {}", arguments.probe))?;
    let mut inputs = Inputs::new(arguments.row_factor, arguments.save);

    let start = Instant::now();
    let mut call = (workload.prepare)(&mut inputs)?;
    let set_up = start.elapsed() - inputs.spent;
    let resident = memory("VmRSS:");
    let start = Instant::now();
    let result = call()?;
    let first = set_up + start.elapsed();
    let peak = memory("VmHWM:");

    let result_bytes = result.arrays().iter().map(|array| size_of::<f64>() * array.len()).sum::<usize>();
    let numbers: Vec<_> = result.arrays().iter().map(fold).collect();
    drop(result);
    let report = json!({
        "first_s": first.as_secs_f64(),
        "warm_s": median_seconds(&mut call, arguments.seconds)?,
        "peak_bytes": peak,
        "working_bytes": peak.zip(resident).map(|(peak, before)| peak.saturating_sub(before + result_bytes)),
        "result_bytes": result_bytes,
        "budget_bytes": CACHE_BUDGET_BYTES,
        "numbers": numbers,
    });
    println!("{report}");
    if arguments.profile {
        eprint!("{}", profile(call).1);
    }
    Ok(())
}

/// Adds entry i, in row-major order, to slot i mod [`SLOTS`]. Every entry counts, and a small array is unchanged.
fn fold(array: &ArrayViewD<f64>) -> Vec<f64> {
    let mut slots = vec![0.0; SLOTS.min(array.len())];
    array.iter().enumerate().for_each(|(index, entry)| slots[index % SLOTS] += entry);
    slots
}

fn median_seconds(call: &mut Call, budget: f64) -> Result<Option<f64>> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while begun.elapsed().as_secs_f64() < budget {
        let start = Instant::now();
        call()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times.get(times.len() / 2).map(|time| time.as_secs_f64()))
}

/// A figure of this process's memory in bytes, on Linux.
fn memory(field: &str) -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}
