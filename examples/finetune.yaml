# A Hugging Face fine-tune. Without max_steps, give the length with --steps, or with --dataset-size and --processes.
output_dir: out
learning_rate: 2e-5
lr_scheduler_type: cosine
warmup_steps: 0.1  # below 1, a share of the run
max_steps: 1000
num_train_epochs: 3
per_device_train_batch_size: 8
gradient_accumulation_steps: 2
weight_decay: 0.01
