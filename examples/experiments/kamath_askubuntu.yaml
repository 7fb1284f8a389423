# Kamath et al., table 1: qqp to askubuntu.
train_file: askubuntu/train.jsonl.gz
validation_file: askubuntu/validation.jsonl.gz
test_file: askubuntu/test.jsonl.gz
source_file: qqp/train.jsonl.gz
max_source_rows: 15000
source_model: bimpm
source_epochs: 1
student: bimpm
target_teacher: none
expertise: published
mined_rows: 0
per_device_train_batch_size: 64
text_length: 30
num_train_epochs: 1
seeds: [1, 2, 3]
methods:
  - base:learning_rate=2e-3|4e-3
  - maxloss:domain_weight=0.05|0.5
  - grl-shared:domain_weight=0.05|0.5
  - grl:domain_weight=0.05|0.5
  - dakd-grl:domain_weight=0.05|0.5,kd_weight=0.2
