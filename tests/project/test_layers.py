"""The structure of the source: which folder may use which, and what a reader can count on."""

import graphlib
import re
from collections import defaultdict

import pytest

from support import BUILD, ROOT, run

SRC = ROOT / "src"
SOURCES = sorted(path for path in SRC.rglob("*") if path.suffix in (".c", ".h", ".cpp"))
MAY_INCLUDE = {
    "base": {"base"},
    "protocol": {"base", "protocol"},
    "lib": {"base", "protocol", "lib"},
    "tool": {"base", "protocol", "tool"},
    "python": {"base", "python"},
}
DECLARED_NAME = r"(\w+)(?:\)?\((?!\*)|\[|$)"  # of a function, an array or another type


def folder_of(path):
    return path.parent.relative_to(SRC)


def includes():
    """Pairs of a source file and a file of src/ that it includes."""
    return [
        (path, SRC / name)
        for path in SOURCES
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.M)
        if (SRC / name).exists()
    ]


def documented_folders():
    section = (
        (ROOT / "docs" / "ARCHITECTURE.md").read_text().split("## Layers")[1].split("\n## ")[0]
    )
    return re.findall(r"^\| `([\w/]+)` \|", section, re.M)


def test_the_library_and_the_command_share_only_base_and_protocol():
    assert {folder_of(path).parts[0] for path in SOURCES} == set(MAY_INCLUDE)
    assert [
        (path, header)
        for path, header in includes()
        if folder_of(header).parts[0] not in MAY_INCLUDE[folder_of(path).parts[0]]
    ] == []


def test_the_manual_lists_every_folder():
    folders = {str(folder_of(path)) for path in [*SOURCES, *SRC.rglob("*.py")]}
    assert sorted(documented_folders()) == sorted(folders)


def test_each_folder_includes_only_those_listed_before_it():
    position = documented_folders().index
    assert len(includes()) > len(SOURCES)
    assert [
        (path, header)
        for path, header in includes()
        if position(str(folder_of(header))) > position(str(folder_of(path)))
    ] == []


def test_no_file_of_the_library_calls_back_into_one_that_calls_it():
    objects = [
        built
        for path in SOURCES
        if path.suffix == ".c" and folder_of(path).parts[0] == "lib" and path.parent.name != "stub"
        if (built := BUILD / "obj" / path.relative_to(ROOT).with_suffix(".o")).exists()
    ]
    defined_in, used_by = {}, defaultdict(set)
    for line in run("nm", "--extern-only", "-A", "-P", *objects).stdout.splitlines():
        file, symbol, kind = re.match(r"(.*): (\S+) (\w)", line).groups()
        if kind == "U":
            used_by[file].add(symbol)
        elif kind == "T":
            defined_in[symbol] = file
    calls = {
        file: {defined_in[s] for s in used & set(defined_in)} for file, used in used_by.items()
    }
    assert any(calls.values())
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as cycle:
        pytest.fail(" <- ".join(cycle.args[1]))


def types_defined_in(path):
    """A typedef that only declares a struct defines nothing."""
    text = re.sub(
        r'/\*.*?\*/|extern "C" \{|(EBB_VEC|ElfW)\([^)]*\)|__attribute__\(\(.*?\)\)+',
        "",
        path.read_text(),
        flags=re.S,
    )
    while (flat := re.sub(r"\{[^{}]*\}", "@", text)) != text:
        text = flat
    names = set(re.findall(r"\b(?:struct|union|enum) (\w+) @", text))
    for declaration in re.findall(r"^typedef ([^;]*);", text, re.M):
        if not re.fullmatch(r"struct (\w+) \1", declaration):
            names.add(re.search(DECLARED_NAME, declaration)[1])
    return names


def test_no_two_types_share_a_name():
    places = defaultdict(list)
    for path in [*SOURCES, *(ROOT / "include").rglob("*.h")]:
        for name in types_defined_in(path) if "python" not in path.relative_to(ROOT).parts else ():
            places[name].append(path.name)
    assert {"ebb_trace", "ebb_status", "ebb_access"} <= set(places)
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_every_header_and_every_file_without_one_opens_with_its_purpose():
    assert [
        path
        for path in SOURCES
        if path.suffix == ".h" or not path.with_suffix(".h").exists()
        if not re.match(r"(/\*|//) \S+ \S+ \S+", path.read_text())
    ] == []
