"""Runs small configs through the real Trainer, Lightning and MMEngine's Runner, and records each update's rate."""

import json
import sys
import tempfile
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook


class Model(torch.nn.Module):
    """Its gradient is twice its parameters whatever the examples, so a replay needs no data."""

    def __init__(self):
        super().__init__()
        self.dense, self.ln_1 = torch.nn.Linear(2, 1), torch.nn.LayerNorm(2)
        for parameter in self.double().parameters():
            torch.nn.init.ones_(parameter)

    def forward(self, x):
        return {"loss": sum((parameter**2).sum() for parameter in self.parameters())}


def examples(case):
    return [{"x": torch.zeros(1)}] * case["dataset_size"]


def huggingface(case, folder):
    from accelerate.data_loader import prepare_data_loader
    from transformers import Trainer, TrainingArguments

    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    args, model = TrainingArguments(folder, **quiet, **case["config"]), Model()
    trainer = Trainer(model, args, train_dataset=examples(case))
    if case["processes"] == 1:
        trainer.train()
        return {"params": {name: value.tolist() for name, value in model.named_parameters()}}
    loader = torch.utils.data.DataLoader(examples(case), args.train_batch_size, drop_last=args.dataloader_drop_last)
    shard = prepare_data_loader(loader, num_processes=case["processes"], process_index=0)
    total = trainer.set_initial_training_values(args, shard)[-1]
    optimizer, scheduler = trainer.create_optimizer(), trainer.create_scheduler(total)
    for _ in range(total):
        optimizer.step()
        scheduler.step()
    return {}


def lightning(case, folder):
    from lightning.pytorch import LightningModule, Trainer
    from lightning.pytorch.cli import LightningCLI, instantiate_class

    config = case["config"]

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(batch)["loss"]

        def configure_optimizers(self):
            optimizer = instantiate_class(self.parameters(), config["optimizer"])
            scheduler = instantiate_class(optimizer, config["lr_scheduler"])
            return LightningCLI.configure_optimizers(self, optimizer, scheduler)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "default_root_dir": folder}
    loader = torch.utils.data.DataLoader(examples(case), config["data"]["batch_size"])
    Trainer(**quiet, **config["trainer"]).fit(Module(), loader)
    return {}


def mmengine(case, folder):
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Module(BaseModel):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def forward(self, x, mode):
            return self.model(x)

    config = case["config"]
    loading = {"sampler": {"type": "DefaultSampler"}, "collate_fn": {"type": "default_collate"}}
    config["train_dataloader"] |= {"dataset": examples(case), **loading}
    Runner(Module(), folder, default_hooks={"checkpoint": None, "logger": None}, log_level="ERROR", **config).train()
    return {}


def answer(case):
    rates = []
    hook = register_optimizer_step_pre_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"]))
    with hook, tempfile.TemporaryDirectory() as folder:
        return {"rates": rates} | globals()[case["stack"]](case, folder)


asked, answered = map(Path, sys.argv[1:])
answered.write_text(json.dumps({name: answer(case) for name, case in json.loads(asked.read_text()).items()}))
