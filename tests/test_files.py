"""Files as people really save them."""

import csv
import gzip
import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from conftest import write_csv, write_pairs
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from hf_dakd import DAKDError, limits, load_labelled
from hf_dakd.data.columns import FileOptions
from hf_dakd.data.entries import Entry
from hf_dakd.data.faq_files import load_faq, load_queries
from hf_dakd.data.labels import LabelSpace
from hf_dakd.data.rows import load_unlabelled, sides
from hf_dakd.data.splitting import hold_out, report_conflicts
from hf_dakd.data.writing import write_table

HEADER = ["text_a", "text_b", "label"]
ROWS = [
    ["null", "NA", 1],
    ["007", "1e5", 0],
    ['say "hi", then; go', "two\nlines", 1],
    ["¿Dónde? Где 哪里 🙂", "[SEP] None", 0],
]


def read(path, **options):
    rows, _ = load_labelled(path, options=FileOptions(**options))
    return [list(row.values()) for row in rows]


def delimited(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def objects():
    return [dict(zip(HEADER, row, strict=True)) for row in ROWS]


UNTIDY = {
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "tabs.txt": delimited([HEADER, *ROWS], delimiter="\t"),
    "bom.CSV": "\ufeff" + delimited([HEADER, *ROWS]),
    "unix.csv": delimited([HEADER, *ROWS], lineterminator="\n"),
    "quoted.csv": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "empty-rows.csv": delimited([[], HEADER, ["", "", ""], *ROWS[:2], [], [" "], *ROWS[2:], []]),
    "title.csv": delimited([["Export, March"], ["Text", "Label"], [], HEADER, *ROWS]),
    "excel-hint.csv": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "header.csv": delimited([[" Text A", "TEXT-B ", "Label"], *ROWS]),
    "quora.csv": delimited([["id", "question1", "question2", "is_duplicate", ""], *([7, *row, ""] for row in ROWS)]),
    "joined.csv": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "array.json": json.dumps(objects(), indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": objects()}),
    "lines.json": "\n".join(map(json.dumps, objects())),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in objects()),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_files_read_as_the_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(UNTIDY[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(UNTIDY[name].encode()))
    assert read(tmp_path / name) == read(tmp_path / f"{name}.gz") == ROWS


def test_xlsx_and_parquet(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["Our pairs"], [], [None, *HEADER], *([None, *row] for row in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "pairs.xlsx")
    pd.DataFrame(objects()).to_parquet(tmp_path / "pairs.parquet")
    assert read(tmp_path / "pairs.xlsx") == read(tmp_path / "pairs.parquet") == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "pairs.xlsx")
    with pytest.raises(DAKDError, match="keep the rows on one sheet"):
        read(tmp_path / "pairs.xlsx")


def test_a_datasets_name_and_its_class_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    rows = Dataset.from_list(objects()).cast_column("label", ClassLabel(names=["entailment", "not_entailment"]))
    rows.to_parquet("mine/validation.parquet")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    assert read("mine:validation") == read(rows) == [[a, b, 1 - label] for a, b, label in ROWS]


@pytest.mark.parametrize("second", ["plain", 'closes"'])
def test_a_tsv_field_that_opens_with_a_quote(tmp_path, second):
    (tmp_path / "a.tsv").write_text(f'text_a\ttext_b\tlabel\n"opens\tb\t1\n{second}\td\t0\ne\tf\t1\n')
    assert read(tmp_path / "a.tsv") == [['"opens', "b", 1], [second, "d", 0], ["e", "f", 1]]


cells = (
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12).map(str.strip).filter(bool)
)


@given(st.lists(st.tuples(cells, cells), min_size=2, max_size=6), st.sampled_from(",;\t"))
def test_any_text_survives_any_separator(tmp_path_factory, pairs, delimiter):
    rows = [[a, b, place % 2] for place, (a, b) in enumerate(pairs)]
    file = tmp_path_factory.getbasetemp() / "property.csv"
    file.write_bytes(delimited([HEADER, *rows], delimiter=delimiter).encode())
    assert read(file) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_and_never_garbled(tmp_path, encoding):
    rows = [["café", "b", 1], ["niño", "d", 0]]
    (tmp_path / "a.csv").write_bytes(delimited([HEADER, *rows]).encode(encoding))
    with pytest.raises(DAKDError, match="--encoding"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", encoding=encoding) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text_a,text_b,label\na,b,1\nc, d,e,0\n", r"a\.csv, row 3: 4 fields"),
        ("a.csv", 'text_a,text_b,label\n"a,b,1\nc,d,0\n', r"a\.csv, row 2: a quote"),
        ("a.csv", "left,right,label\na,b,1\n", "expected the columns .*found 'left,right,label'"),
        ("a.csv", "text_a,text_b,label,Label\na,b,1,0\n", "two columns are named"),
        ("a.csv", "query,passage,label\na,b,1\n", "expected the columns"),
        ("a.csv", "", "expected the columns"),
        ("a.csv", "text_a,text_b,label\n", "no rows"),
        (
            "a.jsonl",
            '{"text": "a", "label": 1}\n{"text": "b", "label": 0}\n{"text"\n',
            r"a\.jsonl, row 3: not valid JSON",
        ),
        ("a.xlsx", "not a workbook", "cannot read"),
        ("a.csv.gz", "not gzip", "cannot read"),
        ("a.docx", "", "save it as"),
        ("a.csv", "text,label\n" + "a" * 100_001 + ",1\n", "row 2.*limit of 100,000"),
        ("a.csv", "a" * 10_000_001, "limit of 10,000,000"),
    ],
    ids=range(13),
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DAKDError, match=message):
        read(tmp_path / name)


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_ROWS", 3)
    with pytest.raises(DAKDError, match="limit of 3"):
        read(write_pairs(tmp_path / "a.csv", ROWS))


