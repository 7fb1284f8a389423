"""Turn an FAQ file into a service, adding an entry on the way."""

import argparse

import uvicorn

from hf_dakd import FAQ, distill
from hf_dakd.serving.app import create_app

parser = argparse.ArgumentParser(description=__doc__)
for name in ("faq_file", "output_dir"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--base_model")
parser.add_argument("--port", type=int, default=8080)
options = parser.parse_args()

distill(faq_file=options.faq_file, base_model=options.base_model, output_dir=options.output_dir).show()

faq = FAQ.from_pretrained(options.output_dir)
faq.add(["Are you open on New Year's Day?", "Holiday opening hours"], "We are closed on public holidays.", "holidays")
faq.save()

uvicorn.run(create_app(faq.matcher, faq), host="127.0.0.1", port=options.port, access_log=False)
