"""The peer for one large update. Reads cases as JSON, and prints the seconds that each takes."""

import json
import sys
import time

import torch


def seconds(name, options, size, device, dtype="float32"):
    w = torch.rand(size, device=device, dtype=getattr(torch, dtype))
    w.grad = torch.rand_like(w)
    optimizer, times = getattr(torch.optim, name)([w], **options), []
    for _ in range(20):
        began = time.perf_counter()
        optimizer.step()
        w[0].item()  # waits for a GPU
        times.append(time.perf_counter() - began)
    return min(times)


print(json.dumps([seconds(*case) for case in json.loads(sys.argv[1])]))
