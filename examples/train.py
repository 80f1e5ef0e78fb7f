"""A training script for optlab to read, not to run: `optlab schedule plot examples/train.py`."""

import argparse
import math

import torch
from my_project import build_model, next_batch


def get_lr(it, args):
    if it < args.warmup:
        return args.lr * (it + 1) / args.warmup
    progress = (it - args.warmup) / (args.max_iters - args.warmup)
    assert 0 <= progress <= 1
    floor = args.lr / 10
    return floor + (args.lr - floor) * (1 + math.cos(math.pi * progress)) / 2


def train(args):
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=args.weight_decay)
    for it in range(args.max_iters):
        for group in optimizer.param_groups:
            group["lr"] = get_lr(it, args)
        model(next_batch()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=6e-4)
    parser.add_argument("--warmup", type=int, default=200)
    parser.add_argument("--max-iters", type=int, default=5000)
    parser.add_argument("--weight-decay", type=float, default=0.1)
    train(parser.parse_args())
