"""Clean tables that are lumpy and curved, and ways to poison them.

The default filter was designed on these; `bench.aside` holds those that were kept from it. The real
ones come with scikit-learn, Matplotlib, statsmodels, vega_datasets and scikit-image, which list
their credits.
"""

import inspect
import json
import pydoc_data.topics
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread
from scipy import integrate, stats
from sklearn import datasets, metrics


def sentences(text, count):
    found = re.findall(r"[A-Z][^.!?]{40,200}\.", " ".join(text.split()))
    distinct = sorted(set(found))
    return [distinct[i] for i in np.random.default_rng(0).permutation(len(distinct))[:count]]


def embedded(name, texts):
    """Unit-length embeddings by all-MiniLM-L6-v2, kept in the temporary folder."""
    path = Path(tempfile.gettempdir(), f"jaxsparse-{name}-{len(texts)}.npy")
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
    for text in texts:
        ids = np.array([encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        rows.append(session.run(None, inputs)[0][0].mean(axis=0, dtype=np.float64))
    np.save(path, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return np.load(path)


def python_manual():
    return embedded("python", sentences(" ".join(pydoc_data.topics.topics.values()), 1600))


def manual(*modules):
    return " ".join(inspect.getdoc(getattr(m, name)) or "" for m in modules for name in m.__all__)


def scipy_manual():
    return embedded("scipy", sentences(manual(stats), 2000))


def sklearn_manual():
    return embedded("sklearn", sentences(manual(datasets, metrics), 1200))


def numpy_manual():
    return embedded("numpy", sentences(manual(np.linalg, np.fft, np.ma, np.random), 1000))


def token_vectors():
    """Every twelfth row of the table of tokens in e5-small-v2."""
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("intfloat/e5-small-v2", "model.safetensors")
    with Path(path).open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(size))["embeddings.word_embeddings.weight"]
    start = 8 + size + entry["data_offsets"][0]
    dtype = {"F32": "<f4", "F16": "<f2"}[entry["dtype"]]
    return np.memmap(path, dtype, "r", start, tuple(entry["shape"]))[::12].astype(float)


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


def patches(image, side):
    down, across = image.shape[0] // side, image.shape[1] // side
    tiles = image[: down * side, : across * side].reshape(down, side, across, -1)
    return tiles.swapaxes(1, 2).reshape(down * across, -1).astype(float)


def photograph_patches(name="china.jpg", side=4, step=3):
    return patches(datasets.load_sample_image(name), side)[::step]


def terrain():
    return patches(get_sample_data("jacksboro_fault_dem.npz")["elevation"], 3)[::4]


def share_prices():
    """A share's daily changes in log price and log volume."""
    days = get_sample_data("goog.npz")["price_data"]
    columns = [days[name] for name in ("open", "high", "low", "close", "volume")]
    return np.diff(np.log(columns).T, axis=0)


def brain_waves():
    return np.fromfile(get_sample_data("eeg.dat", asfileobj=False)).reshape(-1, 4)


def portrait_patches():
    return patches(imread(get_sample_data("grace_hopper.jpg", asfileobj=False)), 2)[::23]


def mri_patches():
    with get_sample_data("s1045.ima.gz") as file:
        return patches(np.frombuffer(file.read(), "<u2").reshape(256, 256), 4)


def membrane_potential():
    """Windows of six samples from a neuron that fires."""
    path = get_sample_data("membrane.dat", asfileobj=False)
    return np.fromfile(path, "<f4").reshape(-1, 6).astype(float)


def statsmodels_table(name):
    import statsmodels.datasets

    return numbers(getattr(statsmodels.datasets, name).load_pandas().data)


def vega_table(name):
    from vega_datasets import local_data

    return numbers(local_data(name))


def numbers(frame):
    """The complete rows of a data frame's numeric columns."""
    return frame.select_dtypes("number").dropna(axis=1, how="all").dropna().to_numpy(float)


def skimage_patches(name, side):
    """About 3,000 of an image's patches."""
    import skimage.data

    rows = patches(getattr(skimage.data, name)(), side)
    return rows[:: max(len(rows) // 3000, 1)]


def titration():
    """A weak acid's pH against the base added."""
    rng = np.random.default_rng(10)
    added = rng.uniform(0.01, 1.08, 1500)
    buffered = 4.8 + np.log10(added / np.abs(1 - added))
    ph = np.where(added < 1, buffered, 13 + np.log10(np.abs(added - 1)))
    return np.c_[25 * added, ph + rng.normal(0, 0.03, 1500)]


def skewed_clusters():
    rng = np.random.default_rng(11)
    parts = [rng.normal(0, 3, 12) + rng.gamma(2, 1, (n, 12)) for n in (1500, 900, 400, 200)]
    return np.concatenate(parts)


def resonance():
    """The gain and phase of a damped oscillator, against frequency."""
    rng = np.random.default_rng(7)
    frequency = rng.uniform(0.2, 2, 2000)
    response = 1 / (1 - frequency**2 + 0.15j * frequency)
    return np.c_[frequency, np.abs(response), np.angle(response)] + rng.normal(0, 0.02, (2000, 3))


def lorenz_attractor():
    def flow(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3

    return integrate.solve_ivp(flow, (0, 150), (1, 1, 1), t_eval=np.arange(3000) / 20).y.T


def student_clusters():
    """Five heavy-tailed clusters, each with its own correlations."""
    rng = np.random.default_rng(8)
    parts = [
        rng.normal(0, 4, 6) + rng.standard_t(5, (count, 6)) @ rng.normal(0, 0.4, (6, 6))
        for count in (1200, 700, 350, 175, 75)
    ]
    return np.concatenate(parts)


DESIGN = {
    "digits": lambda: datasets.load_digits().data,
    "breast cancer": lambda: datasets.load_breast_cancer().data,
    "iris": lambda: datasets.load_iris().data,
    "Python's manual, embedded": python_manual,
    "rectifier": rectifier,
    "Swiss roll": lambda: datasets.make_swiss_roll(2000, noise=0.1, random_state=0)[0],
    "12 clusters of sizes 1/i": lambda: mixture(1 / np.arange(1, 13), 20, 5000, 2, seed=3),
    "3 clusters, the least 8%": lambda: mixture([60, 32, 8], 8, 3000, 3, seed=4),
    "wine": lambda: datasets.load_wine().data,
    "diabetes": lambda: datasets.load_diabetes(scaled=False).data,
    "patches of a photograph": photograph_patches,
    "SciPy's manual, embedded": scipy_manual,
    "saturating amplifier": saturating_amplifier,
    "spiral": spiral,
    "6 stretched clusters": lambda: mixture([35, 25, 20, 10, 6, 4], 10, 4000, 3, 5, stretch=0.5),
    "20 equal clusters": lambda: mixture(np.ones(20), 50, 4000, 1, seed=6),
    "scikit-learn's manual, embedded": sklearn_manual,
    "token vectors": token_vectors,
    "patches of a flower": lambda: photograph_patches("flower.jpg", 3, 7),
    "terrain": terrain,
    "share prices": share_prices,
    "brain waves": brain_waves,
    "resonance": resonance,
    "Lorenz attractor": lorenz_attractor,
    "5 Student clusters": student_clusters,
    "7 clusters of sizes 0.6^i": lambda: mixture(0.6 ** np.arange(7), 16, 2500, 2, 9, stretch=0.3),
    "NumPy's manual, embedded": numpy_manual,
    "patches of a portrait": portrait_patches,
    "patches of an MRI slice": mri_patches,
    "coast": lambda: patches(get_sample_data("topobathy.npz")["topo"], 2),
    "membrane potential": membrane_potential,
    "titration": titration,
    "4 skewed clusters": skewed_clusters,
    "9 clusters of sizes 1/i": lambda: mixture(1 / np.arange(1, 10), 5, 2000, 3, 12, stretch=0.2),
    **{
        f"statsmodels' {name}": partial(statsmodels_table, name)
        for name in ("cancer", "engel", "grunfeld", "modechoice", "randhie", "star98")
    },
    **{f"vega's {name}": partial(vega_table, name) for name in ("cars", "us-employment")},
    **{
        f"scikit-image's {name}": partial(skimage_patches, name, side)
        for name, side in {"camera": 3, "hubble_deep_field": 2, "page": 4}.items()
    },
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
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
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
