//! The `curvlab` program.

fn main() -> std::process::ExitCode {
    curvlab::cli::run(std::env::args_os().collect()).into()
}
