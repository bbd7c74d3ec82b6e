"""CSV as people save it, sizes as they type them, and names that stay text."""

import csv
import gzip
import io
import os
import random
import subprocess
from pathlib import Path

import pytest

from support import EBBTIDE, MLP, document, ebbtide, one_step, refused, run, write_rows

ROWS = one_step(3)
BUFFERS = [("id", "lower", "upper", "size"), ("a", 0, 4, 10), ("b", 2, 6, 5), ("c", 4, 8, 7)]
HEADER = "id,lower,upper,size"
MIB = 1 << 20


def exported(path):
    return subprocess.run([EBBTIDE, "export", path], capture_output=True, check=True).stdout


def written(text):
    Path("in.csv").write_bytes(text.encode())
    return "in.csv"


def as_saved(rows, rng):
    """The same table, with a random choice of the things that people and their programs do."""
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    case = rng.choice([str.lower, str.upper, str.title, lambda name: name.replace("_", " ")])
    notes = ["", "plain", "a, b; c\td|e", 'a 5" disk', "two\nlines", "it's"]
    table = [[*map(case, rows[0]), "Note"], *([*row, rng.choice(notes)] for row in rows[1:])]
    order = rng.sample(range(5), 5)
    pad, quoted = rng.choice(["", " ", "  "]), rng.random() < 0.3

    def cell(value):
        text = str(value) + (rng.choice(["", "", ".0"]) if isinstance(value, int) else "")
        if quoted or set(text) & {separator, '"', "\n"}:
            text = '"' + text.replace('"', '""') + '"'
        return pad + text + pad

    lines = rng.choice([[], ['The "big" run, by size'], [f"sep={separator}", ""], ["[run 2]"]])
    for row in table:
        lines += [separator.join(cell(row[i]) for i in order) + separator * (rng.random() < 0.1)]
        lines += [rng.choice(["", " ", separator * 4])] * (rng.random() < 0.2)
    return rng.choice(["", "\ufeff"]) + ending.join(lines) + rng.choice(["", ending])


@pytest.mark.parametrize("rows", [ROWS, BUFFERS], ids=["accesses", "buffers"])
def test_csv_as_people_save_it(rows):
    clean = Path(write_rows("clean.csv", rows)).read_bytes()
    for seed in range(80):
        assert exported(written(as_saved(rows, random.Random(seed)))) == clean, seed


def test_a_row_may_lie_across_the_readers_buffers():
    rows = one_step(1500)
    clean = Path(write_rows("clean.csv", rows)).read_bytes()
    for seed in range(8):
        assert exported(written(as_saved(rows, random.Random(seed)))) == clean, seed
    for shift in range(2):  # one of these parts a CR from its LF
        text = " " * shift + HEADER + "\r\n" * 40_000 + "a,0,1,x\r\n"
        assert "line 40001: size 'x'" in refused("info", written(text))


def test_a_total_row_is_not_a_buffer():
    clean = exported(write_rows("clean.csv", BUFFERS))
    for total in [("Total", 6, 18, 22), ("TOTAL:", "", "", 22)]:
        assert exported(write_rows("summed.csv", [*BUFFERS, total])) == clean
    assert b"total,6,18,21" in exported(write_rows("named.csv", [*BUFFERS, ("total", 6, 18, 21)]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("My run\nid;lower;upper;bytes\na;0;1;2", "line 2: the header has no column 'size'"),
        ("time,event,block,size\n0,alloc,a,1", "line 1: the header has no column 'time_ns'"),
        (f"\n{HEADER},Size\na,0,1,2,3", "line 2: two columns are named 'size'"),
        (f"{HEADER},time_ns,event,block", "line 1: the file has the columns of both"),
        (f"{HEADER}\na,0,1,1,024", "line 2: the row has 5 fields and the header 4"),
        (f'{HEADER}\na,0,1,"1,024"', "line 2: size '1,024' is not a whole number"),
        (f"{HEADER}\na,0,1,1.024", "line 2: size '1.024' is not a whole number"),
        (f"{HEADER}\na,0,1,1.000", "line 2: size '1.000' is not a whole number"),
        (f"{HEADER}\na,0,1,1.02E+03", "may have been rounded"),
        (f"{HEADER}\na,0,1,1.0245E+03", "line 2: size '1.0245E+03' is not a whole number"),
        (f"{HEADER}\na,0,1,1e999", "line 2: size 1e999 is too large"),
        (f"{HEADER}\na,0,1k,1", "line 2: upper '1k' is not a whole number"),
        (f"{HEADER}\na,0,1,1\x002", "line 2: the row holds a null byte"),
        (f'{HEADER},note\na,0,1,1,"two\nlines"\nb,0,1,?,', "line 4: size '?'"),
        (f'{HEADER},note\na,0,1,1,"open\nb,0,1,1,\n', "line 2: a quote opens in this row"),
        (f'{HEADER},note\na,0,1,1,"open\nb,0,1,1,"x"\n', "line 2: a quote opens in this row"),
    ],
)
def test_an_ambiguous_file_is_refused_by_line_and_cause(text, words):
    assert words in refused("info", written(text))


