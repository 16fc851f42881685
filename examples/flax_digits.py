"""Train a Flax network on handwritten digits with losskit's cross-entropy.

The 1,797 pictures, 8 x 8 pixels each, come with scikit-learn. They are part of the UCI set
"Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak.
"""

import jax
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import losskit as lk

STEPS, BATCH = 300, 128

pixels, labels = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(
    np.float32(pixels / 16), labels, test_size=0.25, stratify=labels, random_state=0
)
rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(64, 64, rngs=rngs), nnx.relu, nnx.Linear(64, 10, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)


@nnx.jit
def train_step(model: nnx.Module, optimizer: nnx.Optimizer, x: jax.Array, y: jax.Array) -> None:
    gradients = nnx.grad(lambda model: lk.cross_entropy(model(x), y))(model)
    optimizer.update(model, gradients)


for rows in np.random.default_rng(0).integers(len(train_y), size=(STEPS, BATCH)):
    train_step(model, optimizer, train_x[rows], train_y[rows])

logits = model(test_x)
print(f"Held-out cross-entropy: {lk.cross_entropy(logits, test_y):.3f}")
print(f"Held-out accuracy: {np.mean(logits.argmax(axis=1) == test_y):.1%}")
