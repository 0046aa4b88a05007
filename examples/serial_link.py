"""A serial link's residual inter-symbol interference at each sampling phase, with no decoding.

The symbols are x = ±1 and w is the pulse response, sampled once a symbol. The distance from
1-sparse is then the rms interference as a share of the signal. Each phase is one channel.

pip install ".[plot]"
python examples/serial_link.py [PICTURE.png]
"""

import sys

import numpy as np

import jaxsparse as js
from jaxsparse import laws, simulate

PHASES = np.linspace(-0.4, 0.4, 9)  # in unit intervals from the pulse's peak
SYMBOLS, NOISE = 50_000, laws.normal(0.04)


def pulse_response(phase):
    """Return the taps of a band-limited pulse with a slow tail and a reflection."""
    time = np.arange(-2, 10) + phase
    main = np.exp(-((time / 0.6) ** 2))
    tail = 0.2 * np.exp(-time / 1.5) / (1 + np.exp(-8 * (time - 0.5)))
    return main + tail - 0.06 * np.exp(-(((time - 6) / 0.8) ** 2))


def main(picture="serial_link.png"):
    taps = [pulse_response(phase) for phase in PHASES]
    samples = np.stack([simulate.channel(w, SYMBOLS, noise=NOISE) for w in taps], axis=1)
    results = js.sparsity_test(samples, k=1, x=laws.rademacher(), noise=NOISE, epsilon=0.25)
    print(results.table([f"{phase:+.1f} UI" for phase in PHASES]))
    print(f"The least interference is at {PHASES[np.nanargmin(results.distance)]:+.1f} UI.")

    figure = results.plot()
    axes = figure.axes[0]
    axes.plot([simulate.distance(w, 1) for w in taps], "k+", label="from the true taps")
    axes.set_xticks(range(len(PHASES)), [f"{phase:+.1f}" for phase in PHASES])
    axes.set(xlabel="sampling phase (unit intervals)", ylabel="residual interference")
    figure.legends.clear()  # one legend, with the true values in it
    axes.legend()
    figure.savefig(picture)
    print(f"Saved {picture}.")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:2])
