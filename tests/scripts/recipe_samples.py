"""Calls of every operator on the adapter's lists, on the default device."""

import functools
import itertools
import re

import torch
from torch.nn import functional as F

from ebbtide_torch import build


def listed(name):
    header = (build.HERE / "operator_lists.h").read_text()
    text = re.search(rf"{name} =(.*?\");", header, re.DOTALL)[1]
    return set("".join(re.findall(r'"(.*)"', text)).split())


def contiguous(shape, dtype):
    return torch.randn(shape).to(dtype)


def permuted(shape, dtype):
    """Channels last, if it has four dimensions."""
    if len(shape) < 2:
        return contiguous(shape, dtype)
    return contiguous((shape[0], *shape[2:], shape[1]), dtype).movedim(-1, 1)


def sliced(shape, dtype):
    """Every other element, from an address that is not aligned."""
    return contiguous((*shape[:-1], 2 * shape[-1] + 3), dtype)[..., 3::2]


def shifted(shape, dtype):
    return contiguous((torch.Size(shape).numel() + 1,), dtype)[1:].view(shape)


def elementwise(t):
    x, y, z, row = t(6, 67), t(6, 67), t(6, 67), t(67)
    unary = "neg abs sqrt rsqrt reciprocal exp log log1p erf sin cos relu sigmoid tanh square"
    for name in unary.split():
        yield getattr(torch, name), x
        yield getattr(torch.Tensor, f"{name}_"), t(6, 67).detach()
    activations = "leaky_relu elu selu silu mish hardtanh relu6 hardswish hardsigmoid"
    for name in activations.split():
        yield getattr(F, name), x
        yield getattr(F, name), t(6, 67).detach(), *[0.3] * (name in ("leaky_relu", "elu"))
    binary = "add sub rsub mul div pow maximum minimum eq ne lt le gt ge"
    for name in binary.split():
        yield getattr(torch, name), x, row
    for name in ["add", "sub", "mul", "div", "pow"]:
        yield getattr(torch, name), x, 1.7
        yield getattr(torch.Tensor, f"{name}_"), t(6, 67).detach(), y.detach()
    yield (lambda a: F.silu(a * 2, inplace=True).mul_(y)[1:].tanh_()), x
    yield (lambda a: a.mul_(a)), t(6, 67).detach()
    yield (lambda: (x.clamp(-1, 1), x.clamp_min(0), x.clamp_max(0), x.clamp(y, z)),)
    yield (lambda: (torch.where(x > 0, y, 0.5), x.masked_fill(y > 0, -1), F.threshold(x, 0, 2)),)
    yield (lambda: (x.addcmul(y, z, value=0.3), x.addcdiv(y, z), x.lerp(y, 0.3), x.lerp(y, z)),)
    yield (lambda: ~(x > 0) & (y > 0) | (z > 0).logical_not(),)
    yield (lambda: (F.gelu(x), F.gelu(x, approximate="tanh"), F.glu(x, 0), F.softplus(x)),)
    yield F.prelu, x, row


def copies(t):
    x, image, index = t(6, 67), t(2, 8, 9, 7), torch.randint(6, (5, 4))
    yield (lambda: (torch.zeros(5), torch.ones(3, 2), torch.full((4,), 0.3), torch.arange(9.0)),)
    yield (lambda: (torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 0.3)),)
    yield (lambda a: (a.fill_(0.3), a.zero_(), a.copy_(x.detach()))), t(6, 67).detach()
    yield (lambda: (x.double(), x.half(), x.long(), x.clone(), x.t().contiguous(), x.t().ravel()),)
    yield (lambda: (torch.cat([x, torch.empty(0), x], 1), torch.stack([x, x]), x.repeat(2, 3)),)
    for mode in ("constant", "reflect", "replicate"):
        yield F.pad, image, (1, 2, 3, 0), mode
    yield (lambda: (x.roll(3, 1), x.flip(0), x.tril(), x.triu(1), x.repeat_interleave(2, 0)),)
    yield (lambda: (F.embedding(index, x), x[:, index], x.index_select(0, index[0])),)
    yield (lambda: (x.gather(1, index), F.pixel_shuffle(image, 2)),)


def random_numbers(t):
    x, own = t(6, 67), torch.Generator(torch.get_default_device()).manual_seed(1)
    yield (lambda: (F.dropout(x, 0.3), torch.native_dropout(x, 0.3, True), F.dropout1d(x)),)
    yield (lambda: (torch.rand(7), torch.randn(7), torch.randn(7), torch.randn(99, generator=own)),)
    yield (lambda: (torch.rand_like(x), torch.randn_like(x), torch.bernoulli(x.sigmoid())),)
    yield (lambda a: (a.uniform_(), a.normal_(generator=own), a.bernoulli_())), t(6, 67).detach()


