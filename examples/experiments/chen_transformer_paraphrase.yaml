# Chen et al., table 6: the transformer teacher for cikm_en. chen_paraphrase.yaml has the DAM teacher.
train_file: cikm_en/train.jsonl.gz
validation_file: cikm_en/validation.jsonl.gz
test_file: cikm_en/test.jsonl.gz
student: dam
target_teacher: transformer
expertise: published
mined_rows: 0
per_device_train_batch_size: 64
num_train_epochs: 3
seeds: [1, 2, 3, 4, 5]
methods:
  - base:learning_rate=1e-3|2e-3
  - dakd:kd_weight=1|4
  - with-mined-pairs=dakd:mined_rows=12000,kd_weight=4
