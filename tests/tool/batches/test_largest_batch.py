"""`report --batches`, against traces of the same job at the sizes that it predicts."""

import math
import random
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support import EBBTIDE, LIBRARY, THOROUGH, document, ebbtide, one_step, refused, write_rows
from support.training_traces import Job

MIB = 1 << 20
QUICK = ("--time-limit", "0.1s", "--link", "20GB/s")


def traces(job, sizes, dimension="batch"):
    """The second has more steps."""
    return [
        replace(job, steps=3 + i, **{dimension: size}).write(f"{size}.csv")
        for i, size in enumerate(sizes)
    ]


def predict(job, sizes, budget, *options, dimension="batch", **more):
    given = ("--batches", ",".join(map(str, sizes)), "--budget", budget, *QUICK, *options)
    return document("report", *traces(job, sizes, dimension), *given, **more)


def fits(*words):
    done = subprocess.run([EBBTIDE, *map(str, words)], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


def stock_fits(job, budget):
    options = ("--swap", "none", "--place", "torch", "--budget", budget)
    return fits("report", job.write("real.csv"), *options)


def plans(job, budget, *options):
    return fits("plan", job.write("real.csv"), "--budget", budget, *QUICK, *options)


@pytest.mark.parametrize("seed", range(20 if THOROUGH else 2))
def test_the_predicted_batch_fits_and_one_a_fifth_larger_does_not(seed):
    pick = random.Random(seed).choice
    job = Job(layers=pick([2, 3]), attention=seed % 2, copies_from=pick([0, 4]))
    budget, limit = pick([400, 900]) * MIB, ("--max-slowdown", pick(["30%", "60%"])) * (seed % 2)
    largest = predict(job, pick([(2, 4), (4, 2), (3, 8)]), budget, *limit)["largest_batch"]
    stock, planned = largest["stock"], largest["planned"]
    assert stock < planned
    assert stock_fits(replace(job, batch=stock), budget)
    assert not stock_fits(replace(job, batch=math.ceil(1.2 * stock)), budget)
    assert plans(replace(job, batch=planned), budget, *limit)
    assert not plans(replace(job, batch=math.ceil(1.2 * planned)), budget, *limit)


@pytest.mark.parametrize(("dimension", "sizes"), [("batch", (2, 4)), ("length", (32, 96))])
def test_the_predicted_peak_is_the_real_one_even_where_it_grows_as_a_square(dimension, sizes):
    job = Job(layers=2, copies_from=3)
    report = predict(job, sizes, "2GiB", "--swap", "none", dimension=dimension)
    stock, growth = report["tables"]["batches"][0], report["batch_growth"]
    real = replace(job, **{dimension: stock["batch"]}).write("real.csv")
    info = document("info", real)
    assert stock["load_bytes"] == info["peak_load_bytes"]
    assert stock["step_ns"] == pytest.approx(info["step_ns"], rel=0.25)
    parts = [growth[f"{part}_bytes"] for part in ("fixed", "linear", "faster")]
    assert sum(parts) == stock["load_bytes"]
    assert 8 * MIB <= parts[0] <= 17 * MIB  # the weights, and some of their gradients
    assert (parts[2] > 0) == (dimension == "length")


def test_a_trace_without_ops_gives_the_stock_batch_and_says_what_is_unknown():
    job = Job(layers=2)
    for trace in traces(job, (2, 4)):
        lines = Path(trace).read_text().splitlines(keepends=True)
        Path(trace).write_text("".join(x for x in lines if not re.search(",(op|read|write),", x)))
    report = document("report", "2.csv", "4.csv", "--batches", "2,4", "--budget", "1GiB", *QUICK)
    stock, placed = report["tables"]["batches"]
    real = document("info", replace(job, batch=stock["batch"]).write("real.csv"))
    assert stock["load_bytes"] == real["peak_load_bytes"] > 800 * MIB
    assert stock["batch"] <= placed["batch"] and placed["load_bytes"] <= 1024 * MIB
    assert "what offloading would allow is unknown" in " ".join(report["notes"])
    words = ("report", "2.csv", "4.csv", "--batches", "2,4", "--budget", "1MiB", *QUICK)
    assert "unknown until you record" in document(*words, status=1)["verdict"][0]


def test_sizes_that_no_tensor_follows_are_questioned():
    given = (*traces(Job(layers=2), (2, 4)), "--budget", "100MiB", "--swap", "none", *QUICK)
    for sizes, doubted in ("2,4", False), ("2,40", True):
        notes = document("report", *given, "--batches", sizes)["notes"]
        assert ("check that those are the traces' batch sizes" in " ".join(notes)) == doubted


def test_more_slowdown_never_gives_a_smaller_batch():
    report = predict(Job(layers=2), (2, 4), "300MiB", "--max-slowdown", "15%")
    rows = report["tables"]["batches"][1:]
    assert [row["max_slowdown"] for row in rows] == [0.01, 0.1, 0.15, 0.25, "any"]
    assert [row["batch"] for row in rows] == sorted(row["batch"] for row in rows)
    assert report["largest_batch"]["planned"] == rows[2]["batch"] < rows[-1]["batch"]
    assert all(row["slowdown"] <= row["max_slowdown"] for row in rows[:-1])
    assert all(row["footprint_bytes"] <= 300 * MIB for row in rows)


def test_the_commands_are_not_for_a_batch_that_is_far_too_slow():
    report = predict(Job(layers=2), (2, 4), "300MiB", "--link", "30GB/s")
    *_, sensible, largest = report["tables"]["batches"]
    assert largest["slowdown"] > 0.5 and report["largest_batch"]["planned"] == largest["batch"]
    assert f"-o batch{sensible['batch']}.db" in report["next"]
    assert "seldom worth it" in report["verdict"][1]


def test_a_budget_below_the_recorded_batches_is_answered_too():
    job = Job(layers=2)
    stock = predict(job, (16, 32), "100MiB", "--swap", "none")["largest_batch"]["stock"]
    assert 0 < stock < 16 and stock_fits(replace(job, batch=stock), "100MiB")
    report = predict(job, (2, 4), "1MiB", status=1)
    assert report["largest_batch"] == {"stock": 0, "planned": 0} and report["next"] is None
    assert report["verdict"][0].startswith("Not even a batch of 1 fits")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("4.csv --batches 2,4 --budget 1GiB", "needs two traces"),
        ("2.csv 4.csv --batches 2,4", "needs one --budget"),
        ("2.csv 4.csv --batches 2,4 --budget 1GiB:2GiB:1GiB", "needs one --budget"),
        ("2.csv 4.csv --batches 4,2 --budget 1GiB", "in the order of the traces"),
        ("4.csv 4.csv --batches 2,4 --budget 1GiB", "allocates no more"),
        ("2.csv other.csv --batches 2,4 --budget 1GiB", "do not look like one job"),
        ("2.csv 4.csv --batches 4,4 --budget 1GiB", "must differ"),
        *(
            (f"2.csv 4.csv --batches {sizes} --budget 1GiB", "batch sizes, such as 4,8")
            for sizes in ("4", "0,4", "2,4,8", "2,-4", "2,x", "2,99999999999999999999", ",")
        ),
    ],
)
def test_bad_input_is_refused(words, cause):
    traces(Job(layers=2), (2, 4))
    write_rows("other.csv", one_step())
    assert cause in refused("report", *words.split())


