"""The models of online allocators, and the advice on settings, on other people's snapshots."""

import pytest

from support import document, ebbtide, shared
from support.allocator_model import MIB, advice, footprint, replayed

NOT_EXPANDABLE = {  # allocations, and peak reserved bytes
    "lm-3steps-complete": (3853, 786432000),
    "lm-amp-3steps-complete": (4404, 1205862400),
    "opt-zeroth-order-complete": (7946, 1897922560),
    "cnn-10steps": (1935, 134217728),
    "llama-qlora-1step-notime": (3505, 6471811072),
    "lm-large-1step-emptycache": (6770, 61111009280),
    "lm-large-1step-fp32": (8768, 67071115264),
    "lm-compiled-1step-warm": (2162, 4238344192),
    "lm-medium-1step-hiddenpad": (7591, 12660506624),
    "llama-offload-10streams": (3058, 22519218176),
}
EXPANDABLE = [(2434, 8541700096), (199, 84202749952), (392, 21883781120)]  # by device


def snapshot(name):
    return shared(f"data/snapshots/{name}.pickle.gz")


def count_exact(path, device=0):
    blocks = replayed(path, device)
    assert [block.modelled for block in blocks] == [block.recorded for block in blocks]
    return len(blocks)


@pytest.mark.parametrize("name", NOT_EXPANDABLE)
def test_torch_gives_every_address_and_the_recorded_peak(name):
    assert (count_exact(snapshot(name)), footprint(snapshot(name), "torch")) == NOT_EXPANDABLE[name]


@pytest.mark.parametrize("device", range(3))
def test_torch_expandable_gives_every_address_and_the_recorded_peak(device):
    path = snapshot("qwen3-expandable-oom-3gpu")
    peak = footprint(path, "torch-expandable", "--device", device)
    assert (count_exact(path, device), peak) == EXPANDABLE[device]


def test_a_stored_snapshot_is_modelled_alike():
    path = snapshot("llama-offload-10streams")
    ebbtide("import", path, "-o", "run.db")
    assert replayed("run.db") == replayed(path)
    assert advice("run.db") == advice(path)


def test_under_a_budget_torch_empties_its_cache_or_does_not_fit():
    path, options = snapshot("lm-amp-3steps-complete"), ("--place", "torch", "--budget")
    (roomy,) = document("report", path, *options, "1100MiB")["results"]
    assert roomy["fits"] and roomy["footprint_bytes"] <= 1100 * MIB
    (tight,) = document("report", path, *options, "950MiB", status=1)["results"]
    assert not tight["fits"] and tight["footprint_bytes"] == 1205862400


def test_no_setting_is_advised_for_too_much_live_data():
    given = advice(snapshot("qwen3-expandable-oom-3gpu"))
    assert given["settings"][0]["text"] == "expandable_segments:True"
    assert 84202749952 <= given["limit"] < given["load"]
    assert given["best"] is None and not any(setting["fits"] for setting in given["settings"])


def test_expandable_segments_are_not_advised_on_windows():
    texts = [
        setting["text"] for setting in advice(snapshot("opt-zeroth-order-complete"))["settings"]
    ]
    assert len(texts) > 3 and not any("expandable" in text for text in texts)


@pytest.mark.parametrize("name", ["lm-amp-3steps-complete", "llama-qlora-1step-notime"])
def test_the_advice_agrees_with_itself_at_every_limit(name):
    path, peak = snapshot(name), NOT_EXPANDABLE[name][1]
    load, bests = advice(path)["load"], []
    for limit in (load + (peak - load) * tenths // 10 for tenths in range(-1, 11)):
        given = advice(path, limit)
        assert given["settings"][0]["reserved"] == peak
        for setting in given["settings"]:
            assert load <= setting["least"] and setting["fits"] == (setting["least"] <= limit)
            assert setting["fits"] >= setting["clear"]
            assert bool(setting["flushes"]) == (setting["fits"] and setting["reserved"] > limit)
        assert bool(given["best"]) == any(setting["fits"] for setting in given["settings"])
        bests.append(given["best"] and given["best"]["text"])
    assert bests[0] is None and "expandable_segments:True" in bests and bests[-1] == ""


def test_a_cache_that_the_trace_does_not_explain_is_not_credited_to_a_setting():
    report = document("report", shared("data/kineto/v100-ddp-memory-nccl.json.gz"))
    modelled = {result["place"]: result["footprint_bytes"] for result in report["results"]}
    default, expandable = (row["reserved_bytes"] for row in report["tables"]["settings"][:2])
    assert default - expandable == modelled["torch"] - modelled["torch-expandable"]
    assert not any("setting" in line for line in report["verdict"])


def test_a_setting_that_needs_less_but_reserves_more_is_explained():
    text = ebbtide("report", snapshot("llama-offload-10streams")).stdout
    assert "A setting helps" in text and "caches more than it needs, and reserves 28." in text
