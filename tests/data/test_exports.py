import datetime
import json

import openpyxl
import pytest

from foreact.core.errors import DataError
from foreact.core.readers import read_dataset
from tests.data.files import HEADER, by_name, numbers, refusal, spelled, write


def elan(media, tiers, origin=0):
    slots, body = "", ""
    for tier, marks in tiers.items():
        body += f'<TIER TIER_ID="{tier}" PARTICIPANT="{tier}er">'
        for *times, text in marks:
            if times:
                slots += "".join(
                    f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t}"/>' for t in times
                )
                tag, keys = "ALIGNABLE", 'TIME_SLOT_REF1="t{}" TIME_SLOT_REF2="t{}"'.format(*times)
            else:
                tag, keys = "REF", 'ANNOTATION_REF="sew"'
            body += (
                f'<ANNOTATION><{tag}_ANNOTATION ANNOTATION_ID="{text}" {keys}><ANNOTATION_VALUE>'
                f"{text}</ANNOTATION_VALUE></{tag}_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    media = f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///c:/{media}" TIME_ORIGIN="{origin}"/>'
    parts = f"<HEADER>{media}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{body}"
    return f"<ANNOTATION_DOCUMENT>{parts}</ANNOTATION_DOCUMENT>"


def studio(*spans):
    values = [{"ranges": [{"start": a, "end": b}], "timelinelabels": [n]} for a, b, n in spans]
    items = [{"type": "timelinelabels", "from_name": "step", "value": each} for each in values]
    return {"result": [*items, {"type": "choices"}]}


def tabs(*rows):
    return "".join(row.replace("|", "\t") + "\r\n" for row in rows)


BORIS = "o|date||C:\\films\\my take.mp4|5|25|No focal subject|{}|||{}|{}|{}"
BORIS_EVENTS = [("cut", "STATE", 0, 1.5), ("sew", "STATE", 1.5, 5), ("ouch", "POINT", 2, 2)]
BORIS_HEADER = (
    "Observation id|Observation date|Description|Media file|Total length|FPS|Subject|Behavior|"
    "Behavioral category|Modifiers|Behavior type|Start (s)|Stop (s)"
)
EDGES = "Time,Media file path,Subject,Behavior,Status\n"
VIA = {
    "attribute": {"1": {"aname": "step", "options": {"0": "sew"}}},
    "file": {"3": {"fname": "my take.mp4"}},
    "view": {"2": {"fid_list": [3]}},
    "metadata": {
        "a": {"vid": "2", "z": [0, 1.5], "av": {"1": "cut"}},
        "b": {"vid": "2", "z": [1.5, 5], "av": {"1": "0"}},
        "c": {"vid": "2", "z": [2], "av": {"1": "ouch"}},
    },
}
SEGMENTS = [{"label": "cut", "segment": [-0.01, 1.5]}, {"label": "sew", "segment": ["1.5", "5"]}]
VERSIONS = [studio((1, 9, "old")), studio((1, 30, "cut"), (31, 100, "sew"))]
EXPORTS = {
    "session.eaf": elan("my%20take.mp4", {"step": [(-500, 1000, "cut"), (1000, 4500, "sew")]}, 500),
    "my take.txt": tabs("0.000000|1,500000|cut", "\\|80|900", "1,500000|5|sew", "2|2|ouch"),
    "my take.tab": tabs("step||0.0|1.5|1.5|cut", "step||00:00:01.500|00:00:05.000|00:00:03.5|sew"),
    "my take.tsv": tabs(
        "step||00:00:00.000|0.0|00:00:01.500|1.5|00:00:01.500|1.5|cut",
        "step||00:00:01.500|1.5|00:00:05.000|5.0|00:00:03.500|3.5|sew",
    ),
    "my take.csv": "start,end,label\n0,1.5,cut\n1.5,5,sew\n",
    "aggregated.tsv": tabs(BORIS_HEADER, *(BORIS.format(*each) for each in BORIS_EVENTS)),
    "headless.tsv": tabs(*(BORIS.format(*each) for each in BORIS_EVENTS)),
    "tabular.csv": f"Observation id,o,,,\nTime offset (s),10,,,\n{EDGES}"
    + "10,my take.mp4,Al,cut,START\n11.5,my take.mp4,Al,sew,START\n11.5,my take.mp4,Al,cut,STOP\n"
    + "12,my take.mp4,Al,ouch,POINT\n15,my take.mp4,Al,sew,STOP\n",
    "net.json": json.dumps({"database": {"my take": {"annotations": SEGMENTS}, "unlabelled": {}}}),
    "via.json": json.dumps(VIA),
    "via.csv": "# Made\n# CSV_HEADER = metadata_id,file_list,temporal_segment_start,"
    + 'temporal_segment_end,metadata\n"a","[""my take.mp4""]",0,1.5,"{""step"":""cut""}"\n'
    + '"b","[""my take.mp4""]",1.5,5,"{""step"":""sew""}"\n',
    "studio.json": json.dumps(
        [{"data": {"video": "/data/upload/4/9f8e7d6c-my%20take.mp4"}, "annotations": VERSIONS}]
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_reads_like_a_table(tmp_path, name):
    write(tmp_path, {name: EXPORTS[name], "features/my take.npy": numbers(10), "README.txt": "Hi"})
    for path in (tmp_path / name, tmp_path):
        dataset = read_dataset(path, fps=2, label_fps=20)
        assert spelled(dataset) == {"my take": ["cut"] * 3 + ["sew"] * 7}
        assert any("point events" in note for note in dataset.notes) == ("ouch" in EXPORTS[name])


def test_a_folder_has_a_file_a_recording_and_tiers_are_tracks(tmp_path):
    tiers = {
        "sew": [(0, 1000, "cut"), (1000, 3000, "sew")],
        "gaz": [(0, 2000, "cut")],
        "kind": [("fine",)],
    }
    write(tmp_path, {f"annotations/{name}.eaf": elan(f"{name}.mp4", tiers) for name in "ab"})
    assert "one of its tracks, 'gaz', 'kind', 'sew', got none" in refusal(tmp_path)
    dataset = read_dataset(tmp_path, fps=1, track="sew")
    assert (dataset.actions, dataset.parallel) == (("cut", "sew"), ("gaz/cut", "fine"))
    assert by_name(dataset)["b"].frames().tolist() == [[1, 0, 1, 0], [0, 1, 1, 1], [0, 1, 0, 1]]


def test_the_subjects_of_one_video_in_boris_are_tracks(tmp_path):
    rows = "0,a.mp4,Al,cut,START\n1,a.mp4,Bo,cut,START\n2,a.mp4,Al,cut,STOP\n3,a.mp4,Bo,cut,STOP\n"
    dataset = read_dataset(write(tmp_path, {"a.csv": EDGES + rows}), fps=1, track="Al")
    assert (dataset.parallel, dataset.train[0].parallel.tolist()) == (("Bo/cut",), [[1, 3, 0]])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", EDGES + "0,a.mp4,Al,cut,START\n", "line 2: 'cut' has a START and no STOP"),
        ("a.csv", EDGES + "0,a.mp4,Al,cut,STOP\n", "line 2: expected START and STOP"),
        ("a.eaf", EXPORTS["session.eaf"][:99], "the export is damaged"),
        ("a.json", EXPORTS["studio.json"], "pass the project's frameRate as --label-fps"),
        ("a.json", '{"database": {"a": {"annotations": [{}]}}}', "it lacks 'segment'"),
        ("a.txt", tabs("step||0|4000|4000|cut"), "look like milliseconds"),
        ("a.tab", tabs("cut|4.0|4.0|0.0|step", "sew|6.0|10.0|4.0|step"), "got them reversed"),
        ("a.tab", tabs("cut|5.0|6.0|1.0|step", "cut|2.0|8.0|6.0|step"), "got them reversed"),
        ("a.tab", tabs("step|Al|0.0|4.0|4.0|", "step|Al|4.0|10.0|6.0|"), "text after its duration"),
        (
            "a.csv",
            EDGES.replace("Time", "Observation id,Time")
            + "".join(f"{n},0,{n}/a.mp4,Al,cut,POINT\n" for n in "xy"),
            "'x/a.mp4' and 'y/a.mp4' would both be the recording 'a'",
        ),
        ("a.json", "{}", "expected the JSON of ActivityNet, VIA or Label Studio"),
        ("a.csv", "n,a,b,c,d,e,video,start,end,verb\n", "the column action, got 'n', .*'verb'"),
    ],
)
def test_a_faulty_export_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read_dataset(write(tmp_path, {name: content}) / name)


def test_minutes_and_seconds_that_a_spreadsheet_took_for_hours_read_as_typed(tmp_path):
    book, ends = openpyxl.Workbook(), [(90, "h:mm"), (2, "h:mm:ss"), (1530, "[h]:mm:ss")]
    book.active.append(HEADER.split(","))
    for row, (minutes, shown) in enumerate(ends, 2):
        book.active.append([f"take{row}", 0, datetime.timedelta(minutes=minutes), "x"])
        book.active.cell(row, 3).number_format = shown
    book.save(tmp_path / "annotations.xlsx")
    assert [each.duration for each in read_dataset(tmp_path, split="all").train] == [90, 120, 1530]


def test_a_repeated_row_counts_once_and_overlaps_that_hide_much_are_named(tmp_path):
    rows = "a,0,9,work\na,0,9.0,work\na,1,8,talk\n"
    dataset = read_dataset(write(tmp_path, {"annotations.csv": HEADER + rows}))
    assert len(dataset.train[0].segments) == 2
    assert "repeated rows are skipped: 1" in dataset.notes[0] and "'work'" in dataset.notes[1]


def test_a_split_column_has_sides_or_numbers(tmp_path):
    def tested(marks, **options):
        rows = "".join(f"v{n},0,1,x,{mark}\n" for n, mark in enumerate(marks))
        write(tmp_path, {"annotations.csv": "video,start,end,action,split\n" + rows})
        return [each.name for each in read_dataset(tmp_path, **options).test]

    assert tested(["train", "Test", "val"]) == tested(["training", "validation"]) == ["v1"]
    assert tested(["2", "1", "train", "2.0"], split=2) == ["v0", "v3"]
    with pytest.raises(DataError, match="expected train, test or a number, got '' for 'v1'"):
        tested(["train", ""])