PROGRAM = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.ebb_alloc.restype = ctypes.c_void_p
size, blocks = int(sys.argv[2].split("=")[1]) << 18, []
for step in range(3):
    for name in [b"forward"] * 8 + [b"backward"] * 8:
        if name == b"forward":
            blocks.append(ctypes.c_void_p(library.ebb_alloc(ctypes.c_size_t(size))))
        access = (ctypes.c_size_t * 2)(blocks[-1].value, 3)  # an address, read and written
        library.ebb_op_begin(name, access, ctypes.c_size_t(1))
        library.ebb_op_end()
        if name == b"backward":
            library.ebb_free(blocks.pop())
    library.ebb_step()
"""


def test_the_suggested_commands_train_at_the_predicted_batch():
    Path("a job.py").write_text(PROGRAM)
    for size in (2, 4):
        program = (sys.executable, "a job.py", LIBRARY, f"--batch={size}", 4)
        ebbtide("record", "-o", f"{size}.db", "--", *program)
    words = ("report", "2.db", "4.db", "--batches", "2,4", "--budget", "200%", *QUICK)
    words += ("--max-slowdown", "100000000%")
    text = ebbtide(*words, "-o", "page.html").stdout
    planned = int(re.search(r"^\* +ebbtide +\S+ +(\d+)", text, re.M)[1])
    commands = [
        shlex.split(line) for line in re.findall(r"^(?:Next|Then): ebbtide (.*)", text, re.M)
    ]
    assert [command[0] for command in commands] == ["record", "plan", "run"]
    assert commands[0][-2:] == [f"--batch={planned}", "4"] and planned > 8
    for command in commands:
        ebbtide(*command)
    assert document("info", f"batch{planned}.db")["peak_load_bytes"] == 2 * planned * MIB
    assert f"batch{planned}.db" in Path("page.html").read_text()
