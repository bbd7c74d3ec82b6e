"""Steps large optimizers under what must see their lists whole. Prints what each saw, as JSON.

optimizer_callers.py compiled|scripted|dtensor|captured
"""

import hashlib
import json
import sys

import torch

calls = []


def make_weights(width=512, device="cpu"):
    torch.manual_seed(0)
    weights = [torch.randn(width, width).to(device).requires_grad_() for _ in range(8)]
    for weight in weights:
        weight.grad = torch.randn(width, width).to(device)
    return weights


def digest(weights):
    return hashlib.md5(torch.stack(weights).detach().numpy()).hexdigest()


def count_calls(original=torch.optim.Optimizer._group_tensors_by_device_and_dtype):
    def counted(lists, with_indices=False):
        calls.append(len(lists[0]))
        return original(lists, with_indices)

    torch.optim.Optimizer._group_tensors_by_device_and_dtype = staticmethod(counted)


def compiled():
    graphs = []

    def backend(graph, _):
        graphs.append([str(node.target) for node in graph.graph.nodes if node.op != "placeholder"])
        return graph

    for kind, way in (("AdamW", "foreach"), ("SGD", "foreach"), ("AdamW", "fused")):
        weights = make_weights()
        step = torch.compile(
            getattr(torch.optim, kind)(weights, **{way: True}).step, backend=backend
        )
        step()
        step()
        yield digest(weights)
    yield torch.compile(torch.nn.utils.clip_grad_norm_, backend=backend)(weights, 1.0).item()
    assert any("_foreach_" in target for graph in graphs for target in graph)
    yield [[target.partition(" at 0x")[0] for target in graph] for graph in graphs]


def scripted():
    from torch.distributed.optim.functional_adamw import _FunctionalAdamW

    weights = make_weights()
    _FunctionalAdamW(weights, foreach=True).step([weight.grad for weight in weights])
    yield digest(weights)
    if hasattr(torch.jit, "script"):
        yield len(torch.jit.script(torch.optim._functional.adadelta).code)


def dtensor():
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    mesh = init_device_mesh("cpu", (1,))
    count_calls()
    for way in ("foreach", "fused"):
        weights = [distribute_tensor(weight, mesh, [Shard(0)]) for weight in make_weights()]
        for weight in weights:
            weight.grad = torch.ones_like(weight)
        torch.optim.AdamW(weights, **{way: True}).step()
        yield digest([weight.to_local() for weight in weights])
    yield calls
    torch.distributed.destroy_process_group()


def captured():
    count_calls()
    optimizer = torch.optim.AdamW(make_weights(1024, "cuda"), capturable=True)
    optimizer.step()
    yield len(calls)
    calls.clear()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        optimizer.step()
    graph.replay()
    yield len(calls)


print(json.dumps([list(globals()[name]()) for name in sys.argv[1:]]))
