"""Recognise handwritten digits with losskit's cross-entropy and SciPy's optimiser.

The 1,797 pictures, 8 x 8 pixels each, come with scikit-learn. They are part of the UCI set
"Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak.
"""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import losskit as lk

CLASSES, WEIGHT_DECAY = 10, 1e-4

pixels, labels = load_digits(return_X_y=True)
# A column of ones gives each class a bias.
features = np.column_stack([pixels / 16, np.ones(len(pixels))])
train_x, test_x, train_y, test_y = train_test_split(
    features, labels, test_size=0.25, stratify=labels, random_state=0
)


def objective(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
    weights = flat_weights.reshape(-1, CLASSES)
    loss, logit_gradient = lk.cross_entropy.value_and_grad(train_x @ weights, train_y)
    gradient = train_x.T @ logit_gradient + WEIGHT_DECAY * weights
    return loss + WEIGHT_DECAY / 2 * (weights**2).sum(), gradient.ravel()


fit = minimize(objective, np.zeros(features.shape[1] * CLASSES), jac=True, method="L-BFGS-B")
logits = test_x @ fit.x.reshape(-1, CLASSES)
print(f"Trained on {len(train_y):,} digits in {fit.nit} steps.")
print(f"Held-out cross-entropy: {lk.cross_entropy(logits, test_y):.3f}")
print(f"Held-out accuracy: {np.mean(logits.argmax(axis=1) == test_y):.1%}")