def test_flags_name_other_columns(tmp_path):
    file = write_csv(tmp_path / "a.csv", ["right", "left", "same?"], [[b, a, label] for a, b, label in ROWS])
    assert read(file, text_a_column="left", text_b_column="right", label_column="same?") == ROWS


def labels_of(tmp_path, typed, **options):
    rows, labels = load_labelled(write_pairs(tmp_path / "a.csv", [("a", "b", label) for label in typed]), **options)
    return labels.names, [None if math.isnan(value) else value for value in rows["label"]]


@pytest.mark.parametrize(
    ("typed", "names", "values"),
    [
        (["1.0", "0", "1", "0,0"], ("0", "1"), [1, 0, 1, 0]),
        (["TRUE", "false", " True"], ("false", "true"), [1, 0, 1]),
        (["yes", "1", "No", "yes", "duplicate"], ("no", "yes"), [1, 1, 0, 1, 1]),
        (["duplicate", "not_duplicate"], ("not_duplicate", "duplicate"), [1, 0]),
        (["Entailment", "neutral", "entails"], ("neutral", "entailment"), [1, 0, 1]),
        (["duplicate", "other"], ("other", "duplicate"), [1, 0]),
        (["1", "0", "", "-1", "NaN", "#N/A"], ("0", "1"), [1, 0, None, None, None, None]),
        (["1", "-1"], ("-1", "1"), [1, 0]),
        (["0,5", "1", "2.25", "-1", ""], (), [0.5, 1, 2.25, -1, None]),
        (["neutral", "Entailment", "contradiction"] * 2, ("contradiction", "entailment", "neutral"), [2, 1, 0] * 2),
        (["positive", "neutral", "negative"] * 2, ("negative", "neutral", "positive"), [2, 1, 0] * 2),
        (["2", "0", "1"] * 2, ("0", "1", "2"), [2, 0, 1] * 2),
    ],
)
def test_labels(tmp_path, typed, names, values):
    assert labels_of(tmp_path, typed) == (names, values)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["cat", "dog"], "positive class"),
        (["1", "2"], "positive class"),
        (["1", "yes"], "same class"),
        (["0", "1", "maybe", "maybe"], "row 4: unknown label 'maybe'"),
        (["0", "1"] * 9 + ["11"], "row 20: unknown label '11'"),
        (["0", "1"] * 20 + ["0.5"], "--regression"),
        (["0.5", "high"], "row 3: unknown label 'high'; expected a number"),
        (["", ""], "no row has a label"),
    ],
)
def test_ambiguous_labels_are_never_guessed(tmp_path, typed, message):
    with pytest.raises(DAKDError, match=message):
        labels_of(tmp_path, typed)


