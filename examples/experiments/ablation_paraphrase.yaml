# What each part of the default recipe adds, on the validation rows.
train_file: cikm_en/train.jsonl.gz
validation_file: cikm_en/validation.jsonl.gz
test_file: cikm_en/validation.jsonl.gz
student: conv
seeds: [1, 2]
methods:
  - no-mined-pairs=dakd:mined_rows=0,hint_weight=0
  - no-hints=dakd:hint_weight=0
  - hints=dakd:hint_weight=0.1
