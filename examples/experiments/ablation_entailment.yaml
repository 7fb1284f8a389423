# What each part of the default recipe adds, on the validation rows.
train_file: scitail/train.jsonl.gz
validation_file: scitail/validation.jsonl.gz
test_file: scitail/validation.jsonl.gz
student: transformer-3
seeds: [1]
methods:
  - no-hints=dakd:hint_weight=0
  - default=dakd
