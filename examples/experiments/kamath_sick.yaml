# Kamath et al., table 1: snli to sick.
train_file: sick/train.jsonl.gz
validation_file: sick/validation.jsonl.gz
test_file: sick/test.jsonl.gz
source_file: snli/train.jsonl.gz
max_source_rows: 15000
source_model: bimpm
source_epochs: 2
student: bimpm
target_teacher: none
expertise: published
mined_rows: 0
per_device_train_batch_size: 64
text_length: 30
num_train_epochs: 3
seeds: [1, 2, 3]
methods:
  - base:learning_rate=2e-3|4e-3
  - maxloss:domain_weight=0.05|0.5
  - grl-shared:domain_weight=0.05|0.5
  - grl:domain_weight=0.05|0.5
  - dakd-grl:domain_weight=0.05|0.5,kd_weight=0.2
  # Other conditions: a weaker base model, a constant λ, and another backbone.
  - base-1-epoch=base:num_train_epochs=1,learning_rate=4e-3
  - grl-1-epoch=grl:num_train_epochs=1,domain_weight=0.5,learning_rate=4e-3
  - grl-1-epoch-constant=grl:num_train_epochs=1,domain_weight=0.5,learning_rate=4e-3,domain_schedule=constant
  - base-dam=base:student=dam,learning_rate=1e-3
  - grl-dam=grl:student=dam,domain_weight=0.5,learning_rate=1e-3
