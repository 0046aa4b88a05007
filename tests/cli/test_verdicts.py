import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse import laws

ASK = "-k 1 --x rademacher --noise normal:0.5"
NOISE = laws.normal(0.5)
CAPTURE = Path(__file__).resolve().parents[3] / "shared/data/10gbase_r/derived_1.npz"


def test_json_has_the_fields_of_the_python_result(shell, sparse_file):
    printed = shell.json(f"test y.npy {ASK} --epsilon 0.25 --near 0.2 --confidence 0.9")
    result = js.sparsity_test(
        sparse_file, 1, x=laws.rademacher(), noise=NOISE, epsilon=0.25, near=0.2, confidence=0.9
    )
    public = [field.name for field in dataclasses.fields(result) if field.name[0] != "_"]
    assert list(printed) == public
    assert (printed["verdict"], printed["count"], printed["near"]) == ("sparse", 20_000, 0.2)
    assert printed["interval"] == pytest.approx(result.interval)
    assert printed["interval"][0] < js.simulate.distance([1, 0.1], 1) < printed["interval"][1]


def test_the_noise_may_be_left_out(shell):
    np.save("quiet.npy", js.simulate.labels([1, 0.1], 5000, noise=laws.normal(0.05), dtype="f4"))
    printed = shell.json("test quiet.npy -k 1 --x rademacher --precision float64")
    assert printed["verdict"] == "sparse"
    assert printed["noise_sd_interval"][0] < 0.05 < printed["noise_sd_interval"][1] < 0.15
    ((low, high),) = printed["magnitude_intervals"]
    assert low < 1 < high
    text = shell.text("test quiet.npy -k 1 --x rademacher")
    assert re.search(r"magnitudes +[\d.]+ +\(0\.99\d+ to 1\.00\d+\)", text)
    assert "noise sd    0 to 0." in text
    assert shell.json("plan -k 1 --x rademacher --noise-sd 0.5")["labels"] is None


def test_a_pipe_a_file_and_saved_sums_give_one_answer(shell, sparse_file):
    shell.text("accumulate y.npy -o y.sums")
    answer = shell.text(f"test y.npy {ASK}")
    assert answer.startswith("sparse")
    assert shell.text(f"test - --dtype float32 {ASK}", sparse_file.tobytes()) == answer
    assert shell.text(f"test y.sums {ASK}") == answer


def test_a_misfit_exits_0_with_nulls_and_with_bounds_that_work(shell, sparse_file):
    sparse_file[777] = 500
    np.save("y.npy", sparse_file)
    printed = shell.json(f"test y.npy {ASK}")
    assert (printed["verdict"], printed["distance"]) == ("misfit", None)
    advice = shell.text(f"test y.npy {ASK}").split("--bounds")[-1]
    printed = shell.json(f"test y.npy {ASK} --bounds {advice}")
    assert (printed["verdict"], printed["dropped"]) == ("sparse", 1)


def test_channel_names_reach_the_table_and_the_json_through_saved_sums(shell, sparse_file):
    dense = js.simulate.labels([0.7, 0.7], 5000, noise=NOISE)
    table = np.c_[sparse_file[:5000], dense]
    np.savetxt("t.csv", table, delimiter=",", header="ch [bold],ch é", comments="", encoding="utf8")
    rows = shell.text(f"test t.csv --column 'ch*' {ASK}").splitlines()
    assert rows[1].split()[:3] == ["ch", "[bold]", "sparse"]
    shell.text("accumulate t.csv --column 2 --column 1 -o t.sums")
    results = shell.json(f"test t.sums {ASK} --plot t.svg")["results"]
    assert [(each["channel"], each["verdict"]) for each in results] == [
        ("ch é", "far"),
        ("ch [bold]", "sparse"),
    ]
    assert "ch [bold]" in Path("t.svg").read_text(encoding="utf8")


def test_the_profile_comes_alone_or_with_a_verdict(shell, sparse_file):
    alone = shell.json("test y.npy --profile --max-k 2 --x rademacher --noise normal:0.5")
    assert (alone["ks"], alone["smallest_k"]) == ([1, 2], 1)
    both = shell.json(f"test y.npy {ASK} --profile --max-k 2")
    assert (both["verdict"], both["profile"]["ks"]) == ("sparse", [1, 2])


def test_stopping_early_reads_less(shell, sparse_file):
    printed = shell.json(f"test y.npy {ASK} --stop-early")
    assert (printed["verdict"], printed["stopped_early"]) == ("sparse", True)
    assert printed["count"] < 20_000


