import pytest

from agls_jax.errors import InputError
from tests.datasets.images import load, named, reds, tree


@pytest.fixture
def read(tmp_path):
    tree(tmp_path / "images", "a.png", "b b.png", "c.png", "d.png")

    def read(text, **options):
        (tmp_path / "list.csv").write_text(text.replace("ROOT", str(tmp_path)), encoding="utf-8")
        return load(tmp_path / "list.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimages/a.png,cat\nimages/b b.png,none\nimages/c.png,cat\n",
        "a.png,cat\nb b.png,none\nc.png,cat",
        "cat\ta.png\nnone\tb b.png\ncat\tc.png\n",
        "photo,species\na.png,cat\nb b.png,none\nc.png,cat\n",
        ",Class,File Name,width\n0,cat,a.png,6\n1,none,b b.png,6\n2,cat,c.png,6\n",
        "id,photo,species\n7,a.png,cat\n8,b b.png,none\n9,c.png,cat\n",
        "\ufeffMy photos;\r\nPath;Label\r\n\r\na.png;cat\r\nb b.png; none \r\nc.png;cat\r\n",
        "path,label\nimages\\a.png,cat\nROOT/images/b b.png,none\n./images/c.png,cat\n",
    ],
)
def test_a_list_as_people_write_it(read, text):
    dataset = read(text)
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], ["cat", "none", "cat"])


@pytest.mark.parametrize(
    ("labels", "names", "unlabeled"),
    [
        (["1", "0", "1", "2"], ["1", "0", "1", "2"], 0),
        (["1.0", "0.0", "", "NaN"], ["1", "0"], 2),
        (["1", "0", "-1", "0"], ["1", "0", "0"], 1),
        (["1", "-1", "-1", "1"], ["1", "-1", "-1", "1"], 0),
        (["100", "2000", "100", "NA"], ["100", "2000", "100"], 1),
        (["007", "1", "007", "1"], ["007", "1", "007", "1"], 0),
        (["0%", "100%", "0%", "0%"], ["0%", "100%", "0%", "0%"], 0),
        (["'=1+1", "<b>x", "é", "1"], ["=1+1", "<b>x", "é", "1"], 0),
    ],
)
def test_numbers_and_missing_labels(read, labels, names, unlabeled):
    rows = zip(["a.png", "b b.png", "c.png", "d.png"], labels, strict=True)
    dataset = read("path,label\n" + "".join(f"{path},{label}\n" for path, label in rows))
    assert named(dataset) == names
    assert len(dataset.unlabeled or ()) == unlabeled


@pytest.mark.parametrize("header", ["path,label,split\n", ""])
def test_a_split_column(read, header):
    dataset = read(header + "d.png,x,Test\na.png,x,train\nb b.png,y,train\nc.png,y,val\n")
    assert (reds(dataset.train), reds(dataset.test), reds(dataset.validation)) == ([0, 1], [3], [2])


def test_classes_that_differ_in_case_are_pointed_out(read):
    assert "'Cat', 'cat'" in read("path,label\na.png,cat\nc.png,Cat\n").notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,x\ngone.png,y\n", r"gone\.png \(No such file"),
        ("path,label\ngone.png,x\nlost.png,y\n", "line 2: there is no file"),
        ("path,label\na.png,x\n,y\nc.png,y\n", "line 3: column 'path' is empty"),
        ("path,label,split\na.png,x,train\nc.png,y,tset\n", "line 3.*did you mean 'test'"),
        ("path,label,split\na.png,x,train\nc.png,y,\n", "line 3: '' is not a split"),
        ("path,colour,kind\na.png,red,x\nc.png,blue,y\n", "one of colour .*, kind "),
        ("path\na.png\nc.png\n", "which column holds the classes"),
        ("path,label\na.png,\nc.png,\n", "no labelled images"),
        ("name,label\nq,x\nr,y\n", "no column of image files"),
    ],
)
def test_lists_that_cannot_be_used(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
