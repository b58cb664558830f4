//! The `curvlab` program.

fn main() -> std::process::ExitCode {
    curvlab::cli::main()
}
