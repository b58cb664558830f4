"""Times each workload in PyTorch, curvlinops, BackPACK and GPyTorch."""

import warnings

import torch
import torch_networks
import torch_processes
from harness import serve

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float64)
    serve(torch_networks.cases, torch_processes.cases)
