"""Steps torch's optimizers over lists in many ways, with seeded shapes, options and gradients.

    optimizer_cases.py DEVICE SEED

Prints JSON that gives, for each case, a digest of all that it computed, and how many calls its
last step's lists were divided among, beyond one for each group.
"""

import copy
import hashlib
import inspect
import json
import random
import sys
from dataclasses import dataclass, field

import optimizers  # noqa: F401
import torch
from torch import optim
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils._python_dispatch import TorchDispatchMode

DEVICE, SEED = sys.argv[1], int(sys.argv[2])
ON_GPU = DEVICE == "cuda"
LIST_BYTES = (33 << 20) if ON_GPU else (17 << 18)  # a little more than the least that is split
STEPS = 3
NOISE = torch.randn(2 << 20, generator=torch.manual_seed(SEED))
rng = random.Random(SEED)
FUSED = (optim.Adam, optim.AdamW, optim.SGD, *([] if ON_GPU else [optim.Adagrad]))
FOREACH = (
    *(optim.Adadelta, optim.Adagrad, optim.Adam, optim.Adamax, optim.AdamW, optim.ASGD),
    *(optim.NAdam, optim.RAdam, optim.RMSprop, optim.Rprop, optim.SGD),
)
SWITCHES = {
    **dict.fromkeys(("amsgrad", "centered", "maximize", "decoupled_weight_decay"), True),
    **{"weight_decay": 0.1, "momentum": 0.9, "lr_decay": 0.1},
}


@dataclass
class Case:
    kind: type = optim.AdamW
    options: dict = field(default_factory=lambda: {"foreach": True})
    twist: str = ""
    dtypes: tuple = (torch.float32,)


class Subclass(torch.Tensor):
    pass


class Normalized(optim.AdamW):
    """Its own part of the step depends on the whole list."""

    def step(self):
        gradients = [weight.grad for weight in self.param_groups[0]["params"]]
        torch._foreach_div_(gradients, torch.stack(torch._foreach_norm(gradients)).sum())
        super().step()


