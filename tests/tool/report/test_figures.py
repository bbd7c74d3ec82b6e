"""The figures of `report`, checked through their data, and the page that holds them."""

import csv
import json
import pickle
import random
import re
from collections import Counter, defaultdict
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import document, ebbtide, one_step, refused, run, shared, write_rows

MIB = 1 << 20
BASE = 0x7F00_0000_0000
QUICK = ("--swap", "none", "--place", "smartpool")
SLOW_LINK = ("--link", "2GB/s,10us")
NO_GNUPLOT = {"PATH": "/nonexistent"}


def draw(*words, **options):
    """The report, with its figures in out/ and its page. gnuplot must not even warn."""
    done = ebbtide(
        "report", *words, "--figures", "out", "-o", "page.html", "--force", "--json", **options
    )
    assert done.stderr == ""
    return json.loads(done.stdout)


def drawn():
    return {path.stem for path in Path("out").iterdir()}


def series(figure):
    found = defaultdict(list)
    with open(f"out/{figure}.csv", newline="", errors="replace") as file:
        for row in csv.DictReader(file):
            cells = {key: int(text) if text.isdigit() else text for key, text in row.items()}
            found[row["series"]].append(cells)
    return found


def labels(figure):
    root = ElementTree.parse(f"out/{figure}.svg").getroot()
    return ["".join(text.itertext()).strip() for text in root.findall(".//{*}text")]


def height_at(corners, time):
    (height,) = (a["bytes"] for a, b in pairwise(corners) if a["time_ns"] <= time < b["time_ns"])
    return height


def boxes_at(boxes, time):
    return sorted(
        (box["low_bytes"], box["high_bytes"])
        for box in boxes
        if box["begin_ns"] <= time < box["end_ns"]
    )


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), defaultdict(list), []
        self.inline = False
        self.feed(Path("page.html").read_bytes().decode())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.inline &= tag == "span"
        for name, value in attributes:
            self.attributes[name].append(value)

    def handle_endtag(self, tag):
        self.inline &= tag == "span"

    def handle_data(self, data):
        self.texts.append((self.texts.pop() if self.inline else "") + data)
        self.inline = True


class Snapshot:
    """A history, an event a millisecond, with addresses and sizes in MiB."""

    def __init__(self):
        self.events, self.segments, self.live = [], {}, {}

    def add(self, action, at, size, site="train.py", **more):
        frames = [{"filename": site, "line": 7, "name": "forward"}]
        event = {"action": action, "addr": BASE + at * MIB, "size": size * MIB, "stream": 0}
        self.events.append(
            event | {"time_us": 1000 * (len(self.events) + 1), "frames": frames} | more
        )

    def reserve(self, at, size):
        self.segments[at] = size
        self.add("segment_alloc", at, size)

    def alloc(self, at, size, site="train.py"):
        self.live[at] = size
        self.add("alloc", at, size, site)

    def free(self, at):
        self.add("free_completed", at, self.live.pop(at))

    def save(self, history=True):
        def block(at, size):
            sizes = {"size": size * MIB, "requested_size": size * MIB}
            return {"address": BASE + at * MIB, "state": "active_allocated"} | sizes

        def segment(at, size):
            blocks = [block(*live) for live in self.live.items() if at <= live[0] < at + size]
            place = {"address": BASE + at * MIB, "total_size": size * MIB}
            return {"device": 0, "blocks": blocks} | place

        segments = [segment(*reserved) for reserved in self.segments.items()]
        whole = {"segments": segments, "device_traces": [self.events * history]}
        Path("in.pickle").write_bytes(pickle.dumps(whole))
        return "in.pickle"


def fragmented():
    """Two segments far apart, each held open by a small block when a request fails."""
    made = Snapshot()
    for at in (0, 9000):
        made.reserve(at, 20)
        made.alloc(at, 8)
        made.alloc(at + 8, 2)
        made.alloc(at + 10, 10)
    for at in (0, 10, 9010):
        made.free(at)
    made.add("oom", 0, 16, device_free=MIB)
    made.free(9000)
    return made


def training(steps=6):
    """Each step's batch outlives it, and a large weight is idle for most of one."""
    rows = [one_step()[0], (0, "alloc", "w", 1000), (0, "alloc", "big", 8 * MIB)]
    rows += [(0, "alloc", "batch-1", 2 * MIB)]
    for step in range(steps):
        base = step * 16_000_000
        rows += [(base, "alloc", f"batch{step}", 2 * MIB)]
        for time, event, name, size in one_step()[2:]:
            rows += [(base + time, event, f"{name}.{step}" if name[0] == "x" else name, size)]
            rows += [(base + time, "read", "big", 8 * MIB)] * (name == "op 0")
        rows += [(base + 16_000_000, "free", f"batch{step - 1}", 2 * MIB)]
    return write_rows("in.csv", rows)


