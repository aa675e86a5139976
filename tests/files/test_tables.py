import gzip

import numpy as np
import pytest

from agls_jax.errors import InputError
from agls_jax.files import tables, writing

CLEAN = "name,a,b\ncafé,0.25,-1.5\ndog,0.5,2\n"


@pytest.fixture
def read(tmp_path):
    def read(content, names=("name", "path", "label"), file="t.csv"):
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.read_table(tmp_path / file, names)

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n,,,\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.25", '"0,25"').replace("0.5", "50%").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("0.25", "\"tensor(0.25, device='cuda:0')\"").replace("é", "e\u0301"),
        "Results, as of March, final\n\n" + CLEAN,
        "Results,,\nSeed,3,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN + "# the end",
        CLEAN.replace("dog", "name,a,b\ndog"),
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, content):
    table = read(content)
    assert table.header[:3] == ["name", "a", "b"]
    assert table.column(0) == ["café", "dog"]
    np.testing.assert_array_equal(table.numbers([1, 2]), [[0.25, -1.5], [0.5, 2]])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "names", [["élan"], ["°", "1", "0"], ["café", "0"], ["€", "½", "“x”"], ["€5", "São Paulo"]]
)
def test_short_text_that_is_no_prose_keeps_its_letters(read, names, encoding):
    assert read("\r\n".join(["name", *names]).encode(encoding)).column(0) == names


@pytest.mark.parametrize(
    "content",
    [
        "name\n“café”\n".encode("cp1252") + b"\x81",
        "name\n“café”\n\ud83d".encode("utf-16", "surrogatepass"),
        "name\n“café”\n".encode("utf-16") + b"x",
    ],
)
def test_a_damaged_character_does_not_change_the_others(read, content):
    assert read(content).column(0) == ["“café”", "\N{REPLACEMENT CHARACTER}"]


@pytest.mark.parametrize(
    ("content", "header", "first"),
    [
        ("0.1 0.9\n0.2   0.8\n", None, ["0.1", "0.9"]),
        ("# a b\n0.1 0.9\n0.2 0.8\n", ["a", "b"], ["0.1", "0.9"]),
        ('"a" "b"\n"1" 0.1 0.9\n"2" 0.2 0.8\n', ["", "a", "b"], ["1", "0.1", "0.9"]),
        ("0,1\n0.1,0.9\n0.2,0.8\n", ["0", "1"], ["0.1", "0.9"]),
        (",0,1\n0,1,0\n1,0,1\n", ["", "0", "1"], ["0", "1", "0"]),
        ("0,1\n1,0\n0,1\n", None, ["0", "1"]),
        ("1,0\n0.1,0.9\n0.2,0.8\n", None, ["1", "0"]),
        ("NA,NA\n0.1,0.9\n0.2,0.8\n", None, ["NA", "NA"]),
        ("p\n0,93\n0,5\n", ["p"], ["0,93"]),
        ("Path,Label\na b.png,cat\nc.png,dog\n", ["Path", "Label"], ["a b.png", "cat"]),
        ("a.png,\nb.png,cat\nc.png,label\n", None, ["a.png", ""]),
        ("sea lion\nred fox\nred fox\n", None, ["sea lion"]),
    ],
)
def test_a_header_is_told_from_data(read, content, header, first):
    table = read(content, file="t.txt")
    assert (table.header, table.row(0)) == (header, first)


def test_rows_keep_their_line_numbers(read):
    table = read('Title\n\nname,a,b\n"two\nlines",1,2\n\nx,3,oops\ny,5,6\n')
    assert (table.lines, table.skipped) == ([4, 7, 8], [1])
    with pytest.raises(InputError, match="line 7: 'oops' in column 'b' is not a number"):
        table.numbers([1, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("".encode("utf-16"), "is empty"),
        ("name,a\n", "a header but no rows"),
        (CLEAN + "cat,0.1\n", "line 4: other rows have 3 cells and this has 2"),
        ("1,2\n1,2,3\n1,2,3\n1,2,3\n", "line 1: other rows have 3"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"\x89PNG\0\0\0", "not a text file"),
        ("name,a\ncat\0,1\ndog,2\n", "not a text file"),  # It is valid UTF-16 too.
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_for_packed_text_too(read, monkeypatch, pack):
    monkeypatch.setattr(tables, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="more than"):
        read(pack(b"1,2\n" * 100))


def test_text_guarded_for_spreadsheets_is_read_back_as_it_was(tmp_path):
    names = ["=1+1", "'=1", "<b>x", 'a "b", c']
    writing.write_csv(tmp_path / "t.csv", ["@name", "n"], [[name, -1] for name in names])
    table = tables.read_table(tmp_path / "t.csv")
    assert (table.header, table.column(0)) == (["@name", "n"], names)
