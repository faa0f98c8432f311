"""What each process of the distributed test runs, where a spawned one can import it."""

import os

import torch
from torch import distributed, nn

import onnxopt.torch
from wrapping import Custom


def half_used():
    return Custom(lambda m, x: m.a(x).tanh())


def fit(module, batches):
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    for x in batches:
        optimizer.zero_grad()
        module(x).square().mean().backward()
        optimizer.step()


def fit_one_rank(rank, folder, batches, device):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    wrapped = onnxopt.torch.wrap(half_used().to(device))
    parallel = nn.parallel.DistributedDataParallel(wrapped, find_unused_parameters=True)
    fit(parallel, batches.to(device).chunk(2, dim=1)[rank])
    assert wrapped.export_count == 1
    torch.save(wrapped.state_dict(), folder / f"{rank}.pt")
    distributed.destroy_process_group()
