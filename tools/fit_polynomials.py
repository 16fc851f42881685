"""Fit the polynomials in `losskit/_cpu/simd/elementary.py`, and print them with their errors.

Run as `python tools/fit_polynomials.py`. Chebyshev interpolation is within a small factor of the
best possible fit, and the degrees put its error below the rounding of the arithmetic.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 60


def exp_tail(r):
    """Q(r) in exp(r) = 1 + r + r^2 Q(r)."""
    return mp.hyp1f1(1, 3, r) / 2


def log_tail(z):
    """Q(s^2) in log((1 + s) / (1 - s)) = 2 s + s^3 Q(s^2)."""
    return 2 * mp.hyp2f1(1, 1.5, 2.5, z) / 3


HALF_LN2 = mp.log(2) / 2
LARGEST_S = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)
FITS = [
    (exp_tail, [-HALF_LN2, HALF_LN2], {np.float32: 5, np.float64: 10}),
    (log_tail, [0, LARGEST_S**2], {np.float32: 3, np.float64: 7}),
]

if __name__ == "__main__":
    for function, interval, terms in FITS:
        for dtype, count in terms.items():
            coefficients, error = mp.chebyfit(function, interval, count, error=True)
            print(f"{function.__name__}, {dtype.__name__}, error {mp.nstr(error, 2)}:")
            print("   ", ", ".join(str(dtype(float(c))) for c in coefficients))
