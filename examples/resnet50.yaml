# ResNet-50 on ImageNet as a TF Model Garden experiment: 90 epochs of 312 updates, at a batch of 4096.
task:
  train_data:
    global_batch_size: 4096
trainer:
  train_steps: 28080
  optimizer_config:
    optimizer:
      type: sgd
      sgd:
        momentum: 0.9
    learning_rate:
      type: stepwise
      stepwise:
        boundaries: [9360, 18720, 24960]  # epochs 30, 60 and 80
        values: [1.6, 0.16, 0.016, 0.0016]  # from 0.1 per 256 images
    warmup:
      type: linear
      linear:
        warmup_steps: 1560  # 5 epochs
        warmup_learning_rate: 0.0
