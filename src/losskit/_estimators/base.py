"""What the classifier and the regressor share: parameters, and scikit-learn's way to stop."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from losskit import _checks, mse, nn
from losskit._cpu.network.passes import Rows
from losskit._trainable import AnyLoss, LossChoice
from losskit._types import Array
from losskit.nn.objectives import checked_rows, objective_for
from losskit.nn.start import best_constant, start_at
from losskit.nn.stopping import EarlyStopping
from losskit.nn.trainer import Trainer

_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "logistic": "sigmoid", "identity": "identity"}
_FLOAT_TYPES = [np.float64, np.float32]
_LEAST_ADAPTIVE_RATE = 1e-6


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    network_: nn.Network
    t_: int

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        loss: LossChoice = None,
        loss_options: Mapping[str, Any] | None = None,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.loss = loss
        self.loss_options = loss_options
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train until the loss stops falling, or for `max_iter` epochs."""
        schedule = _checks.choice(
            "learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive")
        )
        schedule = schedule if self.solver == "sgd" else "constant"
        fresh = not (self.warm_start and hasattr(self, "network_"))
        data, validation = self._split(self._start(X, y, sample_weight, fresh))
        trainer = self._trainer = Trainer(self.network_, self._settings(data))
        # scikit-learn stops after more than `n_iter_no_change` idle epochs.
        stopping = EarlyStopping(
            patience=self.n_iter_no_change + 1, absolute_tolerance=self.tol, accumulates=False
        )
        kept = self.network_.parameters
        for _ in range(_checks.count("max_iter", self.max_iter)):
            loss = self._epoch(data)
            if validation is not None:
                loss = trainer.objective.mean(self.network_, validation)
                self.validation_losses_.append(loss)
            if stopping.update(loss) and validation is not None:
                kept = self.network_.parameters.copy()
            if schedule == "invscaling":
                trainer.learning_rate = (
                    trainer.settings.learning_rate / (self.t_ + 1) ** self.power_t
                )
            if stopping.should_stop:
                if schedule != "adaptive" or trainer.learning_rate <= _LEAST_ADAPTIVE_RATE:
                    break
                trainer.learning_rate, stopping.idle_epochs = trainer.learning_rate / 5, 0
        else:
            message = f"the loss was still falling after max_iter={self.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.network_.parameters[...] = kept
        return self

    @property
    def coefs_(self) -> tuple[Array, ...]:
        return self.network_.weights

    @property
    def intercepts_(self) -> tuple[Array, ...]:
        return self.network_.biases

    @property
    def best_loss_(self) -> float:
        return min(self.loss_curve_)

    @property
    def out_activation_(self) -> str:
        output = self.network_.output
        return {"sigmoid": "logistic", "linear": "identity"}.get(output, output)

    @property
    def _loss_choice(self) -> LossChoice:
        return "mse" if self.loss == "squared_error" else self.loss

    def _encode(self, y: Array, fresh: bool, classes: Any) -> tuple[Array, AnyLoss, str, int]:
        """The network's targets and loss, and the kind and number of its outputs."""
        raise NotImplementedError

    def _partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, classes: Any) -> Self:
        fresh = not hasattr(self, "network_")
        data = self._start(X, y, sample_weight, fresh, classes)
        if fresh:
            self._trainer = Trainer(self.network_, self._settings(data))
        self._trainer.configure(self._settings(data))
        self._epoch(data)
        return self

    def _start(self, X: Any, y: Any, sample_weight: Any, fresh: bool, classes: Any = None) -> Rows:
        X, y = validate_data(self, X, y, reset=fresh, multi_output=True, dtype=_FLOAT_TYPES)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        self._mean_weight = (
            1.0
            if weights is None
            else float(weights.sum()) / max(int(np.count_nonzero(weights)), 1)
        )
        targets, loss, output, units = self._encode(y, fresh, classes)
        if not fresh and output != self.network_.output:
            raise ValueError(
                f"loss={self.loss!r} needs the output {output!r}, but the fitted network has "
                f"{self.network_.output!r}: fit a clone"
            )
        objective = objective_for(output, loss, self.loss_options)
        if fresh:
            self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            activation = _ACTIVATIONS[_checks.choice("activation", self.activation, _ACTIVATIONS)]
            sizes = [X.shape[1], *np.atleast_1d(self.hidden_layer_sizes), units]
            network = nn.Network(sizes, activation, output, seed=self._seed, dtype=X.dtype)
        else:
            network = self.network_
        data = checked_rows(network, X, targets, weights, objective)
        self._objective = objective
        if fresh:
            if loss.definition.measure:
                start_at(network, best_constant(objective, data.targets, data.weights))
            self.network_ = network
            self.n_layers_, self.n_outputs_, self.n_iter_, self.t_ = len(sizes), units, 0, 0
            self.loss_curve_: list[float] = []
            self.validation_losses_: list[float] = []
        return data

    def _split(self, data: Rows) -> tuple[Rows, Rows | None]:
        if not self.early_stopping:
            return data, None
        parts = train_test_split(
            *data,
            test_size=self.validation_fraction,
            random_state=self._seed,
            stratify=data.targets
            if hasattr(self, "classes_") and data.targets[0].size == 1
            else None,
        )
        return Rows(*parts[::2]), Rows(*parts[1::2])

    def _settings(self, data: Rows) -> nn.Settings:
        batch_size = (
            200 if self.batch_size == "auto" else _checks.count("batch_size", self.batch_size)
        )
        batch_weight = min(batch_size, len(data.inputs)) * self._mean_weight
        scale = self._loss_scale()
        return nn.Settings(
            loss=self._objective.loss,
            loss_options=self._objective.options,
            optimizer=_checks.choice("solver", self.solver, ("adam", "sgd")),
            learning_rate=_checks.positive("learning_rate_init", self.learning_rate_init)
            * (scale if self.solver == "sgd" else 1),
            batch_size=batch_size,
            # scikit-learn sets `alpha` against the loss summed over a batch.
            weight_decay=_checks.number("alpha", self.alpha) / (batch_weight * scale),
            momentum=self.momentum,
            nesterov=self.nesterovs_momentum,
            beta_1=self.beta_1,
            beta_2=self.beta_2,
            epsilon=self.epsilon,
            shuffle=self.shuffle,
            seed=self._seed + self.n_iter_,
        )

    def _loss_scale(self) -> float:
        """scikit-learn adds up a sample's outputs, where we average, and halves squared errors."""
        output = self.network_.output
        halved = self._objective.loss is mse
        return 1 if output == "softmax" else self.n_outputs_ / (2 if halved else 1)

    def _epoch(self, data: Rows) -> float:
        self.loss_ = self._trainer.epoch(data).loss
        self.loss_curve_.append(self.loss_)
        self.n_iter_, self.t_ = self.n_iter_ + 1, self.t_ + len(data.inputs)
        if self.verbose:
            print(f"Epoch {self.n_iter_}, loss {self.loss_:.6g}")
        return self.loss_

    def _logits(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "network_")
        return self.network_.logits(validate_data(self, X, reset=False, dtype=_FLOAT_TYPES))
