import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.core.info import Signature
from foreact.core.readers import read_input
from tests.data.files import numbers, write

ROWS = [[0.5, -1.25, 3], [1234.5, 0.125, 2]]
TEXT = "0.5,-1.25,3\n1234.5,0.125,2\n"
TIMES = {"family": "tos", "fps": 1, "step": 1, "context": 9, "max_horizon": 9}
FEATURES = Signature(input="features", actions=("a",), feature_dim=3, **TIMES)
LABELS = Signature(input="labels", actions=("take cup", "NA", "7", "<end>"), feature_dim=3, **TIMES)


def read(folder, content, model=FEATURES, **options):
    name = "frames.npy" if isinstance(content, np.ndarray) else "frames.txt"
    return read_input(write(folder, {name: content}) / name, model, fps=1, **options).frames


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        np.array(ROWS),
        np.array(ROWS, ">f4").T,
        "0.5 1234.5\n-1.25 0.125\n3 2",
        "\ufeffMy sensor\r\nx;y;z\r\n0,5;-1,25;3\r\n\r\n1234,5;0,125;2\r\n;;\r\n",
        "0,5 -1,25 3\n1234,5 0,125 2\n",
        "# logged at 2 Hz\n" + TEXT.replace(",", "\t"),
        TEXT.replace("\n", ",\n"),
        ",0,1,2\n0,0.5,-1.25,3\n1,1234.5,0.125,2\n",
        "Time (s),x,y,z\n12:00:00,0.5,-1.25,3\n12:00:01,1234.5,0.125,2\n",
        "\tx\ty\tz\n0\t0.5\t-1.25\t3\n1\t1234.5\t0.125\t2\n",
        "frame,x,Timestamp (ms),y,z\n0,0.5,0,-1.25,3\n1,1234.5,1000,0.125,2\n",
        "time,x,y,z\ns,g,m,deg\n0,0.5,-1.25,3\n1,1234.5,0.125,2\n",
        "# time x y z\n0 0.5 -1.25 3\n1 1234.5 0.125 2\n",
        "x,y,z\n-,-,-\n0.5,\u22121.25,3\n1\u00a0234.5,0.125,2\n",
        "time_in_air,y,z\n" + TEXT,
    ],
)
def test_features_read_alike_however_they_were_saved(tmp_path, content):
    assert read(tmp_path, content).tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y,z\n1,2,3\n#DIV/0!,2,3\n1,2,3\n", "line 3, column 'x': .* got '#DIV/0!'"),
        ("x,y,z\n1,oops,3\n1,2,3\n1,2,3\n", "line 2, column 'y': expected a number"),
        ("time,x,y,z\n1,1,2,3\n0,1,2,3\n", "line 3: .* in the order of 'time', got 0 after 1"),
        ("time\n0\n1\n", "line 2: expected features, got none"),
        ("x,y,z\n1,2,3\nTotal,2,3\n", "line 3, column 'x': expected a number, got 'Total'"),
        ("who,x,y,z\nAl,1,2,3\nAl,1,2,3\nSum,2,4,6\n", "line 4, column 'who'"),
        ("1,2,3\n1,2\n1,2,3\n", "line 2: expected 3 numbers, got 2"),
        ("x,y,z\n0,5,1,25,3,0\n0,6,1,25,3,0\n", "line 2: expected 3 cells like the header, got 6"),
        ("1.5\t1,234\t3\n", "line 1, column 2: .* cannot be a thousands mark"),
        ("1,2,3\n1,1e39,3\n", "line 2, column 2: expected a finite number"),
        ("x,y,z\n1,2,3\n1,,3\n1,NaN,3\n1,,3\n", "column 'y' has no value in 3 of 4 rows"),
        (numbers(9, 4), r"expected frames of 3 numbers, got the shape \[9, 4\]"),
        (numbers(3, 3), "--layout"),
        (np.zeros((2, 3, 3)), r"shape \[T, D\]"),
        (np.array([[{}, {}, {}]]), "expected a whole .npy array of numbers"),
        ("take\ncut\n", "only a label model takes"),
        ("", "an empty file"),
    ],
)
def test_bad_features_are_refused_with_their_place(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content)


def test_named_columns_are_matched_to_the_model_s_by_name(tmp_path):
    named = FEATURES.model_copy(update={"columns": ("x", "y", "z")})
    for header in ("Z,x,y", "# z,x,y", "Bench 2,,\nz,x,y\ng,g,g"):
        assert read(tmp_path, f"{header}\n3,0.5,-1.25\n2,1234.5,0.125\n", named).tolist() == ROWS
    assert read(tmp_path, TEXT, named).tolist() == ROWS
    with pytest.raises(DataError, match=r"lacks \['z'\]; it also has \['w'\]"):
        read(tmp_path, "x,y,w\n" + TEXT, named)


def test_class_scores_that_are_headed_by_actions_are_matched_by_name(tmp_path):
    model = LABELS.model_copy(update={"actions": ("take cup", "NA", "pour", "<end>")})
    assert read(tmp_path, "pour,take cup,NA\n0.5,0.25,0\n", model).tolist() == [[0.25, 0, 0.5]]
    assert read(tmp_path, "p0,p1,p2\n0.5,0.25,0\n", model).tolist() == [[0.5, 0.25, 0]]


def test_a_cut_off_array_is_refused(tmp_path):
    path = write(tmp_path, {"a.npy": numbers(50, 3)}) / "a.npy"
    for size in (300, 40, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(DataError, match="whole"):
            read_input(path, FEATURES, fps=1)


def test_a_label_model_reads_names_or_scores(tmp_path):
    assert read(tmp_path, "\ufefftake cup \r\nNA\r\n7\r\n\r\n", LABELS).tolist() == [0, 1, 2]
    assert read(tmp_path, "0.5,0.5,0\n", LABELS).tolist() == [[0.5, 0.5, 0]]
    with pytest.raises(DataError, match=r"line 2: .* did you mean 'take cup'"):
        read(tmp_path, "NA\ntake cop\n", LABELS)
