"""The manual's links resolve, and its commands and options match the real command's."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT, ebbtide

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
OTHERS = ("analysis", "bench", "examples", "tests", "traces")
PAGES = [*ROOT.glob("*.md"), *MANUAL, *(p for top in OTHERS for p in (ROOT / top).rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        slug = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def links(page):
    """Each relative link, with its file and its anchor."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for found in re.findall(r"\]\(([^)\s]+)|(?:src|href)=\"(.*?)\"|^\[.*?\]: +(\S+)", text, re.M):
        link = "".join(found)
        if not re.match(r"\w+:", link):
            name, _, anchor = link.partition("#")
            yield link, (page.parent / name if name else page).resolve(), anchor


def broken(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    assert broken(page) == []


def test_the_readme_links_every_page():
    assert set(MANUAL) - {target for _, target, _ in links(README)} == set()


def test_a_broken_link_would_be_found():
    Path("b.md").write_text("# A GPU's `run --x`\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["b.md#a-gpus-run---x", "b.md#twice-1", "#here", "https://example.com/#x"]
    bad = ["c.md", "b.md#twice-2", "b.md#comment", "#twice"]
    text = "".join(f"[two\n`lines`]({link}) " for link in good + bad)
    Path("a.md").write_text(f'# Here\n{text} `[code](d.md)` <img src="e.png">')
    assert broken(Path("a.md")) == [*bad, "e.png"]


def options_by_command():
    commands = re.findall(r"^  ([a-z]+)  ", ebbtide("--help").stdout, re.M)
    assert "record" in commands
    return {
        name: set(re.findall(r"^ +(?:-\S, )?(--[a-z-]+)", ebbtide(name, "--help").stdout, re.M))
        for name in commands
    }


def test_the_reference_has_every_command_and_option():
    reference = (ROOT / "docs" / "commands.md").read_text()
    documented = {"--usage", *re.findall(r"--[a-z-]+", reference)}
    for name, options in options_by_command().items():
        assert f"| `{name} " in reference
        assert options - documented == set()


def test_every_example_uses_options_that_its_command_has():
    options = options_by_command()
    example = rf"(?:`|ebbtide )({'|'.join(options)}) ([^`#\n]*)"
    unknown = [
        (page.name, name, option)
        for page in PAGES
        for name, arguments in re.findall(example, page.read_text())
        for option in re.findall(r"--[a-z-]+", arguments.partition(" -- ")[0])
        if option not in options[name]
    ]
    assert unknown == []


def test_every_page_that_the_source_names_exists():
    missing = [
        (str(path.relative_to(ROOT)), page)
        for top in ("src", "include", "packaging", *OTHERS)
        for path in (ROOT / top).rglob("*")
        if path.suffix in {".c", ".cpp", ".h", ".mk", ".py"}
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text())
        if not (ROOT / page).exists()
    ]
    assert missing == []