@pytest.mark.parametrize("seed", range(2))
def test_downsampling_keeps_the_exact_peak_and_never_shows_less_than_was_live(seed):
    rng, rows, live, time = random.Random(seed), [one_step()[0]], [], 0
    spike = rng.randrange(20_000)
    for i in range(20_000):
        time += rng.choice([0, 0, 1, 1000, 50_000])
        if i == spike:
            rows += [(time, event, "spike", (1 << 40) + 1) for event in ("alloc", "free")]
        elif len(live) > rng.randrange(40):
            rows.append((time, "free", *live.pop(rng.randrange(len(live)))))
        else:
            live.append((i, rng.randint(1, 1 << 30)))
            rows.append((time, "alloc", *live[-1]))
    report = draw(write_rows("in.csv", rows), *QUICK)
    loads = list(accumulate(row[3] if row[1] == "alloc" else -row[3] for row in rows[1:]))
    corners = series("memory")["whole"]
    assert len(corners) <= 1800
    assert max(corner["bytes"] for corner in corners) == max(loads) == report["peak_load_bytes"]
    assert sum(corner["bytes"] > 1 << 40 for corner in corners) == 2
    for i in rng.sample(range(len(loads) - 100), 200):
        assert height_at(corners, rows[i + 1][0] - rows[1][0]) >= loads[i]
    assert max(box["high_bytes"] for box in series("plan-map")["transient"]) > 1 << 40


@pytest.mark.parametrize("budget", ["100%", "70%", "45%"])
def test_the_address_map_and_the_copy_timeline_agree_with_the_plan(budget):
    report = draw(
        training(), "--budget", budget, "--swap", "search", *SLOW_LINK, "--place", "search"
    )
    (plan,) = (result for result in report["results"] if result["winner"])
    resident, by_kind = series("memory")["after"], series("plan-map")
    assert max(corner["bytes"] for corner in resident) == plan["load_bytes"]
    assert resident[-1]["time_ns"] == pytest.approx(plan["step_ns"], abs=2)
    for time in range(1, plan["step_ns"], 99_991):
        boxes = boxes_at([box for boxes in by_kind.values() for box in boxes], time)
        assert all(below[1] <= above[0] for below, above in pairwise(boxes))
        covered = sum(high - low for low, high in boxes)
        assert covered == pytest.approx(height_at(resident, time), abs=MIB / 2)

    lanes = series("lanes")
    assert sum(bar["busy_ns"] for bar in lanes["stall"]) == pytest.approx(plan["stall_ns"], abs=20)
    assert bool(lanes["stall"]) == (budget != "100%")
    for way in ("out", "in"):
        assert sum(bar["bytes"] for bar in lanes[way]) == plan["moved_bytes"] // 2
        assert all(a["end_ns"] <= b["begin_ns"] + 1 for a, b in pairwise(lanes[way]))
        assert lanes[way][0]["begin_ns"] >= 0 and lanes[way][-1]["end_ns"] <= plan["step_ns"] + 2


def test_the_curve_marks_its_two_ends_and_stays_above_the_bound():
    words = ("--budget", "40%:100%:10%", "--place", "search", *SLOW_LINK)
    results = draw(training(), *words)["results"]
    plans = [result for result in results if not result["baseline"]]
    found = series("tradeoff")
    (unstalled,), (lowest,) = found["unstalled"], found["lowest"]
    assert lowest["footprint_bytes"] == min(plan["footprint_bytes"] for plan in plans)
    assert unstalled["footprint_bytes"] == min(
        plan["footprint_bytes"] for plan in plans if not plan["stall_ns"]
    )
    assert lowest["footprint_bytes"] < unstalled["footprint_bytes"]
    assert {point["swap"] for point in found["plan"]} == {plan["swap"] for plan in plans}
    assert found["bound"][0]["footprint_bytes"] > found["bound"][-1]["footprint_bytes"] > 0
    for point in found["bound"]:
        as_fast = [plan["footprint_bytes"] for plan in plans if plan["step_ns"] <= point["step_ns"]]
        assert point["footprint_bytes"] <= min(as_fast)
    (size,) = re.findall(r"lowest with no stall: (.*)", "\n".join(labels("tradeoff")))
    assert any(text.startswith(f"With no slowdown, it fits in {size},") for text in Page().texts)


