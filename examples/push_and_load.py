"""Push a student to a private Hub repository, and load it back in two ways. Run `hf auth login` first."""

import argparse

from transformers import pipeline

from hf_dakd import Matcher, distill

parser = argparse.ArgumentParser(description=__doc__)
for name in ("train_file", "output_dir", "hub_model_id"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--base_model")
options = parser.parse_args()

distill(**vars(options), push_to_hub=True, hub_private_repo=True)

a, b = "where is my parcel", "my parcel is late"
print(Matcher.from_pretrained(options.hub_model_id).predict([(a, b)])[0])
# This line also works where hf-dakd is not installed.
classify = pipeline("text-classification", options.hub_model_id, trust_remote_code=True)
print(classify({"text": a, "text_pair": b})["score"])