def test_a_row_has_a_limit():
    name = "x" * (MIB - len(",0,1,1\n"))
    assert name.encode() in exported(written(f"{HEADER}\n{name},0,1,1\n"))
    for row, words in [(f"x{name},0,1,1\n", ""), ("," * 2 * MIB, ""), ('"' + "\n" * MIB, "; is a")]:
        # The file is cut short, so only a refusal that comes before its end can name the limit.
        packed = gzip.compress(f"{HEADER}\n{row}{name}".encode())
        Path("long.gz").write_bytes(packed[:-20])
        assert f"line 2: the row is over the limit of 1 MiB{words}" in refused("info", "long.gz")


SIZES = {
    "20G": 20 << 30,
    "20 GiB": 20 << 30,
    "20Gi": 20 << 30,
    "1.5gb": 1_500_000_000,
    " 64 mb ": 64_000_000,
}


@pytest.mark.parametrize(("text", "size"), SIZES.items())
def test_sizes_as_typed(text, size):
    write_rows("in.csv", [*BUFFERS[:2], ("b", 5, 6, text)])
    assert document("info", "in.csv")["peak_load_bytes"] == size
    for words in [text], text.split():
        for command in ("in.csv", "--budget", *words), ("--budget", *words, "in.csv"):
            plan = document("plan", *command, "--host-budget", *words)
            assert plan["budget_bytes"] == size


def test_a_number_may_have_an_exponent_if_it_has_every_digit():
    text = f"{HEADER}\na,0E+00,1.0e1,1.024E+03\n"
    assert exported(written(text)).decode() == f"{HEADER}\na,0,10,1024\n"


def test_a_unit_is_not_taken_for_the_program_nor_an_input_for_a_unit():
    assert ebbtide("run", "--budget", "64", "MiB", "--", MLP).stdout == run(MLP).stdout
    assert document("plan", "--budget", "20", write_rows("g", BUFFERS))["budget_bytes"] == 20


def named(names):
    text = io.StringIO()
    csv.writer(text).writerows([BUFFERS[0], *((name, i, i + 1, 1) for i, name in enumerate(names))])
    return written(text.getvalue())


def ids(path):
    return [block["id"] for block in document("plan", path)["blocks"]]


def test_a_formula_is_written_as_text():
    names = ["=1+1", "@SUM(A1)", "+x", "-x", "-12", "a;=b", "it's", "a=b"]
    rows = csv.reader(io.StringIO(exported(named(names)).decode()))
    assert [row[0] for row in rows][1:] == [
        *("'=1+1", "'@SUM(A1)", "'+x", "'-x", "-12", "a;'=b", "it's", "a=b")
    ]
    assert ids("in.csv") == names


def test_any_name_round_trips_and_never_begins_a_formula():
    rng = random.Random(0)
    names = {"".join(rng.choices("=+-@'\",; \t\n\r1é", k=rng.randint(1, 5))) for _ in range(3000)}
    source = named(sorted(f"{name}x{i}".strip() for i, name in enumerate(sorted(names))))
    Path("out.csv").write_bytes(exported(source))
    assert ids("out.csv") == ids(source)
    for separator in ",;\t":
        with Path("out.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@"))]


def test_a_terminal_gets_no_control_characters():
    source = named(["a\x1b[2J\x9b"])
    ours, theirs = os.openpty()
    subprocess.run([EBBTIDE, "export", source], stdout=theirs, check=True)
    os.close(theirs)
    shown = b""
    while b",0,1,1" not in shown:
        shown += os.read(ours, 1000)
    os.close(ours)
    assert b"a?[2J??," in shown and b"\x1b[2J" in exported(source)