def test_a_recording_of_the_noise_may_be_labels_or_sums(shell, sparse_file):
    shell.text("simulate --weights 0 --noise normal:0.5 -n 30000 --seed 5 -o noise.bin")
    shell.text("accumulate noise.bin --dtype float32 --order 32 -o noise.sums")
    shell.text("accumulate y.npy -o y.sums")
    ask = "test y.sums -k 1 --x rademacher --noise-samples"
    printed = shell.json(f"{ask} noise.bin --dtype float32")
    assert printed["verdict"] == "sparse"
    assert shell.json(f"{ask} noise.sums")["interval"] == pytest.approx(printed["interval"])


@pytest.mark.skipif(not CAPTURE.exists(), reason="the 10GBASE-R capture is not here")
def test_a_real_link_is_sparse_in_the_middle_of_its_eye_and_far_near_the_edge(shell):
    with np.load(CAPTURE) as capture:
        phases, sds = capture["phase_ui"].tolist(), capture["resid_sd"]
        for phase in (0.5, 0.875):
            np.save(f"{phase}.npy", capture["y"][:, phases.index(phase)])
    middle, edge = (
        shell.json(
            f"test {phase}.npy -k 1 --x rademacher --noise normal:{sds[phases.index(phase)]}"
        )
        for phase in (0.5, 0.875)
    )
    assert (middle["verdict"], edge["verdict"]) == ("sparse", "far")
    assert middle["interval"][0] < 0.088 < middle["interval"][1]


def test_plan_matches_python(shell):
    printed = shell.json(f"plan {ASK} --weights 1,0.5x2 --power 0.8")
    planned = js.plan(1, x=laws.rademacher(), noise=NOISE, weights=[1, 0.5, 0.5], power=0.8)
    assert (printed["labels"], printed["verdict"]) == (planned.labels, "far")


def test_the_demo_finds_the_truth(shell):
    streams = shell.json("demo")["streams"]
    assert [each["verdict"] for each in streams] == ["sparse", "far"]
    assert all(e["interval"][0] <= e["true_distance"] <= e["interval"][1] for e in streams)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"test absent.npy {ASK}", "absent.npy"),
        (f"test {ASK}", "FILE"),
        (f"test y.npy y.npy {ASK}", "twice"),
        ("test y.npy --x rademacher --noise zero", "give -k"),
        ("test y.npy -k 1 --noise zero", "--x"),
        (f"test y.npy {ASK} --noise-samples y.npy", "not both"),
        (f"test y.npy {ASK} -k 0", "got 0"),
        (f"test y.npy {ASK} -k three", "'-k'"),
        (f"test y.npy {ASK} --epsilon 1.5", "1.5"),
        (f"test y.npy {ASK} --epsilon nan", "nan"),
        (f"test y.npy {ASK} --x normal:1", "Gaussian"),
        (f"test y.npy {ASK} --noise gauss", "unknown law 'gauss'"),
        (f"test y.npy {ASK} --order 33", "33"),
        (f"test y.npy {ASK} --profile --max-k 65", "65"),
        (f"test y.npy {ASK} --bounds 3,-3", "low < high"),
        (f"test y.npy {ASK} --bounds wide", "wide"),
        (f"test y.npy {ASK} --plot y.npy", ".png"),
        (f"test y.npy {ASK} --plot absent/y.png", "folder"),
        (f"test y.npy {ASK} --hosts 2", "--coordinator"),
        (f"test y.npy {ASK} --coordinator 127.0.0.1 --hosts 2 --host 0", "ADDRESS:PORT"),
        (f"test y.npy {ASK} --coordinator 127.0.0.1:1 --hosts 2 --host 2", "from 0 to 1"),
        (f"test y.npy {ASK} --colour", "--colour"),
        (f"plan {ASK} --weights 1,0.1x0", "1,0.1x0"),
        (f"plan {ASK} --weights 1x99999999999", "1,000,000"),
        ("tset", "tset"),
    ],
)
def test_bad_input_gets_one_line(shell, sparse_file, line, cause):
    assert cause in shell.error(line)


def test_the_profiles_of_classes_are_headed_as_such(shell, sparse_file):
    np.save("by.npy", np.arange(len(sparse_file)) % 2)
    text = shell.text("test y.npy --by by.npy -k 1 --profile --max-k 1 --x rademacher")
    assert re.findall(r"(?m)^(?:class|channel) \d", text) == ["class 0", "class 1"]
