"""Every operator on the adapter's lists, in fp32 and bf16 and with odd strides: each call must
declare its writes, and replay with the same bits. THOROUGH adds torch's own samples of all its
operators."""

import contextlib
import itertools
import os
import sys
import unittest
import warnings
from types import SimpleNamespace

import torch
from recipe_checker import READ, READ_WRITE, WRITE, logged
from recipe_samples import listed, samples

ONLY_ON_GPUS = {
    "_fused_rms_norm",
    "cudnn_batch_norm",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
}
WITH_A_LEAF_OVERLOAD = {"std", "std_mean", "var_mean", "upsample_linear1d", "upsample_trilinear3d"}


class Sweep:
    def __init__(self):
        self.seen, self.replayed, self.faults, self.replays = set(), set(), set(), 0

    def check(self, ops, sample):
        for op in ops:
            name = op.name.removesuffix("_")
            self.seen.add(name)
            if op.undeclared_writes:
                self.faults.add(f"{op.name} has an undeclared write, in {sample}")
            if op.is_replayable != bool(op.has_recipe):
                self.faults.add(f"{op.name}'s offer and recipe disagree, in {sample}")
            if op.has_recipe:
                self.replay(op, sample)
                self.replayed.add(name)

    def replay(self, op, sample):
        modes = [use.mode for use in op.named]
        if modes.count(READ_WRITE) > (WRITE not in modes) or READ | 6 in modes:
            self.faults.add(f"{op.name} has the modes {modes}, in {sample}")
        for options in ({}, {"reverses": True}, {"withholds": True, "on_new_thread": True}):
            self.replays += 1
            if (outcome := op.replay(**options)) != "same":
                self.faults.add(f"{op.name} with {options}: {outcome}, in {sample}")

    def own_samples(self):
        for call, description in samples():
            with logged() as ops:
                _results = call()  # kept, so that their bytes are looked at
            if ops.writes_outside:
                self.faults.add(f"a write is in no op, in {description}")
            self.check(ops, description)

    def torch_samples(self):
        """Forward and backward. A few fail without a GPU, and none needs expecttest."""
        sys.modules.setdefault("expecttest", SimpleNamespace(TestCase=unittest.TestCase))
        from torch.testing._internal.common_methods_invocations import op_db

        for info, dtype in itertools.product(op_db, (torch.float32, torch.bfloat16)):
            if not info.supports_dtype(dtype, "cpu") or info.name.startswith("jiterator"):
                continue
            grad = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
            inputs = info.sample_inputs("cpu", dtype, requires_grad=grad)
            for sample in itertools.islice(inputs, 12):
                with logged() as ops, contextlib.suppress(RuntimeError, TypeError):
                    result = info(sample.input, *sample.args, **sample.kwargs)
                    if getattr(result, "grad_fn", None) and result.layout == torch.strided:
                        result.backward(torch.ones_like(result))
                self.check(ops, f"{info.name}, {dtype}")


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    sweep = Sweep()
    sweep.own_samples()
    unmatched = sweep.replayed ^ (listed("REPLAYABLE") - ONLY_ON_GPUS)
    assert not unmatched, unmatched
    not_looked_through = sweep.seen & listed("COMPOSITE") - listed("REPLAYABLE")
    assert not_looked_through == WITH_A_LEAF_OVERLOAD, not_looked_through
    for name in listed("COMPOSITE") | ONLY_ON_GPUS:
        assert hasattr(torch.ops.aten, name), name
    if os.environ.get("THOROUGH"):
        sweep.torch_samples()
    assert not sweep.faults, "\n".join(sorted(sweep.faults))
    print(f"{sweep.replays} replays of {len(sweep.replayed)} operators")


main()
