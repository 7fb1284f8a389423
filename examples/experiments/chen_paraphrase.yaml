# Chen et al., tables 3, 4 and 7: qqp to cikm_en.
train_file: cikm_en/train.jsonl.gz
validation_file: cikm_en/validation.jsonl.gz
test_file: cikm_en/test.jsonl.gz
source_file: qqp/train.jsonl.gz
source_model: dam
source_epochs: 3
max_source_rows: 30000
student: dam
target_teacher: none
expertise: published
mined_rows: 0
per_device_train_batch_size: 64
text_length: 40
num_train_epochs: 3
seeds: [1, 2, 3, 4, 5]
methods:
  - base:learning_rate=1e-3|2e-3
  - fs:learning_rate=1e-3|2e-3
  - sp:learning_rate=1e-3|2e-3
  - kd-hard:kd_weight=0.1|0.5
  - kd-soft:kd_weight=0.1|0.5
  - dakd:kd_weight=0.2|1
  - without-kd=dakd:kd_weight=0,hint_weight=0.1|1
  - without-hints=dakd:hint_weight=0,kd_weight=0.2|1
  - dakd-grl:kd_weight=0.2|1
