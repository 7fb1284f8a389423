# Chen et al., table 9: electronics reviews to books.
train_file: reviews/books/train.jsonl
validation_file: reviews/books/validation.jsonl
test_file: reviews/books/test.jsonl
source_file: [reviews/electronics/train.jsonl]
source_model: textcnn
source_epochs: 6
student: textcnn
target_teacher: none
expertise: published
mined_rows: 0
text_length: 128
seeds: [1, 2, 3, 4, 5]
methods:
  - base:learning_rate=5e-4|2e-3
  - fs:learning_rate=5e-4|2e-3
  - sp:learning_rate=5e-4|2e-3
  - dakd:learning_rate=5e-4|2e-3,hint_weight=0.02
