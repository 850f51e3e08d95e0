import codecs
from concurrent.futures import ThreadPoolExecutor

import pytest

from groundscore.core.errors import InputError
from groundscore.project.notes import Notes, read_notes, set_excluded, set_tag
from groundscore.project.project import Project

KEYS = '[benchmarks.b]\npath = "t.jsonl"\nexclude = "bad.txt"\ntags = "notes.csv"\n'


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(settings=KEYS, bad="", notes=""):
        for name, content in {"groundscore.toml": settings, "bad.txt": bad, "notes.csv": notes}.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Project()

    return make


def text(name):
    with open(name, encoding="utf-8", newline="") as file:
        return file.read()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_first_note_adds_a_file_and_its_key(make, end):
    before = '# Mine\n[benchmarks.b]\n  path = "t.jsonl"  # here\n  by = ["a"]\n\n# The models\n[defaults]\n'
    project = make(before.replace("\n", end))
    assert read_notes(project, "b") == Notes([], {}, None, None)
    assert set_excluded(project, "b", "s1", True) == "b-excluded.txt"
    assert set_tag(project, "b", "s2", " Note ", "too dark") == "b-tags.csv"
    added = '# here\n  tags = "b-tags.csv"\n  exclude = "b-excluded.txt"\n'
    assert text("groundscore.toml") == before.replace("# here\n", added).replace("\n", end)
    assert read_notes(Project(), "b") == Notes(["s1"], {"s2": {"note": "too dark"}}, "b-excluded.txt", "b-tags.csv")


@pytest.mark.parametrize(
    "settings",
    [
        'benchmarks = { b = { path = "t" } }',
        '[benchmarks]\nb.path = "t"\nc.path = "u"\n',
        'benchmarks.b.path = "t"\nbenchmarks.b.by = "a"\nstore = "s"',
        '[benchmarks."b"]\npath = "t"',
        '[benchmarks.b]\npath = "t"\n[models.m]\nkind = "files"\npath = "p"\n[benchmarks.b.set]\nempty = 0\n',
    ],
)
def test_any_spelling_of_an_entry_takes_the_key(make, settings):
    set_excluded(make(settings), "b", "s1", True)
    assert read_notes(Project(), "b").excluded == ["s1"]


def test_splits_get_a_file_each_and_a_subset_writes_to_its_parents(make, tmp_path):
    (tmp_path / "b-val-excluded.txt").write_text("not ours")
    project = make('[benchmarks.b]\npath = "t"\nsplit = ["val", "test"]\n[benchmarks.c]\nfrom = "b"\nwhere = "true"')
    assert set_excluded(project, "c_val", "1", True) == "b-val-excluded-2.txt"
    excluded = {name: read_notes(Project(), name).excluded for name in project.benchmarks}
    assert excluded == {"b_val": ["1"], "b_test": [], "c_val": ["1"], "c_test": []}


def test_a_list_keeps_its_other_lines(make):
    project = make(bad="# Checked in May\r\n7.0  # blurred\r\na#1\r\n7\r\nb")
    set_excluded(project, "b", "x # y", True)
    set_excluded(project, "b", "b", True)
    set_excluded(project, "b", "7", False)
    assert text("bad.txt") == '# Checked in May\r\na#1\r\nb\r\n"x # y"\r\n'


def test_a_csv_keeps_its_other_cells(make):
    project = make(notes=codecs.BOM_UTF8 + b'My notes\r\nWho;ID\r\n"ann";s1\r\n\r\n"two\nlines";s2\r\nbo;s3')
    set_tag(project, "b", "s3", "note", 'a; "b"')
    set_tag(project, "b", "s4", "who", "cy")
    set_tag(project, "b", "s3", "who", None)
    rows = ["\ufeffMy notes", "Who;ID;note", '"ann";s1;', "", '"two\nlines";s2;', ';s3;"a; ""b"""', "cy;s4;", ""]
    assert text("notes.csv") == "\r\n".join(rows)


def test_a_number_gets_the_decimal_comma_of_its_file(make):
    project = make(notes="id;weight\ns1;0,7\n")
    set_tag(project, "b", "s2", "weight", "1.5")
    assert text("notes.csv") == "id;weight\ns1;0,7\ns2;1,5\n"


def test_utf_16_and_links_stay(make, tmp_path):
    project = make()
    (tmp_path / "real.csv").write_bytes("id\tnote\ns1\té\n".encode("utf-16"))
    (tmp_path / "notes.csv").unlink()
    (tmp_path / "notes.csv").symlink_to("real.csv")
    set_tag(project, "b", "s2", "note", "猫")
    assert (tmp_path / "real.csv").read_bytes() == "id\tnote\ns1\té\ns2\t猫\n".encode("utf-16")


def test_no_text_becomes_a_formula(make):
    project, values = make(), {"-Gj8": "=1+1", "b": "@me", "c": "'=x", "d": "-3"}
    for sample_id, value in values.items():
        set_tag(project, "b", sample_id, "note", value)
    assert text("notes.csv") == "id,note\n'-Gj8,'=1+1\nb,'@me\nc,''=x\nd,-3\n"
    assert read_notes(project, "b").tags == {sample_id: {"note": value} for sample_id, value in values.items()}


@pytest.mark.parametrize(
    ("files", "write", "message"),
    [
        ({}, (set_tag, "s1", "iou", "x"), 'has a column "iou" already'),
        ({}, (set_tag, "s1", "id", "x"), 'has a column "id" already'),
        ({}, (set_tag, "s1", "=a", "x"), "no name for a tag"),
        ({}, (set_tag, "s1", "note", "7.0"), "would be read back as '7'"),
        ({}, (set_tag, "Total", "note", "x"), "notes.csv, line 2: the last row"),
        ({}, (set_excluded, " ", True), "no sample's id"),
        ({}, (set_excluded, "id", True), "would not read back from bad.txt"),
        ({"bad": "id,why\na,dark\n"}, (set_excluded, "b", True), "only you can change it"),
        ({"notes": b"id,note\na,caf\xe9\n"}, (set_tag, "b", "note", "x"), "Save it as UTF-8"),
        ({"settings": '[benchmarks.b]\npath = "t"'}, (set_tag, "s1", "note", "7.0"), "would be read back"),
    ],
)
def test_a_refused_note_changes_nothing(make, tmp_path, files, write, message):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.suffix != ".lock"}

    project, before = make(**files), contents()
    with pytest.raises(InputError, match=message):
        write[0](project, "b", *write[1:])
    assert contents() == before


def test_notes_written_at_once_all_stay(make):
    project, ids = make('[benchmarks.b]\npath = "t"'), [f"s{number}" for number in range(6)]

    def note(sample_id):
        set_excluded(project, "b", sample_id, True)
        set_tag(project, "b", sample_id, "note", sample_id)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(note, ids))
    notes = read_notes(Project(), "b")
    assert sorted(notes.excluded) == ids
    assert notes.tags == {sample_id: {"note": sample_id} for sample_id in ids}


def test_an_id_behind_an_apostrophe_can_be_taken_back(make):
    set_excluded(make(bad="sample_id\n'-aB3\nx\n"), "b", "-aB3", False)
    assert text("bad.txt") == "sample_id\nx\n"
