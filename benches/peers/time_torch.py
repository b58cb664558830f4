"""Times each workload in PyTorch, curvlinops, BackPACK, GPyTorch and scikit-learn."""

import warnings

import fits
import torch
import torch_networks
import torch_processes
from harness import serve

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float64)
    serve(torch_networks.cases, torch_processes.cases, fits.cases)
