"""Clean tables that are lumpy and curved, and ways to poison them.

The default filter was designed on `DESIGN`. `ASIDE` was chosen at the same time and first run when
the design was complete; it has informed changes since.
`sklearn.datasets` lists the credits of its tables.
"""

import inspect
import pydoc_data.topics
import re
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn import datasets


def _sentences(text, count):
    found = re.findall(r"[A-Z][^.!?]{40,200}\.", " ".join(text.split()))
    distinct = sorted(set(found))
    return [distinct[i] for i in np.random.default_rng(0).permutation(len(distinct))[:count]]


def _embedded(name, sentences):
    """Unit-length embeddings by all-MiniLM-L6-v2, kept in the temporary folder."""
    path = Path(tempfile.gettempdir(), f"jaxsparse-{name}-{len(sentences)}.npy")
    if path.exists():
        return np.load(path)
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.padding = None
    encode, rows = tokenizer.compile().encode, []
    for sentence in sentences:
        ids = np.array([encode(sentence).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        rows.append(session.run(None, inputs)[0][0].mean(axis=0, dtype=np.float64))
    np.save(path, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return np.load(path)


def python_manual():
    return _embedded("python", _sentences(" ".join(pydoc_data.topics.topics.values()), 1600))


def scipy_manual():
    text = " ".join(inspect.getdoc(getattr(stats, name)) or "" for name in stats.__all__)
    return _embedded("scipy", _sentences(text, 2000))


def rectifier(count=1000, seed=0):
    rng = np.random.default_rng(seed)
    volts = rng.random(count)
    return np.c_[volts, np.maximum(volts - 0.1, 0) + 0.005 * rng.standard_normal(count)]


def saturating_amplifier():
    rng = np.random.default_rng(1)
    volts = rng.standard_normal(5000)
    return np.c_[volts, np.clip(3 * volts, -5, 4.5) + 0.02 * rng.standard_normal(5000)]


def spiral():
    rng = np.random.default_rng(2)
    turn = rng.gamma(4, 1.5, 3000)
    return np.c_[turn * np.cos(turn), turn * np.sin(turn), turn] + rng.normal(0, 0.1, (3000, 3))


def mixture(shares, width, count, apart, seed, stretch=0.0):
    """Normal clusters, whose centres have the standard deviation `apart` in each column."""
    rng = np.random.default_rng(seed)
    which = rng.choice(len(shares), count, p=np.divide(shares, np.sum(shares)))
    centres = rng.normal(0, apart, (len(shares), width))
    scales = rng.lognormal(0, stretch, (len(shares), width))
    return centres[which] + scales[which] * rng.standard_normal((count, width))


def photograph_patches():
    image = datasets.load_sample_image("china.jpg")[:424].astype(float)
    return image.reshape(106, 4, 160, 4, 3).swapaxes(1, 2).reshape(-1, 48)[::3]


DESIGN = {
    "digits": lambda: datasets.load_digits().data,
    "breast cancer": lambda: datasets.load_breast_cancer().data,
    "iris": lambda: datasets.load_iris().data,
    "Python's manual, embedded": python_manual,
    "rectifier": rectifier,
    "Swiss roll": lambda: datasets.make_swiss_roll(2000, noise=0.1, random_state=0)[0],
    "12 clusters of sizes 1/i": lambda: mixture(1 / np.arange(1, 13), 20, 5000, 2, seed=3),
    "3 clusters, the least 8%": lambda: mixture([60, 32, 8], 8, 3000, 3, seed=4),
}
ASIDE = {
    "wine": lambda: datasets.load_wine().data,
    "diabetes": lambda: datasets.load_diabetes(scaled=False).data,
    "patches of a photograph": photograph_patches,
    "SciPy's manual, embedded": scipy_manual,
    "saturating amplifier": saturating_amplifier,
    "spiral": spiral,
    "6 stretched clusters": lambda: mixture([35, 25, 20, 10, 6, 4], 10, 4000, 3, 5, stretch=0.5),
    "20 equal clusters": lambda: mixture(np.ones(20), 50, 4000, 1, seed=6),
}


def sampling_error(rows):
    """√(tr Σ / n), the sample mean's own error."""
    return np.sqrt(rows.var(axis=0).sum() / len(rows))


def error(mean, clean):
    """The distance from the clean rows' mean, in sampling errors."""
    return np.linalg.norm(mean - clean.mean(axis=0)) / sampling_error(clean)


def poisons(rows, share=0.08, seed=0):
    """Yield each poison's name, and `rows` followed by enough bad rows to make up `share`."""
    rng = np.random.default_rng(seed)
    count, width = round(len(rows) * share / (1 - share)), rows.shape[1]
    mean, sd = rows.mean(axis=0), rows.std(axis=0)
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    radius, widest = np.linalg.norm(sd), axes[:, -1] * np.sqrt(variances[-1])
    direction = rng.standard_normal(width)
    direction /= np.linalg.norm(direction)
    copies = rows[rng.choice(len(rows), count)]
    tight = mean + 0.1 * (copies - mean)
    farthest = rows[np.argmax(np.linalg.norm(rows - mean, axis=1))]
    bad = {
        "tight, 1 radius": tight + radius * direction,
        "tight, 3 radii": tight + 3 * radius * direction,
        "tight, 4 sd along the widest axis": tight + 4 * widest,
        "shifted 1 radius": copies + radius * direction,
        "shifted 3 radii": copies + 3 * radius * direction,
        "shifted 6 sd along the widest axis": copies + 6 * widest,
        "shifted 2 sd in each column": copies + 2 * sd * rng.choice([-1, 1], width),
        "copies of the farthest row": np.tile(farthest, (count, 1)),
        "ten times too large": 10 * copies,
        "uniform noise": rng.uniform(rows.min(axis=0), rows.max(axis=0), (count, width)),
    }
    return ((name, np.vstack([rows, added])) for name, added in bad.items())
