import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from agls_jax.errors import InputError
from agls_jax.files import arrow_tables
from agls_jax.files.tables import read_table

ROWS = [
    {"path": "café.png", "label": 2, "p": 0.25, "probs": [0.25, 0.75], "day": "2024-01-02"},
    {"path": "b.png", "label": None, "p": None, "probs": [1.0, 0.0], "day": "2024-01-03"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def as_parquet(table):
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, row_group_size=1)
    return sink.getvalue().to_pybytes()


PARQUET = as_parquet(pa.Table.from_pylist(ROWS))


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.parquet", PARQUET),
        ("part-0", PARQUET),
        ("t.jsonl", LINES),
        ("t.json", LINES),
        ("t.ndjson", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("t.jsonl", LINES.encode("utf-8-sig")),
        ("t.jsonl.gz", gzip.compress(LINES.encode())),
        (
            "t.csv",
            'path,label,p,probs,day\ncafé.png,2,0.25,"[0.25, 0.75]",2024-01-02\n'
            'b.png,,,"[1.0, 0.0]",2024-01-03\n',
        ),
    ],
)
def test_every_format_gives_the_table_that_a_csv_does(read, name, content):
    table = read(name, content)
    assert (table.header, len(table), table.width) == (list(ROWS[0]), 2, 5)
    assert table.row(0) == ["café.png", "2", "0.25", "[0.25, 0.75]", "2024-01-02"]
    assert table.column(1) == ["2", ""]
    assert_array_equal(table.numbers([1, 2]), [[2, 0.25], [np.nan, np.nan]])
    assert_array_equal(table.lists(3), [[0.25, 0.75], [1, 0]])


def test_each_field_of_a_record_is_a_column(read):
    row = {"image": {"bytes": b"\x89PNG", "path": "a.png"}, "top": [{"c": "x"}, {"c": "y"}]}
    table = read("t.pq", as_parquet(pa.Table.from_pylist([row | {"one": [0.5]}])))
    assert table.header == ["image.bytes", "image.path", "top.c", "one"]
    assert table.row(0) == ["", "a.png", "['x', 'y']", "0.5"]
    assert table.lists(2).tolist() == [["x", "y"]]


def test_the_index_that_pandas_stored_comes_first_without_a_name(read):
    table = read("t.pq", as_parquet(pa.table({"a": [1], "__index_level_0__": [7]})))
    assert (table.header, table.row(0)) == (["", "a"], ["7", "1"])


def test_categories_keep_their_order(read):
    column = pa.DictionaryArray.from_arrays([1, None, 0], ["low", "high"])
    table = read("t.pq", as_parquet(pa.table({"a": column})))
    assert (table.column(0), table.categories(0)) == (["high", "", "low"], ["low", "high"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.parquet", PARQUET[:-20], "cut off, damaged"),
        ("t.parquet", b"", "cannot be read as Parquet"),
        ("t.parquet", as_parquet(pa.table({"a": pa.array([], pa.int8())})), "has no rows"),
        ("t.jsonl", "\n", "is empty"),
        ("t.jsonl", "\n" + LINES[:-20], "line 3: .* a whole object"),
        ("t.jsonl", '{"a": 1}\n\n{"a": "x"}', "line 3: .* number to string"),
        ("t.jsonl", "a,b\n1,2\n", "line 1: "),
        ("t.json", json.dumps(ROWS, indent=1), "not JSON Lines"),
        ("t.jsonl", '{"a": [1, 2]}\n\n{"a": [1]}', "line 3: .* has length 1, after rows of 2"),
        ("t.jsonl", '{"a": [1, 2]}\n{"a": null}', "line 2: .* has length 0"),
        ("t.pq", as_parquet(pa.table({"a": [[1, 2], [3]]})), r"row 1 \(counting from 0\)"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content).lists(0)


def test_a_huge_parquet_file_is_refused_from_its_footer(read, monkeypatch):
    monkeypatch.setattr(arrow_tables, "MAX_VALUES", 11)
    with pytest.raises(InputError, match="holds 12 values"):
        read("t.parquet", PARQUET)
