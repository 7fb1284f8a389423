# Chen et al., table 5 and figure 3: one teacher for each MultiNLI genre. chen_entailment.yaml has the single teacher.
train_file: scitail/train.jsonl.gz
validation_file: scitail/validation.jsonl.gz
test_file: scitail/test.jsonl.gz
source_file: multinli/train.jsonl.gz
source_model: dam
source_epochs: 3
max_source_rows: 30000
student: dam
target_teacher: none
expertise: published
mined_rows: 0
per_device_train_batch_size: 64
text_length: 50
num_train_epochs: 3
seeds: [1, 2, 3, 4, 5]
source_column: genre
methods:
  - base:learning_rate=1e-3|2e-3
  - kd-soft:kd_weight=0.1|0.5
  - dakd:kd_weight=0.5|2.5