class Dispatching(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


class Overriding(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


def values(shape, dtype):
    """The doubles compute nothing, so a GPU's values do not matter."""
    tensor = torch.empty(shape, dtype=dtype, device=DEVICE)
    if not ON_GPU:
        reals = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        reals.view(-1).copy_(NOISE[rng.randrange(1 << 20) :][: reals.numel()])
    return tensor


def make_weights(case):
    weights = []
    for dtype in case.dtypes:
        left = LIST_BYTES // dtype.itemsize
        while left > 0:
            rows = rng.randrange(LIST_BYTES // dtype.itemsize // 6 // 105) + 1
            shape = rng.choice([(rows, 105), (rows, 7, 3, 5), (rows * 105,), (rows, 1), ()])
            if ON_GPU and case.kind is optim.Rprop:
                shape = shape or (1,)  # a scalar's value decides which kernels it gets
            weight = values(shape, dtype)
            weights.append(
                weight.to(memory_format=torch.channels_last) if len(shape) == 4 else weight
            )
            left -= weight.numel()
    rng.shuffle(weights)
    last = {
        "gaps": lambda: values((64, 64), torch.float32)[:, ::2],
        "empty": lambda: values((0, 3), torch.float32),
        "subclass": lambda: values((8, 8), torch.float32).as_subclass(Subclass),
        "shared weight": lambda: max(weights[: len(weights) // 2], key=torch.numel).detach(),
        "scalar last": lambda: values((LIST_BYTES // 8,), torch.float32),
    }
    weights.insert(0, values((8, 8), case.dtypes[0]))
    weights.append(last.get(case.twist, lambda: values((8, 8), case.dtypes[0]))())
    weights += [values((), torch.float32)] * (case.twist == "scalar last")
    weights += [torch.ones(5) for _ in range(2 * (case.twist == "two devices"))]
    return [weight.requires_grad_() for weight in weights]


def set_gradients(case, weights, step):
    for weight in weights:
        weight.grad = torch.empty_like(weight)
        if not ON_GPU:
            weight.grad.copy_(values(weight.shape, weight.dtype))
    last = weights[-1]
    if case.twist == "missing" or (case.twist == "late" and step < STEPS - 1):
        last.grad = None
    elif case.twist == "sparse":
        last.grad = last.grad.to_sparse()
    elif case.twist == "transposed":
        last.grad = last.grad.t()
    elif case.twist == "gradient gaps":
        last.grad = values((8, 16), torch.float32)[:, ::2]
    elif case.twist == "shared gradient":
        last.grad = weights[0].grad
    elif case.twist == "scaler" and step == 1 and not ON_GPU:
        weights[0 if "fused" in case.options else -1].grad[0, 0] = torch.inf


def count_calls(original=optim.Optimizer._group_tensors_by_device_and_dtype):
    """Each of torch's functions for lists groups them once."""
    calls = []

    def counted(lists, with_indices=False):
        calls.append(len(lists[0]))
        return original(lists, with_indices)

    optim.Optimizer._group_tensors_by_device_and_dtype = staticmethod(counted)
    return calls


def run(case):
    weights = make_weights(case)
    groups = [{"params": weights}]
    if case.twist == "groups":
        groups.append({"params": make_weights(case), "lr": 0.5})
        weights = weights + groups[1]["params"]
    optimizer = case.kind(groups, **case.options)
    seen, norms = [], []
    optimizer.register_step_pre_hook(lambda *_: seen.append("before"))
    optimizer.register_step_post_hook(lambda *_: seen.append("after"))
    scaler = torch.amp.GradScaler(DEVICE, 4.0, enabled=case.twist == "scaler")
    modes = {"dispatch mode": Dispatching(), "function mode": Overriding()}
    modes["default device"] = torch.device(DEVICE)
    for step in range(STEPS):
        set_gradients(case, weights, step)
        scaler.scale(torch.ones((), device=DEVICE))
        if case.twist in ("clipped", "gradient gaps", "shared gradient"):
            norms += [clip_grad_norm_(weights, 1e3 / 2**p, p) for p in (1, 2, 3)]
            norms.append(clip_grad_norm_(weights, 0.01, torch.inf))
            clip_grad_value_(weights, 0.001)
        if case.twist == "reloaded":
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        if case.twist == "shared count" and step:
            optimizer.state[weights[-1]]["step"] = optimizer.state[weights[0]]["step"]
        CALLS.clear()
        with modes.get(case.twist, torch.enable_grad()):
            scaler.step(optimizer)
        scaler.update()
        seen.append(None if ON_GPU else scaler.get_scale())
    states = optimizer.state_dict()["state"]
    digest = hashlib.sha1(repr([seen, {n: list(state) for n, state in states.items()}]).encode())
    results = [*norms, *weights, *(weight.grad for weight in weights)]
    results += [value for state in states.values() for value in state.values()]
    for tensor in [] if ON_GPU else filter(torch.is_tensor, results):
        digest.update(tensor.detach().to_dense().reshape(-1).contiguous().view(torch.uint8).numpy())
    return {"digest": digest.hexdigest(), "extra_calls": max(len(CALLS) - len(groups), 0)}


def stock_cases():
    for way, kinds in (("foreach", FOREACH), ("fused", FUSED)):
        for kind in kinds:
            known = inspect.signature(kind).parameters
            switches = {name: value for name, value in SWITCHES.items() if name in known}
            switches |= {"capturable": True} if ON_GPU and "capturable" in known else {}
            some = {name: value for name, value in switches.items() if rng.random() < 0.5}
            rest = {name: value for name, value in switches.items() if name not in some}
            for half, options in enumerate((some, rest)):
                yield f"{way} {kind.__name__} {half}", Case(kind, {way: True, **options})


def split_cases():
    yield from stock_cases()
    for way in ("foreach", "fused"):
        twists = ["groups", "clipped", "missing", "late", "reloaded"]
        for twist in twists + (["two devices"] if ON_GPU else ["scaler", "default device"]):
            yield f"{way} {twist}", Case(options={way: True}, twist=twist)
        dtypes = (torch.bfloat16, torch.float32, torch.float64)
        yield f"{way} dtypes", Case(options={way: True}, twist="clipped", dtypes=dtypes)
        # torch 2.11's fused SGD for a CPU reads past the end of a bfloat16 momentum buffer.
        momentum = {way: True, "momentum": 0.9}
        yield f"{way} new buffers", Case(optim.SGD, momentum, dtypes=dtypes[1:])
    yield "tensor rate", Case(options={"fused": True, "lr": torch.tensor(0.01, device=DEVICE)})
    yield "complex", Case(options={"foreach": True, "amsgrad": True}, dtypes=(torch.complex64,))
    yield "nesterov", Case(optim.SGD, {"foreach": True, "momentum": 0.9, "nesterov": True})
    yield "derived optimizer", Case(Normalized)
    if ON_GPU:
        yield "default", Case(options={})
        yield "fused scaler", Case(options={"fused": True}, twist="scaler")
        yield "scalar last", Case(options={"capturable": True}, twist="scalar last")
    else:
        yield "scaler SGD", Case(optim.SGD, {"fused": True, "momentum": 0.9}, "scaler")


def whole_cases():
    twists = ["gaps", "empty", "transposed", "subclass", "shared weight", "shared count"]
    for twist in [*twists, "gradient gaps", "dispatch mode", "function mode"]:
        yield twist, Case(twist=twist)
    momentum = {"foreach": True, "momentum": 0.9}
    yield "shared gradient", Case(optim.SGD, {**momentum, "nesterov": True}, "shared gradient")
    yield "some new buffers", Case(optim.SGD, momentum, "late")
    yield "loop", Case(options={"foreach": False})
    if ON_GPU:
        yield "default on two devices", Case(options={}, twist="two devices")
    else:
        yield "default", Case(options={})
        yield "Adafactor", Case(optim.Adafactor, dtypes=(torch.bfloat16, torch.float32))
        yield "sparse SGD", Case(optim.SGD, twist="sparse")
        yield "sparse Adagrad", Case(optim.Adagrad, twist="sparse")


CALLS = count_calls()
cases = {f"split: {name}": case for name, case in split_cases()}
cases |= {f"whole: {name}": case for name, case in whole_cases()}
print(json.dumps({name: run(case) for name, case in cases.items()}))
