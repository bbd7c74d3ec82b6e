"""Reports the uses of tensors that no operator shows: tolist() and its kin, and compiled code."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch


class _ImportWatcher:
    """Calls a function with a module as soon as that has been imported."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self._name:
            return None
        self._name = ""  # so that the other finders are asked
        spec = importlib.util.find_spec(name)
        self._name = name
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_call(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve many modules
                    self._then(module)

            spec.loader.exec_module = execute_then_call  # type: ignore[method-assign]
        return spec


def _wrap_compiled_graphs(adapter: ctypes.PyDLL, module: ModuleType) -> None:
    """Inductor runs each graph, forward or backward, through this method, unseen by TorchDynamo."""
    enter, leave = adapter.ebb_torch_enter_compiled, adapter.ebb_torch_leave_compiled
    enter.argtypes, enter.restype, leave.restype = (ctypes.py_object,), None, None
    run = module.CompiledFxGraph.__call__

    @functools.wraps(run)
    def run_as_region(graph: object, inputs: Sequence[Any]) -> Any:
        enter(tuple(inputs))
        try:
            return run(graph, inputs)
        finally:
            leave()

    module.CompiledFxGraph.__call__ = run_as_region


def watch(adapter: ctypes.CDLL) -> None:
    """Results are right without this; steps would only leave their plan more often."""
    with_gil = ctypes.PyDLL(adapter._name)
    sample = torch.Tensor()
    objects = map(ctypes.py_object, (torch._C.TensorBase, sample))
    if not with_gil.ebb_torch_watch_methods(*objects, ctypes.c_void_p(sample._cdata)):
        return
    name, wrap = "torch._inductor.output_code", functools.partial(_wrap_compiled_graphs, with_gil)
    if name in sys.modules:
        wrap(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, wrap))
