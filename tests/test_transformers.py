"""A patched model against its unpatched twin."""

import copy
import inspect
import pickle
import subprocess
import sys
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch
import transformers
from accelerate import Accelerator, cpu_offload
from accelerate.state import AcceleratorState
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_leaves

from losskit.transformers import patch, unpatch

with warnings.catch_warnings():
    # The newest PEFT frowns on the oldest Transformers that losskit allows.
    warnings.filterwarnings("ignore", "Support for Transformers", FutureWarning)
    from peft import LoraConfig, get_peft_model

# The logits outnumber every parameter, and the working memory holds only some of their rows.
CLASSES, WIDTH, BATCH, LENGTH = 1009, 16, 4, 24
MEMORY = 64 * 1024
FAMILIES = {
    "llama": {},
    "qwen3": {"head_dim": 8},
    "gemma2": {"head_dim": 8, "final_logit_softcapping": 1.5},
    "cohere": {"logit_scale": 0.25},
    "granite": {"logits_scaling": 3.0},
    "mixtral": {"num_local_experts": 4, "output_router_logits": True, "router_aux_loss_coef": 0.5},
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    "phi": {},  # Its head has a bias.
}


def tiny(family="llama", **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=CLASSES,
        hidden_size=WIDTH,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        initializer_range=0.3,  # Logits large enough for a cap or scale to matter.
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=0,
        **FAMILIES[family] | options,
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def twins(family="llama", **options):
    return tiny(family, **options), patch(tiny(family, **options), working_memory=MEMORY)


def batch(seed=0):
    tokens = torch.randint(3, CLASSES, (BATCH, LENGTH), generator=torch.manual_seed(seed))
    labels = tokens.clone()
    labels[0, : 5 + seed] = -100
    return {"input_ids": tokens, "labels": labels}


@contextmanager
def no_logits():
    """Fails if any one allocation could hold all the logits."""
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        yield
    events = profile.profiler.kineto_results.events()
    # The size in bfloat16, so that those are caught too.
    assert 0 < max(event.nbytes() for event in events) < BATCH * (LENGTH - 1) * CLASSES * 2


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


def step(model, objective=lambda output: output.loss, **inputs):
    model.zero_grad()
    output = model(**batch() | inputs)
    loss = objective(output)
    loss.backward()
    return loss.detach(), list(gradients(model).values())


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == theirs.dtype
        assert (ours - theirs).norm() <= tolerance * theirs.norm() + 1e-6


def assert_fused(plain, patched, tolerance=1e-4, **inputs):
    with no_logits():
        actual = step(patched, **inputs)
    assert_close(actual, step(plain, **inputs), tolerance)


def assert_falls_back(plain, patched):
    with pytest.warns(UserWarning, match="cannot fuse") as told:
        results = [step(patched) for _ in range(2)]
    assert len(told) == 1
    assert_close(results, [step(plain)] * 2)


def test_the_check_for_logits_sees_them():
    with pytest.raises(AssertionError), no_logits():
        step(tiny().bfloat16())


@pytest.mark.parametrize("family", FAMILIES)
def test_loss_gradients_and_logits(family):
    plain, patched = twins(family)
    assert_fused(plain, patched)

    def with_logits(output):
        return output.loss + output.logits.square().mean()

    assert_close(step(patched, with_logits), step(plain, with_logits))
    assert torch.equal(patched(**batch()).logits, plain(**batch()).logits)


@pytest.mark.parametrize(
    "inputs",
    [
        {"num_items_in_batch": 200},
        {"num_items_in_batch": torch.tensor(200)},
        {"shift_labels": batch(1)["labels"]},
        {"ignore_index": 7, "labels": batch()["labels"].clamp(min=7)},
        {"logits_to_keep": 10, "labels": batch()["labels"][:, -10:]},
        {"labels": torch.full((BATCH, LENGTH), -100), "num_items_in_batch": 3},
        {"return_dict": False, "objective": lambda output: output[0]},
    ],
    ids=lambda inputs: "+".join(inputs),
)
def test_arguments(inputs):
    assert_fused(*twins(), **inputs)


def test_labels_by_position():
    plain, patched = twins()
    bound = inspect.signature(patched.forward).bind_partial(**batch())
    bound.apply_defaults()
    with no_logits():
        loss = patched(*bound.args).loss
    assert_close(loss, plain(**batch()).loss)


def test_pretrained_model():
    try:
        plain = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    except OSError as error:
        pytest.skip(f"distilbert/distilgpt2 cannot be fetched: {error}")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokens = tokenizer("The cat sat on the mat, and the dog lay by the door.", return_tensors="pt")
    inputs = {"input_ids": tokens.input_ids, "labels": tokens.input_ids}
    expected = step(plain, **inputs)
    assert_close(step(patch(plain), **inputs), expected, 1e-3)
    assert not plain(**inputs).logits.recipe.is_made


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_half_precision(family):
    plain, patched = twins(family)
    with torch.autocast("cpu", torch.bfloat16):
        assert_fused(plain, patched, 0.05)
        outputs = [model(**batch()) for model in (plain, patched)]
    assert_close(outputs[1].logits, outputs[0].logits, 0)
    assert_fused(plain.bfloat16(), patched.bfloat16(), 0.05)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_evaluation(mode):
    plain, patched = twins("gemma2")
    with mode():
        expected = plain(**batch())
        with no_logits():
            output = patched(**batch())
    assert_close((output.loss, output.logits[:, 1:]), (expected.loss, expected.logits[:, 1:]))
    assert not output.logits.exp().requires_grad


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(reentrant):
    plain, patched = twins(use_cache=False)
    # Transformers 5.0 has only the older name.
    enable = getattr(patched, "activation_checkpointing_enable", None)
    (enable or patched.gradient_checkpointing_enable)({"use_reentrant": reentrant})
    assert_fused(plain, patched)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input):
        return input * 1

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def edited(logits):
    logits[:, 3:].mul_(3)
    logits /= 2
    return Reverse.apply(logits)


