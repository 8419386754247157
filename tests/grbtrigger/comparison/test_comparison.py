"""Reading labeled tables, and comparing classifiers on them."""

import numpy as np
import pytest
from astropy.table import Table
from qiskit import qasm3, qpy
from qiskit.circuit.library import z_feature_map
from scipy.stats import mannwhitneyu

from grbtrigger.comparison.candidates import create_candidates
from grbtrigger.comparison.classifier_comparison import Sampling, compare_classifiers, compute_auc
from grbtrigger.comparison.splits import create_splits, split_train_test
from grbtrigger.labeled_table import LabeledTable, read_labeled_table
from models.serialization import load_model
from tests.models.samples import create_burst_table
from tests.support import parse_json_lines, read_manual_example, run_command
from trigger.errors import InputError

VALID_CSV = "name,a,b,kind\nx,1.5,-2,burst\ny,1250,0.25,noise\n"


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t").replace("-", "−"),
        VALID_CSV.replace(",", " , ").replace("kind", "Kind"),
        "Bursts of 2026,,,\n\n" + VALID_CSV + ",,,\n# checked\n",
        VALID_CSV.replace("\n", ",,\n").replace("x", '"two\nlines, too"'),
        ",a,b,kind\n0,1.5,-2,burst\n1,1.25E+03,.25,noise",
        "# " + VALID_CSV,
        VALID_CSV.replace("\ny,", "\nname,a,b,kind\n#2,"),
    ],
)
def test_csv_dialects_parse_to_same_table(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = read_labeled_table(tmp_path / "t.csv", "kind")
    assert (table.X.tolist(), list(table.labels)) == ([[1.5, -2], [1250, 0.25]], ["burst", "noise"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("1.5", ""), "line 2, column 'a': the value is missing"),
        (VALID_CSV.replace("1250", "NaN"), "line 3, column 'a': the value is missing"),
        (VALID_CSV.replace("1250", '"1,250"'), "line 3, column 'a': '1,250' is not"),
        (VALID_CSV.replace("1250", "1,250"), "line 3: more cells than the header's 4"),
        (VALID_CSV.replace("1250,", ""), "line 3: 3 cells, but the header has 4"),
        ("a;kind\n1,250;x\n7;y", "'1,250' is not"),
        ("a;b;kind\n1,5;1.250;x\n7;3;y", "'1.250' is not"),
        (VALID_CSV.replace("noise", ""), "line 3, column 'kind': the label is missing"),
        (VALID_CSV.replace("noise", "Burst"), "differ only in case"),
        (VALID_CSV.replace("kind", "class"), "no header line with a column 'kind'"),
        (VALID_CSV.replace("a,b", "a,a"), "2 columns are named 'a'"),
        ("a,kind\n", "no rows"),
        ("SIMPLE  = nothing", "not a readable FITS table"),
    ],
)
def test_invalid_table_error_names_file_and_location(text, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read_labeled_table(tmp_path / "t.csv", "kind")


@pytest.mark.parametrize("name", ["t.fits", "t.ecsv"])
def test_vector_column_expands_to_several_features(name, tmp_path):
    columns = {"name": ["x", "y"], "curve": np.array([[1, 2], [3, 4]], np.int16), "a": [0.5, 6], "kind": [2.0, 1.0]}
    Table(columns).write(tmp_path / name)
    table = read_labeled_table(tmp_path / name, "kind")
    assert (table.X.tolist(), list(table.labels)) == ([[1, 2, 0.5], [3, 4, 6]], ["2", "1"])


def test_split_is_disjoint_and_stratified():
    training, test = split_train_test(
        LabeledTable(np.arange(40.0)[:, None], np.array(["a"] * 32 + ["b"] * 8), ["x"]), 0
    )
    assert sorted([*training.X[:, 0], *test.X[:, 0]]) == list(range(40))
    assert sorted(test.labels) == ["a"] * 8 + ["b"] * 2


def test_accuracies_match_qtrain_tutorial(data_directory):
    bands = ["B02", "B03", "B04", "B08"]
    tables = [
        read_labeled_table(data_directory / "eo" / f"{part}_32.csv", "Label", bands) for part in ("train", "test")
    ]
    results = run_comparison(["qsvc-z", "qsvc-zz"], create_splits(*tables, 0, 1))
    assert [round(each.accuracy, 4) for each in results] == [0.6455, 0.5273]


def run_comparison(labels, splits, sampling=None, **parameters):
    return [each.result for each in compare_classifiers(create_candidates(labels, parameters), splits, sampling, 1)]


def create_gaussian_table(row_count, separation):
    """Return two unit-normal classes in two features, whose means are `separation` apart in each."""
    y = np.arange(row_count) % 2
    X = np.random.default_rng(0).normal(size=(row_count, 2)) + separation * y[:, None]
    return LabeledTable(X, y.astype(str).astype(object), ["a", "b"])


def test_auc_equals_mann_whitney_statistic_and_omits_absent_classes():
    labels, scores = np.array([*"aabbbab"]), np.random.default_rng(0).normal(size=(7, 3))

    def compute_expected(name, values):
        return mannwhitneyu(values[labels == name], values[labels != name]).statistic / (3 * 4)

    assert compute_auc(labels, scores[:, 0], "ab") == pytest.approx(compute_expected("b", scores[:, 0]))
    expected = (compute_expected("a", scores[:, 0]) + compute_expected("b", scores[:, 1])) / 2
    assert compute_auc(labels, scores, "abc") == pytest.approx(expected)
    assert compute_auc(labels[:2], scores[:2, 0], "ab") is None


def test_repeats_give_mean_and_standard_deviation_of_single_runs():
    table = create_gaussian_table(80, separation=1)
    singles = [run_comparison(["fp-qsvc"], create_splits(table, None, seed, 1))[0] for seed in (5, 6, 7)]
    (result,) = run_comparison(["fp-qsvc"], create_splits(table, None, 5, 3))
    for metric in "accuracy", "f1", "auc":
        values = [getattr(each, metric) for each in singles]
        assert getattr(result, metric) == pytest.approx(np.mean(values))
        assert 0 < getattr(result, f"{metric}_std") == pytest.approx(np.std(values, ddof=1))
    assert np.sum(result.confusion) == 3 * 20
    assert singles[0].accuracy_std is None


def test_sampling_converges_to_exact_auc_and_noise_affects_only_quantum_models():
    splits = create_splits(create_gaussian_table(240, separation=4), None, 0, 1)
    (sampled,) = run_comparison(["dr-qnn"], splits, Sampling(1000, None))
    noisy, classical = run_comparison(["dr-qnn", "svm-rbf"], splits, Sampling(10, 0.5))
    assert min(sampled.auc, classical.auc) > 0.98
    # A readout error of 0.5 randomises the outcomes. For 30 rows a class, the AUC is then 0.5 ± 0.075.
    assert noisy.auc == pytest.approx(0.5, abs=0.25)
    assert (noisy.shots, noisy.noise, classical.shots, classical.noise) == (10, 0.5, None, None)


@pytest.mark.parametrize("name", ["map.qasm", "map.qpy"])
def test_circuit_file_gives_same_results_as_built_in_encoding(name, tmp_path):
    circuit, path = z_feature_map(2, reps=1), tmp_path / name
    with path.open("wb") as file:
        qpy.dump(circuit, file) if name.endswith("qpy") else file.write(qasm3.dumps(circuit).encode())
    splits = create_splits(create_gaussian_table(80, separation=1), None, 0, 1)
    for labels in ["qsvc-z", f"qsvc-z:{path}"], ["qsvc-angle", str(path)]:
        built_in, own = run_comparison(labels, splits, encoding="z")
        assert (own.model, own.confusion, own.auc) == (labels[1], built_in.confusion, pytest.approx(built_in.auc))


@pytest.mark.parametrize(
    ("label", "parameters", "message"),
    [
        ("svm-rbf:map.qasm", {}, "'svm-rbf' has no encoding"),
        ("missing.qasm", {}, "missing.qasm: no such circuit file"),
        ("qnn:map.qasm", {}, "unknown model 'qnn'"),
        ("svm-rbf", {"steps": 1}, "has a parameter 'steps'"),
    ],
)
def test_invalid_candidate_error_names_cause(label, parameters, message):
    with pytest.raises(ValueError, match=message):
        create_candidates([label], parameters)


def test_compare_command_saves_most_accurate_model(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = (X.prod(axis=1) > 0).astype(int)  # XOR, which no linear classifier separates.
    np.savez(tmp_path / "t.npz", X=X, y=y)
    flags = "--models", "svm-linear,svm-rbf,classical", "--repeats", 2, "--jobs", 1, "--save", "best.npz"
    assert "±" in run_command("compare", "t.npz", *flags, cwd=tmp_path).stdout
    model = load_model(tmp_path / "best.npz")
    assert model.name == "svm-rbf"
    assert model.score(X, y.astype(str)) > 0.9


def test_compare_command_prints_results_and_failure_reason(tmp_path):
    X, y = create_burst_table(40, 20)
    Table([*X.T, np.array(["quiet", "burst"])[y]]).write(tmp_path / "t.csv")
    flags = "--label", "col20", "--models", "fp-qsvc,svm-rbf,qsvc-zz", "--set", "C=10", "--jobs", 1
    process = run_command("compare", "t.csv", *flags, "--json", "--plot", "t.png", cwd=tmp_path, expected_exit_code=2)
    actual = [
        (line["model"], line["accuracy"], line["f1"], line["confusion"]) for line in parse_json_lines(process.stdout)
    ]
    assert actual == [(name, 1, 1, [[5, 0], [0, 5]]) for name in ("fp-qsvc", "svm-rbf")]
    assert "qsvc-zz: a circuit of 20 qubits is too large" in process.stderr
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_manual_circuit_example_trains_as_kernel_and_as_network(tmp_path):
    (path := tmp_path / "map.qasm").write_text(read_manual_example("own-data.md", "qasm"))
    splits = create_splits(create_gaussian_table(120, separation=4), None, 0, 1)
    assert min(each.accuracy for each in run_comparison([str(path), f"dr-qnn:{path}"], splits)) > 0.9


def test_model_with_circuit_file_is_named_after_its_classifier_and_file(tmp_path):
    (path := tmp_path / "map.qasm").write_text(qasm3.dumps(z_feature_map(2)))
    candidates = create_candidates([str(path), "fp-pegasos", "svm-rbf"], {"encoding": str(path), "steps": 10})
    outcomes = compare_classifiers(candidates, create_splits(create_gaussian_table(40, 4), None, 0, 1), None, 1)
    assert [each.model.name for each in outcomes] == ["qsvc-map", "pegasos-map", "svm-rbf"]
