"""Every way in which PyTorch can be asked for a loss's derivatives.

Each route takes a function from the prediction to the samples' losses. It gives those losses and
the gradient of their sum, or else the diagonal of the sum's Hessian.
"""

from unittest.mock import patch

import torch
from torch import func
from torch.autograd import forward_ad, grad

from losskit.torch import _context, _kernels


class Tagged(torch.Tensor):
    pass


def eager(losses, x, **options):
    x = x.detach().requires_grad_()
    value = losses(x)
    return value, grad(value.sum(), x, **options)[0]


def subclass(losses, x):
    return [t.as_subclass(torch.Tensor) for t in eager(losses, x.as_subclass(Tagged))]


def without_kernels(losses, x):
    with patch.object(_context, "backend_of", lambda _: None), patch.object(_kernels, "_known", {}):
        return eager(losses, x)


def transformed(losses, x):
    return func.grad(lambda x: ((value := losses(x)).sum(), value), has_aux=True)(x)[::-1]


def unit_directions(x):
    """Samples are independent, so one direction serves a class of all of them."""
    return (
        [torch.ones_like(x)]
        if x.ndim == 1
        else [e.expand_as(x) for e in torch.eye(x.shape[1]).to(x)]
    )


def by_class(columns, x):
    return torch.stack(columns, -1).reshape(x.shape)


def forward_mode(losses, x):
    with forward_ad.dual_level():
        duals = [losses(forward_ad.make_dual(x, d.clone())) for d in unit_directions(x)]
        values, tangents = zip(*map(forward_ad.unpack_dual, duals), strict=True)
    return values[0], by_class(tangents, x)


def exported(losses, x):
    class Model(torch.nn.Module):
        def forward(self, x):
            return losses(x)

    program = torch.export.export(Model(), (x,))
    assert "losskit" not in program.graph_module.code
    return eager(program.module(), x)


FIRST_ORDER = {
    "eager": eager,
    "create_graph": lambda losses, x: eager(losses, x, create_graph=True),
    "subclass": subclass,
    "no kernel": without_kernels,
    "func.grad": transformed,
    "forward mode": forward_mode,
    "export": exported,
}


def diagonal(product, x):
    columns = [(product(d) * d).reshape(len(x), -1).sum(1) for d in unit_directions(x)]
    return by_class(columns, x)


def double_backward(losses, x):
    x = x.detach().requires_grad_()
    (gradient,) = grad(losses(x).sum(), x, create_graph=True)
    return diagonal(lambda d: grad(gradient, x, d, retain_graph=True, materialize_grads=True)[0], x)


def forward_over_reverse(losses, x):
    gradient = func.grad(lambda x: losses(x).sum())
    return diagonal(lambda d: func.jvp(gradient, (x,), (d.clone(),))[1], x)


def forward_twice(losses, x):
    def second(d):
        return func.jvp(lambda x: func.jvp(losses, (x,), (d,))[1], (x,), (d,))[1]

    return by_class([second(d.clone()) for d in unit_directions(x)], x)


SECOND_ORDER = {
    "double backward": double_backward,
    "forward over reverse": forward_over_reverse,
    "forward twice": forward_twice,
}
