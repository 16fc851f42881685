"""Where a release of PyTorch drops a private name, losskit warns once and stays right.

This file is also the script that imports losskit afresh without each name.
"""

import importlib
import re
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import torch
from torch.testing import assert_close

SOURCE = Path(find_spec("losskit").origin).parent
PRIVATE_NAME = re.compile(r"\b(?:torch|aten|Tensor|forward_ad)(?:\.\w+)*\._[a-zA-Z]\w*")


def test_no_other_private_name_is_used():
    used = {
        name
        for package in ("torch", "transformers")
        for path in (SOURCE / package).rglob("*.py")
        for line in path.read_text().splitlines()
        for name in PRIVATE_NAME.findall(re.sub(r"losskit[\w.]*|\"torch[\w.]*:.*\"", "", line))
    }
    # These two are probed, and then read where they live.
    assert used == {"forward_ad._current_level", "torch.ops.mkldnn._linear_pointwise"}


def test_without_each_name():
    printed = subprocess.check_output([sys.executable, __file__], text=True).split()
    assert len(printed) >= 20


def fresh_import(hidden):
    """Hidden from losskit alone, since PyTorch needs its own names. Returns those asked for."""
    for name in list(sys.modules):
        if name.startswith(("losskit.torch", "losskit.transformers", "torch_cases")):
            del sys.modules[name]
    asked = []

    def resolve(name):
        asked.append(name)
        if name == hidden:
            raise AttributeError(name)
        return resolve_name(name)

    with patch("pkgutil.resolve_name", resolve):
        importlib.import_module("losskit.torch")
    return asked


def check_losses():
    import torch_cases

    import losskit.torch as lt
    from losskit.torch._cpu.teams import team_for

    with patch.object(torch, "get_num_threads", lambda: 2):
        assert team_for(10**9)
    for case in torch_cases.PLAIN[:2]:
        for derive in (
            torch_cases.value_and_gradient,
            lambda loss, *given: torch.func.grad(loss)(*given),
        ):
            assert_close(*(derive(loss, *case.inputs()) for loss in (case.ours, case.theirs)))
    x, weight = (torch.randn(n, 1024, requires_grad=True) for n in (64, 1024))
    labels = torch.arange(64)
    found = [
        (value, torch.autograd.grad(value, (x, weight)))
        for value in (
            lt.linear_cross_entropy(x, weight, labels, logit_scale=1 / 32),
            torch.nn.functional.cross_entropy(x @ weight.T / 32, labels),
        )
    ]
    assert_close(*found)


def check_patch():
    from transformers import GPT2Config, GPT2LMHeadModel

    import losskit.transformers

    model = GPT2LMHeadModel(GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1)).eval()
    tokens = torch.arange(6)[None]
    own = model(tokens, labels=tokens)
    patched = losskit.transformers.patch(model)(tokens, labels=tokens)
    assert_close((patched.loss, patched.logits.detach()), (own.loss, own.logits))


def warnings_without(hidden):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asked = fresh_import(hidden)
        check_losses()
        if find_spec("transformers"):
            check_patch()
    return asked, [text for warning in caught if "losskit" in (text := str(warning.message))]


if __name__ == "__main__":
    torch.set_num_threads(1)
    names, messages = warnings_without(None)
    assert not messages, messages
    assert len(names) == len(set(names))
    for hidden in names:
        _, (message,) = warnings_without(hidden)
        assert hidden.replace(":", ".") in message
        print(hidden)