def first_read_without_gradient(logits):
    with torch.inference_mode():
        logits[0].argmax(-1)
    return logits


@pytest.mark.parametrize(
    "use",
    [
        Reverse.apply,
        edited,
        first_read_without_gradient,
        lambda logits: logits.double().clone(),
        lambda logits: torch.cat([logits, logits.detach()]),
        lambda logits: logits.transpose_(0, 1)[1],
    ],
)
def test_logits_are_differentiable(use):
    def objective(output):
        return output.loss + use(output.logits).square().mean()

    plain, patched = twins("gemma2")
    assert_close(step(patched, objective), step(plain, objective))


@pytest.mark.parametrize(
    "read",
    [
        lambda logits: torch.from_numpy(logits.numpy()),
        lambda logits: torch.tensor(logits.tolist()),
        lambda logits: pickle.loads(pickle.dumps(logits)),
        copy.deepcopy,
        torch.from_dlpack,
        lambda logits: logits.data,
        lambda logits: torch.tensor(list(f"{logits}{logits!r}".encode())),
    ],
)
@torch.no_grad()
def test_logits_leave_pytorch(read):
    expected, actual = (read(model(**batch()).logits) for model in twins())
    assert torch.equal(actual, expected)


@pytest.mark.parametrize(
    "update",
    [
        lambda model: torch.optim.AdamW(model.parameters(), fused=True).step(),
        lambda model: model.lm_head.weight.data[5, 5].add_(1e-6),
    ],
)
def test_logits_are_never_stale(update):
    plain, patched = twins()
    unread, read = patched(**batch()), patched(**batch())
    read.loss.backward()
    kept = read.logits.detach()
    update(patched)
    with pytest.raises(RuntimeError, match="weights have changed"):
        unread.logits.sum()
    assert_close((kept, read.logits), [plain(**batch()).logits] * 2, 0)


def test_the_gradient_of_skipped_logits_is_refused():
    with pytest.raises(RuntimeError, match="unpatch"):
        patch(tiny())(**batch()).logits.retain_grad()


def test_calls_without_labels_are_unchanged():
    plain, patched = twins()
    prompt = batch()["input_ids"][:1, :4]
    assert type(patched(prompt).logits) is torch.Tensor
    assert torch.equal(*(model.generate(prompt, max_new_tokens=4) for model in (plain, patched)))


def test_saving_and_copying(tmp_path):
    plain, patched = twins("gpt2")
    step(patched)
    patched.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert_close(step(loaded), step(plain))
    copies = copy.deepcopy(patched), pickle.loads(pickle.dumps(patched))
    patched.lm_head.weight.data.zero_()
    for model in copies:
        assert_fused(plain, model)


