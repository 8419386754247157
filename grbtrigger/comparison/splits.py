"""The training and test tables of each repeat of a comparison."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from grbtrigger.labeled_table import LabeledTable
from models.estimators.base import MAX_CLASSES
from trigger.errors import InputError

TEST_FRACTION = 0.25


class Split(NamedTuple):
    training: LabeledTable
    test: LabeledTable
    seed: int
    """Of the models' random parameters and shots."""


def create_splits(table: LabeledTable, test: LabeledTable | None, seed: int, repeat_count: int) -> list[Split]:
    """Repeat i uses the seed `seed` + i and, without a `test` table, its own split of `table`."""
    seeds = range(seed, seed + repeat_count)
    if test is None:
        return [Split(*split_train_test(table, each), each) for each in seeds]
    if test.X.shape[1] != table.X.shape[1]:
        raise InputError(f"the training table has {table.X.shape[1]} features, but the test table {test.X.shape[1]}")
    if not set(validate_classes(table)) & set(test.labels):
        raise InputError(f"no test label, such as {test.labels[0]!r}, is among those of the training table")
    if len(set(test.labels)) > MAX_CLASSES:
        validate_classes(test)
    return [Split(table, test, each) for each in seeds]


def split_train_test(table: LabeledTable, seed: int) -> tuple[LabeledTable, LabeledTable]:
    """Return a stratified split into training and test tables."""
    classes = validate_classes(table)
    class_sizes = np.array([np.sum(table.labels == name) for name in classes])
    if class_sizes.min() < 2:
        raise InputError(
            f"class {classes[class_sizes.argmin()]!r} has one row, which cannot be split; add rows or a --test file"
        )
    test_row_count = max(round(TEST_FRACTION * class_sizes.sum()), len(classes))
    random_state = seed % 2**32  # scikit-learn accepts only 32-bit seeds.
    row_indices = np.arange(class_sizes.sum())
    splits = train_test_split(row_indices, test_size=test_row_count, stratify=table.labels, random_state=random_state)
    training, test = (LabeledTable(table.X[rows], table.labels[rows], table.columns) for rows in splits)
    return training, test


def validate_classes(table: LabeledTable) -> list[str]:
    """Return the sorted classes, of which there must be 2 to `MAX_CLASSES`."""
    classes = sorted(set(table.labels))
    if len(classes) < 2:
        raise InputError(f"the labels contain only one class ({classes[0]!r}); training needs at least two")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the labels take {len(classes)} values, and the limit is {MAX_CLASSES} classes; check --label"
        )
    return classes