def test_named_classes_and_other_domains(tmp_path):
    assert labels_of(tmp_path, ["cat", "Dog"], classes=["dog", "cat"]) == (("dog", "cat"), [1, 0])
    nli = ["contradiction", "entailment", "neutral"]
    assert labels_of(tmp_path, nli, labels=LabelSpace(("neutral", "entailment")), other_domain=True)[1] == [1, 0]
    assert labels_of(tmp_path, nli, labels=LabelSpace(("0", "1")), other_domain=True)[1] == [0, 1, 0]
    with pytest.raises(DAKDError, match="unknown label 'contradiction'"):
        labels_of(tmp_path, nli, labels=LabelSpace(("a", "b")))


def test_dropped_rows_and_conflicts_are_counted(tmp_path, caplog):
    rows, _ = load_labelled(write_pairs(tmp_path / "a.csv", [("a", "b", 1), ("", "b", 1), ("A!", "b", 0)]))
    report_conflicts(rows, "a.csv")
    assert "left out 1 rows with an empty text (first: row 3)" in caplog.text
    assert "1 repeated rows have conflicting labels" in caplog.text


def test_repeated_pairs_never_straddle_the_split(tmp_path):
    rows = [row for n in range(50) for row in ((f"a{n}", f"b{n}", n % 2), (f"B{n}?", f"a{n}", n % 2))]
    train, validation = hold_out(*load_labelled(write_pairs(tmp_path / "a.csv", rows)), seed=1)
    numbers = [{text[1:].rstrip("?") for text in part["text_a"]} for part in (train, validation)]
    assert not numbers[0] & numbers[1]
    assert (len(train), len(validation), np.mean(validation["label"])) == (80, 20, 0.5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.txt", 'hello, you\n\n"quote\nquestion\n'),
        ("log.csv", 'text\nhello, you\n"quote\nquestion\n'),
        ("log.csv", 'text\n"hello, you"\n"""quote"\nquestion\n'),
    ],
)
def test_unlabelled_texts(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert sides(load_unlabelled(tmp_path / name, FileOptions())) == [["hello, you", '"quote', "question"]]


def test_faq_entries(tmp_path):
    rows = [["q1", "A"], ["q2", "B"], ["q3", "A"], ["q1", "A"]]
    entries = load_faq(write_csv(tmp_path / "a.csv", ["Question", "Answer"], rows))
    assert [(entry.questions, entry.answer) for entry in entries] == [(("q1", "q3"), "A"), (("q2",), "B")]
    assert {e.id for e in load_faq(write_csv(tmp_path / "b.csv", ["question", "answer"], rows[::-1]))} == {
        e.id for e in entries
    }
    queries = write_csv(tmp_path / "q.csv", ["query", "id"], [["x", "B"], ["y", ""]])
    assert load_queries(queries, [entry.id for entry in entries], FileOptions()) == (["x", "y"], [entries[1].id, None])
    with_ids = [["007", "q1", "A"], ["007", "q2", ""], ["7", "q3", "A"]]
    file = write_csv(tmp_path / "c.csv", ["id", "question", "answer"], with_ids)
    assert load_faq(file) == [Entry("007", ("q1", "q2"), "A"), Entry("7", ("q3",), "A")]
    with pytest.raises(DAKDError, match="row 5: the id '7' has another answer in row 4"):
        load_faq(write_csv(tmp_path / "c.csv", ["id", "question", "answer"], [*with_ids, ["7", "q4", "B"]]))


def test_written_text_never_becomes_a_formula(tmp_path):
    row = ["=1+1", "@x", "-2+3", "-2.5", -3]
    write_table(tmp_path / "a.csv", ["=h", "b", "c", "d", "e"], [row])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == ["'=h,b,c,d,e", "'=1+1,'@x,'-2+3,-2.5,-3"]
    write_table(tmp_path / "a.xlsx", list("abcde"), [row])
    written = load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in written] == list(zip(row, "ssssn", strict=True))


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl.gz", "parquet", "xlsx"])
def test_every_written_format_reads_back(tmp_path, extension):
    write_table(tmp_path / f"a.{extension}", HEADER, iter(ROWS))
    assert read(tmp_path / f"a.{extension}") == ROWS