def test_patching_twice_and_undoing_it():
    plain, model = tiny(), tiny()
    before = set(vars(model)), set(vars(model.lm_head))
    assert patch(patch(model), working_memory=MEMORY) is model
    assert inspect.signature(model.forward) == inspect.signature(plain.forward)
    assert_fused(plain, model)
    with pytest.raises((ValueError, IndexError)):
        step(model, labels=torch.full((BATCH, LENGTH), CLASSES))
    assert unpatch(unpatch(model)) is model
    assert (set(vars(model)), set(vars(model.lm_head))) == before
    assert type(model(**batch()).logits) is torch.Tensor


def test_other_modules_are_refused():
    with pytest.raises(TypeError, match="linear_cross_entropy"):
        patch(torch.nn.Linear(2, 2))


def test_resizing():
    models = twins()
    for model in models:
        torch.manual_seed(0)
        model.resize_token_embeddings(CLASSES + 7, mean_resizing=False)
    assert_fused(*models)


@pytest.mark.parametrize(
    "change",
    [
        lambda head: head.register_forward_hook(lambda _, args, logits: logits * 2),
        lambda head: head.register_forward_pre_hook(lambda _, args: args[0] * 2),
        lambda head: head.requires_grad_(False),
        torch.nn.utils.parametrizations.weight_norm,
    ],
)
def test_heads_that_fuse(change):
    models = twins()
    for model in models:
        change(model.lm_head)
    assert_fused(*models)


def on_logits(function):
    return lambda head: head.register_forward_hook(lambda _, args, logits: function(logits))


class Doubled(torch.nn.Linear):
    def forward(self, input):
        return super().forward(input) * 2


@pytest.mark.parametrize(
    "change",
    [
        on_logits(torch.sin),
        on_logits(torch.Tensor.neg),
        on_logits(Reverse.apply),
        on_logits(lambda logits: (logits * 1).detach_() + logits),
        on_logits(lambda logits: logits * -2),
        on_logits(lambda logits: logits * logits),
        on_logits(lambda logits: logits.tanh().tanh()),
        on_logits(lambda logits: logits.tanh() + logits),
        on_logits(lambda logits: logits + logits.data),
        on_logits(lambda logits: (logits[:1].mul_(2), logits)[1]),
        on_logits(lambda logits: (logits.register_hook(torch.neg), logits)[1]),
        lambda head: head.register_full_backward_hook(lambda _, given, __: (given[0] * 2,)),
        lambda head: setattr(head, "__class__", Doubled),
    ],
)
def test_heads_that_do_not_fuse(change):
    models = twins()
    for model in models:
        change(model.lm_head)
    assert_falls_back(*models)


def test_custom_losses():
    def smoothed(logits, labels, **_):
        rows = logits[:, :-1].contiguous().view(-1, CLASSES)
        weight = torch.linspace(1, 2, CLASSES)
        losses = cross_entropy(
            rows, labels[:, 1:].flatten(), weight, reduction="none", label_smoothing=0.1
        )
        return losses.square().mean()

    plain, patched = twins()
    plain.loss_function = patched.loss_function = smoothed
    assert_fused(plain, patched)
    plain.loss_function = patched.loss_function = lambda logits, **_: logits.logsumexp(-1).mean()
    assert_falls_back(plain, patched)


def lora_twins(patch_first=False, **options):
    def adapted(model):
        torch.manual_seed(0)
        defaults = {"target_modules": ["q_proj", "lm_head"], "init_lora_weights": False}
        return get_peft_model(model, LoraConfig(r=4, lora_alpha=12, **defaults | options))

    if patch_first:
        return tuple(map(adapted, twins()))
    return adapted(tiny()), patch(adapted(tiny()), working_memory=MEMORY)


