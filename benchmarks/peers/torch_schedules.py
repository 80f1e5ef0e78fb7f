"""The seconds that torch takes to step each scheduler so many times."""

import json
import sys
import time

import torch

seconds = []
for spec, steps in json.loads(sys.argv[1]):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler = eval(spec)
    optimizer.step()
    began = time.perf_counter()
    for _ in range(steps):
        scheduler.step()
    seconds.append(time.perf_counter() - began)
print(json.dumps(seconds))
