"""The operators of ai.onnx.ml. tests/models runs what skl2onnx really writes."""

import numpy as np
import pytest

from onnx_folders import below, check, write_with_answers

RANDOM = np.random.default_rng(0)


def reals(count, low=-1.0, high=1.0):
    return RANDOM.uniform(low, high, count).round(3).tolist()


def with_gaps(generator, shape):
    """Few values, so that some equal a threshold."""
    return generator.choice([-1, -0.5, 0, 0.5, 1, np.nan], shape)


def run(agree, node, outputs="y", x="float", draw=None):
    graph = f"({x}[B, 4] x) => ({outputs}) {{ {outputs} = ai.onnx.ml.{node}(x) }}"
    agree(graph, *({"B": rows} | ({"x": draw} if draw else {}) for rows in (1, 60)))


@pytest.mark.parametrize(
    "node",
    [
        f"Scaler<offset = {reals(4)}, scale = {reals(4)}>",
        *(f'Normalizer<norm = "{norm}">' for norm in ("MAX", "L1", "L2")),
        "Binarizer<threshold = 0.25>",
        "FeatureVectorizer<inputdimensions = [6]>",
        f'LinearRegressor<targets = 2, coefficients = {reals(8)}, intercepts = {reals(2)}, post_transform = "SOFTMAX">',
        f"SVMRegressor<coefficients = {reals(4)}, rho = [0.5], kernel_params = [0.0, 0.0, 0.0], n_supports = 0>",
        *(
            f"""SVMRegressor<kernel_type = "{kernel}", kernel_params = [0.3, 0.5, 3.0], n_supports = 5, rho = [0.5],
                             coefficients = {reals(5)}, support_vectors = {reals(20)}>"""
            for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
        ),
    ],
    ids=lambda node: node[:40],
)
def test_features_and_regressors(agree, node):
    run(agree, node)


@pytest.mark.parametrize(
    "node",
    [
        "OneHotEncoder<cats_int64s = [3, 0, 1]>",
        "LabelEncoder<keys_int64s = [3, 0], values_floats = [0.5, 7.0], default_float = 2.0>",
        "LabelEncoder<keys_int64s = [3, 0], values_int64s = [5, 7]>",
        "Imputer<imputed_value_int64s = [5, 6, 7, 8], replaced_value_int64 = 2>",
    ],
)
def test_categories(agree, node):
    run(agree, node, x="int64", draw=below(4))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["linear", "votes", "probabilities"])
def test_classifiers(agree, classes, kind):
    labels, pairs = f"classlabels_ints = {list(range(3, 3 + classes))}", classes * (classes - 1) // 2
    node = f"""SVMClassifier<{labels}, kernel_type = "RBF", kernel_params = [0.3, 0.0, 0.0],
        vectors_per_class = {[2] * classes},
        support_vectors = {reals(8 * classes)}, coefficients = {reals(2 * classes * (classes - 1))},
            rho = {reals(pairs, -0.1, 0.1)}"""
    if kind == "probabilities":
        node += f", prob_a = {reals(pairs, -3, -1)}, prob_b = {reals(pairs)}"
    if kind == "linear":
        node = f"""LinearClassifier<{labels}, coefficients = {reals(4 * classes)}, intercepts = {reals(classes)},
            post_transform = "LOGISTIC" """
    run(agree, node + ">", "label, scores")


def forest(depth, stem, targets, lowest=-1.0):
    """Five trees, each a chain of `depth` tests with a leaf beside each."""
    places = [(tree, node) for tree in range(5) for node in range(2 * depth + 1)]
    is_leaf = [node % 2 == 1 or node == 2 * depth for _, node in places]
    tests = RANDOM.choice(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], len(places))
    leaves = [
        (*place, target) for place, leaf in zip(places, is_leaf, strict=True) if leaf for target in range(targets)
    ]
    lists = {
        "nodes_treeids": [tree for tree, _ in places],
        "nodes_nodeids": [node for _, node in places],
        "nodes_modes": ["LEAF" if leaf else f"BRANCH_{test}" for leaf, test in zip(is_leaf, tests, strict=True)],
        "nodes_featureids": RANDOM.integers(0, 4, len(places)).tolist(),
        "nodes_values": RANDOM.choice([-0.5, 0, 0.5], len(places)).tolist(),
        "nodes_missing_value_tracks_true": RANDOM.integers(0, 2, len(places)).tolist(),
        "nodes_truenodeids": [0 if leaf else node + 2 for (_, node), leaf in zip(places, is_leaf, strict=True)],
        "nodes_falsenodeids": [0 if leaf else node + 1 for (_, node), leaf in zip(places, is_leaf, strict=True)],
        f"{stem}_weights": reals(len(leaves), lowest, 0.2),
    } | {f"{stem}_{name}": [leaf[i] for leaf in leaves] for i, name in enumerate(("treeids", "nodeids", "ids"))}
    return ", ".join(f"{name} = {values}" for name, values in lists.items()).replace("'", '"')


@pytest.mark.parametrize("depth, aggregate", [(3, "SUM"), (30, "AVERAGE"), (0, "MIN"), (4, "MAX")])
def test_regression_trees(agree, depth, aggregate):
    node = f"""TreeEnsembleRegressor<{forest(depth, "target", 2)}, n_targets = 2, base_values = [1.0, 2.0],
        aggregate_function = "{aggregate}">"""
    run(agree, node, draw=with_gaps)


@pytest.mark.parametrize(
    "labels, targets, lowest, rest",
    [
        ([4, 7, 9], 3, -0.2, 'post_transform = "SOFTMAX", base_values = [0.1, 0.2, 0.3]'),
        ([4, 7, 9], 3, 0.0, 'post_transform = "PROBIT"'),
        ([4, 7], 1, -0.2, 'post_transform = "NONE", base_values = [0.0005]'),
        ([4, 7], 1, -0.2, 'post_transform = "LOGISTIC", base_values = [0.1]'),
    ],
)
def test_classification_trees(agree, labels, targets, lowest, rest):
    node = f"TreeEnsembleClassifier<{forest(3, 'class', targets, lowest)}, classlabels_int64s = {labels}, {rest}>"
    run(agree, node, "label, scores", draw=with_gaps)


def test_two_classes_that_share_a_probability(tmp_path):
    """ONNX Runtime 1.26 takes it for a margin."""
    graph = """(float[2, 1] x) => (int64[2] label, float[2, 2] scores) {
        label, scores = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s = [4, 7], nodes_treeids = [0, 0, 0],
            nodes_nodeids = [0, 1, 2], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_featureids = [0, 0, 0],
            nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
            class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [0, 0], class_weights = [0.25, 0.75]>(x)
    }"""
    answers = {"x": [[0.5], [0.6]], "label": [4, 7], "scores": [[0.75, 0.25], [0.25, 0.75]]}
    check(write_with_answers(tmp_path, graph, answers))