@pytest.mark.parametrize("patch_first", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lora_dropout": 0.5},
        {"target_modules": ["q_proj"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
    ],
    ids=str,
)
def test_lora(options, patch_first):
    assert_fused(*lora_twins(patch_first, **options))


def test_lora_in_half_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert_fused(*lora_twins(), 0.05)


def test_lora_disabled_and_merged():
    plain, patched = lora_twins()
    with plain.disable_adapter(), patched.disable_adapter():
        assert_close(patched(**batch()).loss, plain(**batch()).loss)
    assert_fused(*(model.merge_and_unload().requires_grad_() for model in (plain, patched)))


def test_dora():
    assert_falls_back(*lora_twins(use_dora=True))


# Dynamo causes this warning at any graph break, and hides it unless warnings are errors.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_compile(family):
    torch.compiler.reset()
    plain, patched = twins(family)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(patched, backend=backend)
    step(compiled)
    assert any("embed_tokens" in graph.code and "down_proj" in graph.code for graph in graphs)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_fused(plain, compiled)
    assert_close(compiled(**batch()).logits, plain(**batch()).logits)


def test_compile_whole_without_labels():
    torch.compiler.reset()
    plain, patched = twins()
    compiled = torch.compile(patched, backend="eager", fullgraph=True)
    assert_close(compiled(batch()["input_ids"]).logits, plain(batch()["input_ids"]).logits)


@pytest.fixture
def fresh_accelerate():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.usefixtures("fresh_accelerate")
def test_accelerate_wraps_and_unwraps():
    plain, patched = twins()
    accelerator = Accelerator(mixed_precision="bf16", cpu=True)
    assert_fused(*accelerator.prepare(plain, patched), 0.05)
    assert type(unpatch(patched)(**batch()).logits) is torch.Tensor
    patch(patched, working_memory=MEMORY)
    assert_fused(*(accelerator.unwrap_model(m, keep_fp32_wrapper=False) for m in (plain, patched)))


@pytest.mark.usefixtures("fresh_accelerate")
def test_patching_a_prepared_model():
    accelerator = Accelerator(mixed_precision="bf16", cpu=True)
    plain, patched = accelerator.prepare(tiny(), tiny())
    assert_fused(plain, patch(patched, working_memory=MEMORY), 0.05)
    assert_fused(tiny(), accelerator.unwrap_model(patched, keep_fp32_wrapper=False))


@torch.no_grad()
def test_offloaded_weights():
    patched = patch(cpu_offload(tiny(), torch.device("cpu")), working_memory=MEMORY)
    with no_logits():
        output = patched(**batch())
    expected = tiny()(**batch())
    assert_close((output.loss, output.logits), (expected.loss, expected.logits))


@pytest.mark.usefixtures("fresh_accelerate")
@pytest.mark.parametrize("options", [{}, {"bf16": True}, {"label_smoothing_factor": 0.1}], ids=str)
def test_trainer(options, tmp_path):
    rows = [{k: v[i] for k, v in batch(seed).items()} for seed in range(4) for i in range(BATCH)]
    arguments = transformers.TrainingArguments(
        tmp_path,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        gradient_accumulation_steps=2,
        num_train_epochs=1,
        optim="sgd",
        learning_rate=0.5,
        max_grad_norm=0,
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
        **options,
    )

    def train(model):
        trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
        losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
        return trainer, [torch.tensor(losses), list(model.parameters())]

    def spread(trainer):
        trainer.compute_metrics = lambda given: {"spread": given.predictions.std()}
        return torch.tensor(trainer.evaluate()["eval_spread"])

    plain, patched = twins()
    plain_trainer, expected = train(plain)
    # Trainer smooths labels itself, from the logits of a call without labels.
    with nullcontext() if "label_smoothing_factor" in options else no_logits():
        trainer, actual = train(patched)
    tolerance = 0.02 if "bf16" in options else 1e-4
    assert_close([actual, spread(trainer)], [expected, spread(plain_trainer)], tolerance)


def test_example(tmp_path):
    words = {f"w{index}": index for index in range(CLASSES)}
    tokenizer = Tokenizer(WordLevel(words, unk_token="w0"))
    tokenizer.pre_tokenizer = Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    tiny().save_pretrained(tmp_path)
    text = tmp_path / "text.txt"
    text.write_text("w3 w4 w5 w6 w7 " * 200)
    example = Path(__file__).parents[1] / "examples" / "fine_tune.py"
    options = ["--model", tmp_path, "--length", "20", "--learning-rate", "0.01"]
    printed = subprocess.check_output([sys.executable, example, text, *options], text=True)
    plain, patched = ([*map(float, line.split()[1:])] for line in printed.splitlines()[1:])
    assert patched[:2] == pytest.approx(plain[:2], rel=1e-3)
    assert patched[1] < patched[0] / 2
    assert 50 < patched[-1] < 5000


def test_a_gradient_for_fused_logits_is_refused():
    output = patch(tiny())(**batch())
    with pytest.raises(RuntimeError, match="get no gradient"):
        torch.autograd.grad(output.loss + output.logits.mean(), output.logits)


def test_a_model_that_reads_its_logits_after_the_loss_says_so():
    plain, patched = twins()
    for model in (plain, patched):
        own = model.loss_function
        model.loss_function = lambda logits, own=own, **rest: own(logits, **rest) + logits.mean()
    assert_falls_back(plain, patched)
