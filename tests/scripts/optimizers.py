"""torch's optimizers, for scripts that compile nothing.

An optimizer imports TorchDynamo only to tell it to stay away, and that takes longer than most of
these scripts train. So the two calls get stand-ins, unless THOROUGH is set. The tests that run
examples/, DDP, FSDP and torch.compile always have the real one.
"""

import os
import sys
from types import ModuleType

import torch
from torch.optim import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW"]

if not os.environ.get("THOROUGH") and "torch._dynamo" not in sys.modules:
    torch._dynamo = sys.modules["torch._dynamo"] = ModuleType("torch._dynamo")
    torch._dynamo.disable = lambda function, *_, **__: function
    torch._dynamo.graph_break = lambda: None