def reductions(t):
    x, image, weight, bias = t(6, 67), t(2, 8, 9, 7), t(8), t(8)
    yield (lambda: (x.sum(), x.sum(0), x.mean(), x.mean(1), x.var(1), x.amax(0), x.norm(dim=1)),)
    yield (lambda: (x.softmax(0), x.log_softmax(1), torch._safe_softmax(x, 1)),)
    yield (lambda: (F.layer_norm(x, (67,)), F.layer_norm(x, (67,), t(67), t(67))),)
    yield (lambda: (F.group_norm(image, 2, weight, bias), F.rms_norm(x, (67,), t(67))),)
    yield F.cross_entropy, x, torch.randint(67, (6,))
    for training, affine in itertools.product((True, False), ((weight, bias), (None, None))):
        statistics = (t(8).detach(), t(8).detach().abs())
        yield F.batch_norm, image, *statistics, *affine, training
        yield F.instance_norm, image, *statistics, *affine, training
    yield F.batch_norm, image, torch.zeros(8), torch.ones(8), None, None, True


def pooling(t):
    line, image, volume = t(2, 8, 9), t(2, 8, 9, 7), t(2, 3, 4, 5, 6)
    for pool in (F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d, F.adaptive_max_pool2d):
        yield pool, image, 3
    yield (lambda: (F.max_pool3d(volume, 2), F.avg_pool3d(volume.float(), 2)),)
    yield (lambda: [F.interpolate(x, scale_factor=1.5) for x in (line, image, volume)],)
    for mode in ("bilinear", "bicubic"):
        yield F.interpolate, image, 12, None, mode


def products(t):
    x, weight, batch, image = t(33, 67), t(41, 67), t(3, 33, 67), t(2, 8, 9, 7)
    yield (lambda: (F.linear(x, weight), F.linear(batch, weight, t(41)), x @ t(67)),)
    yield (lambda: (batch @ batch.mT, t(33, 33).baddbmm(batch, batch.mT)),)
    yield torch.einsum, "bij,kj->bik", batch, weight
    yield F.conv1d, batch, t(4, 33, 3)
    yield F.conv2d, image, t(16, 8, 3, 3), t(16), 2, 1
    yield F.conv2d, image, t(8, 1, 3, 3), None, 1, "same", 1, 8
    yield F.conv_transpose2d, image, t(8, 4, 3, 3)
    heads = [t(2, 3, 17, 16) for _ in range(3)]
    yield F.scaled_dot_product_attention, *heads, None, 0.0, True
    yield F.scaled_dot_product_attention, *heads, torch.rand(17, 17) > 0.2, 0.3


def composites(t):
    """Those that no other group calls."""
    x, y, line, image, volume = t(6, 8), t(6, 8), t(2, 8, 9), t(2, 8, 9, 7), t(2, 3, 4, 5, 6)
    for join in (torch.concat, torch.concatenate, torch.hstack, torch.vstack):
        yield join, (x, y)
    for name in ["true_divide", "multiply", "divide", "subtract", "cosine_similarity"]:
        yield getattr(torch, name), x, y
    yield (lambda: (x.type_as(y.double()), x.reshape_as(y.t()), x.t().flatten(), x.tile(2)),)
    yield (lambda: (x.swapaxes(0, 1), x.swapdims(0, 1), x.broadcast_to(2, 6, 8)),)
    yield (lambda: (x.negative(), x.clip(0, 1), F.logsigmoid(x), torch.linalg.norm(x)),)
    yield (lambda: (F.alpha_dropout(x, 0.3, True), F.feature_alpha_dropout(line, 0.3, True)),)
    yield (lambda: (x.std(1), torch.var_mean(x, 1), torch.std_mean(x, 1)),)
    yield (lambda: (F.max_pool1d_with_indices(line, 2), F.avg_pool1d(line, 2)),)
    yield (lambda: (F.adaptive_avg_pool1d(line, 2), F.adaptive_max_pool1d(line, 2)),)
    yield F.adaptive_avg_pool3d, volume, 1
    yield F.interpolate, line, 12, None, "linear"
    yield F.interpolate, volume, 7, None, "trilinear"
    yield (
        lambda: (x[0].outer(y[0]), torch.tensordot(x, y.t(), 1), F.l1_loss(x, y), F.kl_div(x, y)),
    )
    yield (
        lambda: (F.conv3d(volume, t(2, 3, 2, 2, 2)), F.conv_transpose3d(volume, t(3, 2, 2, 2, 2))),
    )
    yield F.conv_transpose1d, line, t(8, 2, 3)
    yield F.nll_loss, image, torch.zeros(2, 9, 7, dtype=torch.long)


LAYOUTS = (contiguous, permuted, sliced, shifted)
KINDS = ((torch.float32, False), (torch.bfloat16, False), (torch.float32, True))  # and autocast
GROUPS = (elementwise, copies, random_numbers, reductions, pooling, products, composites)


def samples(layouts=LAYOUTS):
    """Each call, and a description of it."""
    for number, (layout, (dtype, autocast)) in enumerate(itertools.product(layouts, KINDS)):

        def make(*shape, layout=layout, dtype=dtype, grad=number % 2 == 0):
            return layout(shape, dtype).requires_grad_(grad)

        for group in GROUPS:
            for index, (function, *arguments) in enumerate(group(make)):
                casting = torch.autocast(torch.get_default_device().type, torch.bfloat16, autocast)
                description = f"{group.__name__} {index}, {layout.__name__}, {dtype}, {autocast}"
                yield functools.partial(casting(function), *arguments), description
