"""`losskit.torch` beside PyTorch's threads and workers."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from test_processes import on_linux, run
from torch_cases import one_of_each_family, value_and_gradient

import losskit.torch as lt

SETUP = """
    import torch, losskit.torch as lt
    x, labels = torch.randn(2000, 1000), torch.zeros(2000, dtype=torch.long)
"""


@pytest.fixture
def _restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@one_of_each_family
@pytest.mark.usefixtures("_restore_threads")
def test_any_number_of_threads_gives_the_same_bits(case):
    inputs, results = case.inputs(torch.float32, (3000, 700)), []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        results.append(value_and_gradient(case.ours, *inputs))
        assert torch.get_num_threads() == threads
    with ThreadPoolExecutor(3) as pool:
        results += pool.map(lambda _: value_and_gradient(case.ours, *inputs), range(6))
    for result in results:
        torch.testing.assert_close(result, results[0], rtol=0, atol=0)


@on_linux
def test_it_starts_no_threads_beyond_pytorchs():
    script = """
    lt.cross_entropy(x[:1], labels[:1])
    for threads in (1, 3):
        torch.set_num_threads(threads)
        x.exp()
        before = thread_count()
        lt.cross_entropy(x, labels)
        print(thread_count() - before)
    """
    assert run(SETUP + script) == ["0", "0"]


@on_linux
def test_forked_children_and_data_loader_workers():
    script = """
    expected = lt.cross_entropy(x, labels).item()
    if not (child := os.fork()):
        os._exit(lt.cross_entropy(x, labels).item() != expected)
    print(os.waitpid(child, 0)[1])
    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=lambda _: lt.cross_entropy(x, labels).item()
    )
    print(set(loader) == {expected})
    """
    assert run(SETUP + script) == ["0", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("rows", ["x[0]", "x[:, 1:].movedim(-1, 1)"], ids=["dense", "sliced"])
def test_half_precision_logits_cost_one_gradient(rows):
    script = f"""
    import re, torch, losskit.torch as lt
    def size(field):
        return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
    x = torch.ones(2, 500, 50_000, dtype=torch.bfloat16)
    x = {rows}.requires_grad_()
    labels = torch.zeros(x[:, 0].shape, dtype=torch.long)
    # The first two compile what an expected and an unexpected grad_output need.
    for scale in (1, 2, 3):
        open("/proc/self/clear_refs", "w").write("5")
        before = size("VmRSS")
        torch.autograd.grad(scale * lt.cross_entropy(x, labels), x)
    print((size("VmHWM") - before) / x.nbytes)
    """
    assert float(*run(script)) < 1.1


def test_the_default_device_does_not_move_the_loss():
    x = torch.ones(3)
    with torch.device("meta"):
        assert lt.mse_loss(x, x).is_cpu
