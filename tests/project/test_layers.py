"""Includes run one way, through the layers as the manual orders them."""

import re

from support import ROOT


def test_each_layer_includes_only_those_above_it():
    section = (ROOT / "docs" / "ARCHITECTURE.md").read_text().split("## Layers")[1].split("## ")[0]
    layers = re.findall(r"^\| `(\w+)` \|", section, re.M)
    assert sorted(layers) == sorted(path.name for path in (ROOT / "src").iterdir())
    upward = [
        (str(path.relative_to(ROOT)), other)
        for index, layer in enumerate(layers)
        for path in (ROOT / "src" / layer).rglob("*.[ch]*")
        for other in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if other in layers[index + 1 :]
    ]
    assert upward == []
