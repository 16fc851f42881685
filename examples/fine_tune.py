"""Fine-tune a language model on a text file, with and without `losskit.transformers.patch`.

    python examples/fine_tune.py book.txt

The last tenth of the text is held out for perplexity. Each run has a process of its own, so that
its peak memory is its own. Needs pip install ".[transformers]", on Linux or macOS.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from pathlib import Path


def perplexity(model, rows, batch_size):
    import torch

    model.eval()
    with torch.no_grad():
        total = sum(
            model(batch, labels=batch).loss.item() * len(batch)
            for batch in rows.to(model.device).split(batch_size)
        )
    return math.exp(total / len(rows))


def run(options):
    # Imported here because on Linux a process starts with its parent's peak memory.
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from losskit.transformers import patch

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    text = options.text.read_text("utf-8", errors="replace")
    tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
    count = len(tokens) // options.length
    if count < 2:
        sys.exit(f"{options.text} has {len(tokens)} tokens: use a longer text or a lower --length")
    rows = tokens[: count * options.length].view(count, options.length)
    held = max(1, count // 10)
    training, held_out = rows[:-held], rows[-held:][: options.score_rows]

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.config.use_cache = False
    model.to(options.device)
    if options.run == "patched":
        patch(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.learning_rate, fused=True)
    before = perplexity(model, held_out, options.batch_size)

    torch.manual_seed(0)
    model.train()
    start = time.perf_counter()
    for _ in range(options.steps):
        batch = training[torch.randint(len(training), (options.batch_size,))].to(model.device)
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    if options.device == "cuda":
        torch.cuda.synchronize()
    trained = time.perf_counter()
    after = perplexity(model, held_out, options.batch_size)
    scored = time.perf_counter()

    if options.device == "cuda":
        peak = torch.cuda.max_memory_allocated()
    else:
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return before, after, trained - start, scored - trained, peak / 2**20


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--steps", type=positive, default=10)
    parser.add_argument("--batch-size", type=positive, default=8)
    parser.add_argument("--length", type=positive, default=256, help="tokens in a row")
    parser.add_argument("--score-rows", type=positive, default=16, help="most rows to score")
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--run", choices=["plain", "patched"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is not a file")
    if options.run:
        print(json.dumps(run(options)))
        return

    lines = [f"{'':8}{'perplexity before':>18}{'after':>10}{'train s':>9}{'score s':>9}  peak MiB"]
    for name in ("plain", "patched"):
        command = [sys.executable, __file__, "--run", name, *sys.argv[1:]]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if child.returncode:
            sys.exit(f"the {name} run failed with status {child.returncode}")
        before, after, training, scoring, peak = json.loads(child.stdout.splitlines()[-1])
        lines.append(
            f"{name:8}{before:18.3f}{after:10.3f}{training:9.1f}{scoring:9.1f}{peak:10.0f}"
        )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