def test_a_failure_shows_the_request_beside_the_pieces_that_were_free():
    draw(fragmented().save())
    assert drawn() == {"memory", "footprints", "top-sites", "segments", "pool-map", "plan-map"}
    assert {"out of memory, asking for 16.00 MiB", "available at the failure, 41.00 MiB"} <= set(
        labels("memory")
    )
    assert max(corner["bytes"] for corner in series("memory")["reserved"]) == 40 * MIB

    pieces = [(p["row"], p["low_bytes"], p["high_bytes"]) for p in series("segments")["live"]]
    assert pieces == [(1, 8 * MIB, 10 * MIB), (2, 0, 8 * MIB), (2, 8 * MIB, 10 * MIB)]
    assert {"18.00 MiB free", "10.00 MiB free", "the request, 16.00 MiB"} <= set(labels("segments"))

    pool = series("pool-map")
    just_before = max(box["end_ns"] for box in pool["cached"]) - 1_500_000
    free = [(low // MIB, high // MIB) for low, high in boxes_at(pool["cached"], just_before)]
    assert {at for low, high in free for at in range(low, high)} == {
        *range(8),
        *range(10, 20),
        *range(30, 40),
    }


def test_one_long_pause_does_not_squeeze_a_short_history():
    made = fragmented()
    made.events[-1]["time_us"] += 10**7
    report = draw(made.save(), *QUICK)
    assert "event" in labels("memory") and "time (s)" not in labels("memory")
    assert any("leave out the request that failed" in note for note in report["notes"])


def test_only_what_the_input_allows_is_drawn():
    draw(fragmented().save(history=False))
    assert drawn() == {"footprints", "segments"}
    done = ebbtide("report", "in.pickle", "-o", "memory.svg", status=2)
    assert "no history" in done.stderr and not Path("memory.svg").exists()


@pytest.mark.parametrize(
    "rows",
    [
        [("id", "lower", "upper", "size"), ("a", 0, 1, 1)],
        [("id", "lower", "upper", "size"), ("a", 5, 6, 0)],
        [("id", "lower", "upper", "size"), ("a", 0, 1 << 61, 1 << 49), ("b", 1, 2, 3)],
        [one_step()[0], (0, "alloc", "a", 7)],
        [
            (0, *row[1:3], 0 if row[1] == "op" else row[3]) if i else row
            for i, row in enumerate(one_step())
        ],
    ],
    ids=["one byte", "no bytes", "huge", "one event", "no time"],
)
def test_degenerate_traces_are_drawn_without_complaint(rows):
    report = draw(write_rows("in.csv", rows), "--time-limit", "0.2s")
    assert max(corner["bytes"] for corner in series("memory")["whole"]) == report["peak_load_bytes"]
    assert Page().tags["svg"] == 2 * len(drawn())


NASTY = [
    "`touch ran`",
    "'; system \"touch ran\"; #'.system('touch ran').'",
    "\"; system 'touch ran'; #\\",
    "a\nEND\nsystem 'touch ran'\n",
    "@flow x_y^z {/Symbol a} %s%n \\n",
    "</text></svg><script>1</script>",
    "&#x3c;i&#x3e; &#xZZ &amp; ]]>",
    "=é日本 id='a' url(#b)",
]


def sites(names):
    made = Snapshot()
    made.reserve(0, 100)
    for i, name in enumerate(names):
        made.alloc(10 * i, 10 - i, name + ".py")
    return made.save()


def scrambled(seed):
    rng = random.Random(seed)
    pieces = [*"'\"\\`#;{}<>&%$_^", "'", "\\", "@flow", "`touch ran`", "&#x", "\\U+221E"]
    return ["".join(rng.choices(pieces, k=9)) for _ in range(8)]


@pytest.mark.parametrize("names", [NASTY, scrambled(0), ["'" * 40, "\\'" * 20, *scrambled(1)[2:]]])
def test_names_from_a_trace_stay_text(names):
    draw(sites(names), *QUICK, "--figure-format", "svg,pdf" if names is NASTY else "svg")
    page = Page()
    assert not Path("ran").exists() and not {"script", "i"} & set(page.tags)
    for name in names:
        shown = name.replace("\n", "?") + ".py:7 (forward)"
        assert shown in [label.replace("\u2060", "") for label in labels("top-sites")]
        assert shown in page.texts


def test_bytes_that_are_not_text_are_replaced():
    bad = [b"\xff\xfe", b"\xc0\xaf", b"\xed\xa0\x80", b"\xef\xbf\xbf", b"\xf4\x90\x80\x80", b"\xe6"]
    marks = [str(i).encode() * len(raw) for i, raw in enumerate(bad)]
    path = Path(sites(["é" * 2000 + f"<{mark.decode()}>" for mark in marks]))
    for mark, raw in zip(marks, bad, strict=True):
        path.write_bytes(path.read_bytes().replace(b"<%s>" % mark, b"<%s>" % raw))
    draw(path, *QUICK)
    assert Page().tags["svg"]
    assert re.findall(r"é<(.*)>", "\n".join(labels("top-sites"))) == ["?" * len(raw) for raw in bad]


def test_a_given_plan_is_drawn_under_its_name():
    words = (write_rows("in.csv", one_step()), "--swap", "doa", "--budget", "60%", *SLOW_LINK)
    Path("mine.json").write_text(json.dumps(document("plan", *words)))
    draw(*words, "--with", "my_plan (v2)=mine.json")
    assert {"doa", "my_plan (v2)"} <= set(labels("tradeoff"))


@pytest.mark.parametrize("make", [training, lambda: fragmented().save()])
def test_the_page_is_well_formed_and_self_contained(make):
    report = draw(make(), "--time-limit", "0.5s", "--all")
    page = Page()
    ids = page.attributes["id"]
    assert len(ids) == len(set(ids)) and set(ids) >= set(report["tables"]) | drawn()
    assert page.tags["table"] == len(report["tables"]) and page.tags["svg"] == 2 * len(drawn())
    assert {*report["verdict"], *report["notes"], *report["missing"], report["next"]} <= set(
        page.texts
    )
    links = page.attributes["href"] + page.attributes["xlink:href"]
    assert {link.removeprefix("#") for link in links} <= set(ids)
    assert not {"script", "link", "img", "image"} & set(page.tags)


def test_a_narrow_screen_cannot_split_a_size_or_an_option():
    draw(sites(["/home/me/models/net"]), *QUICK)
    page = Path("page.html").read_text()
    assert "<span class=whole>10.00 MiB</span>" in page and "<span class=whole>--swap<" in page
    assert "<span class=folder>/home/me/</span>models/net.py:7" in page


def test_random_blocks_do_not_make_the_page_large():
    made, rng = Snapshot(), random.Random(0)
    made.reserve(0, 400)
    for _ in range(40_000):
        at = rng.randrange(400)
        made.free(at) if at in made.live else made.alloc(at, 1)
    draw(made.save(), *QUICK)
    assert {"pool-map", "plan-map"} <= drawn()
    assert Path("page.html").stat().st_size < 3.5e6


def test_each_format_is_written_and_a_script_redraws_its_figure():
    draw(training(), "--swap", "doa", "--budget", "60%", "--figure-format", "pdf,PNG,svg")
    assert drawn() == {"memory", "tradeoff", "plan-map", "lanes"}
    for name in drawn():
        assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF")
        again = run("gnuplot", "-e", "format='svg'", f"out/{name}.gp")
        assert again.stdout == Path(f"out/{name}.svg").read_text()
        assert not run("gnuplot", "-e", "set terminal svg", f"out/{name}.gp").stderr


def test_bad_options_and_existing_files_are_refused():
    for words in (["--figures", "out", "--figure-format", "svg,jpg"], ["--figure-format", "pdf"]):
        assert "--figure-format" in ebbtide("report", training(), *words, status=2).stderr
    Path("out").mkdir()
    Path("out/memory.csv").write_text("mine")
    assert "--force" in refused("report", "in.csv", "--figures", "out", "-o", "page.html")
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


def test_without_gnuplot_the_tables_data_and_scripts_are_still_written():
    words = ("report", fragmented().save(), "-o", "page.html")
    (line,) = ebbtide(*words, env=NO_GNUPLOT).stderr.splitlines()
    page = Page()
    assert "gnuplot" in line and any("gnuplot" in text for text in page.texts)
    assert not page.tags["svg"] and {"failure", "holders", "strategies"} <= set(
        page.attributes["id"]
    )
    ebbtide("report", "in.pickle", "--figures", "out", env=NO_GNUPLOT, status=2)
    assert {path.suffix for path in Path("out").iterdir()} == {".csv", ".gp"}


@pytest.mark.parametrize(
    ("name", "peak", "reserved"),
    [
        ("lm-3steps-complete", 682735240, 786432000),
        ("qwen3-expandable-oom-3gpu", 84063351764, 84202749952),
    ],
)
def test_real_snapshots_are_drawn_to_the_byte(name, peak, reserved):
    draw(shared(f"data/snapshots/{name}.pickle.gz"), *QUICK, "--time-limit", "0.1s")
    found = series("memory")
    assert max(corner["bytes"] for corner in found["whole"]) == peak
    assert max(corner["bytes"] for corner in found["reserved"]) == reserved
    assert not re.search(r"\b(nan|inf)\b", Path("out/pool-map.svg").read_text(), re.I)
