- id: optlab-schedule-check
  name: optlab schedule check
  description: Finds the faults of a learning-rate schedule before the run. Set `files` to your training configs.
  entry: optlab schedule check
  language: python
  language_version: python3.15
  files: '(^|/)configs?/.*\.(ya?ml|json)$'
