"""Times each workload in jitted JAX. Where there are several good ways to write one, each is timed."""

import commands
import jax_laplace
import jax_networks
import jax_objectives
import jax_processes
from harness import serve

if __name__ == "__main__":
    serve(jax_networks.cases, jax_laplace.cases, jax_processes.cases, jax_objectives.cases, commands.cases)
