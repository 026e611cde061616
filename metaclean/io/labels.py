"""Label files: FIX, FSLeyes, ICA-AROMA and our own table."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.names import COMPONENTS, LABELS, LABELS_RECORD
from metaclean.io.tables import (
    Table,
    frame_as_table,
    is_comment,
    is_path,
    parse_number,
    read_json,
    read_table,
    read_text,
)

_SIGNAL = {"signal", "accepted", "known signal", "unknown signal"}
_UNKNOWN = {"unknown"}
_TABLE_NOISE = {"noise", "rejected", "unclassified noise"}
_CHECKSUM_TAG = re.compile(r"decomposition[-_ ]([0-9a-f]{16})", re.IGNORECASE)
_UNSEEN_TAG = "unreviewed-{}"
_LIST = re.compile(r"\[?[-+\d.,;| \t]*\]?[,;| \t]*")
_OTHER_RUN = "Give the labels that were made for this decomposition"


def read_labels(source: Any, mixing: np.ndarray, count_from: int | None = None) -> Labels:
    """Read the labels of the decomposition whose time courses are ``mixing``.

    ``source`` is a file, or values as ``_from_values`` takes them.
    ``count_from`` settles whether a bare list starts at 0 or 1.
    """
    if not is_path(source):
        return _from_values(source, mixing.shape[1], 1 if count_from is None else count_from)
    return read_label_file(Path(source), mixing.shape[1], mixing_checksum(mixing), count_from)


def read_label_file(
    path: Path, n_components: int, checksum: str, count_from: int | None = None
) -> Labels:
    """The same for a file, by the decomposition's ``checksum``, so that no matrix is read."""
    text = read_text(path)
    _check_tie(path, text, checksum)
    if re.search(r"(?im)^\W*component\b.*\b(label|classification)\b|\blabel\b\W+component\b", text):
        table = read_table(path, ["component", "label"], ["component", "classification"])
        return _from_table(table, n_components)

    rows, listed, other_lines = [], [], []
    for number, raw in enumerate(text.replace('"', "").split("\n"), start=1):
        line = raw.strip(" \t,;|")
        if not line or is_comment(line):
            continue
        if _LIST.fullmatch(line) and re.search(r"[\d\[\]]", line):
            listed.append(line)
        elif row := re.fullmatch(r"(-?\d+)(?:\.0)?(?:\s*[,;|\t]|\s)\s*(.*[A-Za-z].*)", line):
            rows.append((int(row[1]), row[2].lower()))
        elif rows or listed or line.startswith("["):
            cause = f"line {number} ({line[:40]!r}) is neither a component nor a list of numbers"
            raise InputError(path, cause, "Correct or remove it")
        else:
            other_lines.append(line)  # the .ica folder's name, or a title
    if other_lines and not rows and not listed:
        cause = f"holds no labels: {other_lines[-1][:40]!r} is not a list of numbers"
        raise InputError(path, cause, "Give a FIX, FSLeyes, AROMA or metaclean file")

    numbers = _list_numbers(path, listed)
    if not rows:
        first = _first_number(path, numbers, n_components) if count_from is None else count_from
        return Labels(_flags(path, numbers, n_components, first), np.zeros(n_components, bool))
    labels = _from_rows(path, rows, n_components)
    if listed and (differ := set(numbers) ^ set(labels.noise_numbers)):
        cause = f"its last line and its rows disagree about component {min(differ)}"
        raise InputError(path, cause, "Make them agree, or remove the last line")
    return labels


def format_labels(labels: Labels, ica_dir: str, checksum: str | None = None) -> str:
    """The FIX and FSLeyes text. ``ica_dir`` is relative to where the file will be.

    A ``checksum`` travels as one more label of component 1, which FSLeyes keeps when it saves.
    So does the mark of an unseen component. That repeats the label, so that a change made in
    FSLeyes shows as the person's own.
    """
    lines, words, seen = [ica_dir], labels.words, labels.seen
    for index, (noise, unknown) in enumerate(zip(labels.noise, labels.unknown, strict=True)):
        cells = [
            str(index + 1),
            "Unclassified Noise" if noise else "Unknown" if unknown else "Signal",
        ]
        cells += [] if seen[index] else [_UNSEEN_TAG.format(words[index])]
        cells += [f"decomposition-{checksum}"] if checksum and index == 0 else []
        cells += [str(bool(noise))]
        cells += [] if labels.p_signal is None else [f"{labels.p_signal[index]:.6f}"]
        lines.append(", ".join(cells))
    return "\n".join([*lines, str(labels.noise_numbers), ""])


def _check_tie(path: Path, text: str, checksum: str) -> None:
    tied_to = [tag.lower() for tag in _CHECKSUM_TAG.findall(text)]
    record = path.with_name(LABELS_RECORD)
    if path.name in (LABELS, COMPONENTS) and record.is_file():
        tied_to.append(read_json(record).get("decomposition", checksum))
    if any(other != checksum for other in tied_to):
        raise InputError(path, "these labels belong to another decomposition", _OTHER_RUN)


def _list_numbers(path: Path, lines: list[str]) -> list[int]:
    text = " ".join(lines)
    if text.count("[") != text.count("]") or text.count("[") > 1:
        raise InputError(path, "its list is cut short or given twice", "Give one list: [1, 4, 9]")
    cells = re.findall(r"[^\[\],;|\s]+", text)
    for cell in cells:
        if not re.fullmatch(r"[-+]?\d{1,9}(\.0*)?", cell):
            raise InputError(
                path, f"{cell!r} is not a component number", "List each one: [1, 2, 3]"
            )
    return [int(float(cell)) for cell in cells]


def _first_number(path: Path, numbers: list[int], n_components: int) -> int:
    """ME-ICA/aroma counts from 0, while fMRIPrep counts from 1 in files of much the same name."""
    name = path.name.lower()
    if not numbers or not name.endswith("aromanoiseics.csv") or name.startswith("sub-"):
        return 1
    if 0 in numbers or n_components in numbers:
        return int(0 not in numbers)
    cause = "files of this name count from 0 (ME-ICA/aroma) or from 1 (fMRIPrep)"
    raise InputError(path, cause, "Say which with --count-from 0 or --count-from 1")


def _flags(path: Path, numbers: list[int], n_components: int, first: int = 1) -> np.ndarray:
    for number in numbers:
        if not first <= number < first + n_components:
            cause = f"component {number} is out of range ({first} to {first + n_components - 1})"
            raise InputError(path, cause, _OTHER_RUN)
    return np.isin(np.arange(n_components) + first, numbers)


def _row_order(path: Path, numbers: list[int], n_components: int) -> np.ndarray:
    _flags(path, numbers, n_components)
    if len(set(numbers)) < len(numbers):
        cause = f"component {np.bincount(numbers).argmax()} is labelled twice"
        raise InputError(path, cause, "Keep one of its rows")
    if len(numbers) < n_components:
        cause = f"labels {len(numbers)} components, but the decomposition has {n_components}"
        raise InputError(path, cause, _OTHER_RUN)
    return np.argsort(numbers)


def _from_rows(path: Path, rows: list[tuple[int, str]], n_components: int) -> Labels:
    noise, unknown, unseen = [], [], []
    for number, text in rows:
        names, *flag = re.split(r"\b(true|false)\b", text, maxsplit=1)
        tags = {" ".join(tag.split()) for tag in re.split(r"[,;|\t]", names)}
        if flag and not any(tags):  # ICA-AROMA's overview has the flag alone
            tags = {"noise" if flag[0] == "true" else "signal"}
        is_noise = not tags & (_SIGNAL | _UNKNOWN)
        # Any other word means noise to FSLeyes, so a typing slip needs the True to confirm it.
        if flag[0] != str(is_noise).lower() if flag else is_noise and not tags & _TABLE_NOISE:
            cause = f"the row of component {number} ({text[:40]!r}) is unclear"
            raise InputError(path, cause, "Write 'Signal, False' or 'Unclassified Noise, True'")
        noise.append(is_noise)
        unknown.append(not is_noise and not tags & _SIGNAL)
        word = "noise" if is_noise else "unknown" if unknown[-1] else "signal"
        unseen.append(_UNSEEN_TAG.format(word) in tags)
    order = _row_order(path, [number for number, _ in rows], n_components)
    return Labels(np.array(noise)[order], np.array(unknown)[order], unseen=np.array(unseen)[order])


def labels_from_words(path: Path, numbers: list[str], words: list[str], count: int) -> Labels:
    """Labels from the ``component`` and ``label`` cells of a table."""
    words = [" ".join(word.lower().split()) for word in words]
    for number, word in zip(numbers, words, strict=True):
        if word not in _SIGNAL | _UNKNOWN | _TABLE_NOISE:
            cause = f"component {number} has the label {word!r}"
            raise InputError(path, cause, "Write signal, noise or unknown")
        if not re.fullmatch(r"-?\d{1,9}([.,]0*)?", number):
            raise InputError(path, f"{number!r} is not a component number", "Count them from 1")
    order = _row_order(path, [int(parse_number(number)) for number in numbers], count)
    return Labels(np.isin(words, list(_TABLE_NOISE))[order], np.isin(words, list(_UNKNOWN))[order])


def _from_table(table: Table, n_components: int) -> Labels:
    words = table.text("label" if "label" in table else "classification")
    return labels_from_words(table.path, table.text("component"), words, n_components)


def _from_values(values: Any, n_components: int, first: int) -> Labels:
    """``Labels``, a data frame, the noise numbers, or a word or flag (True is noise) for each."""
    name = Path("labels")
    if hasattr(values, "columns"):
        return _from_table(frame_as_table(values, "labels"), n_components)
    items = np.ravel(values.noise if isinstance(values, Labels) else list(values))
    if items.dtype.kind in "bUO":
        words = np.where(items, "noise", "signal") if items.dtype == bool else items.astype(str)
        numbers = [str(number) for number in range(1, len(items) + 1)]
        labels = labels_from_words(name, numbers, words.tolist(), n_components)
        return values if isinstance(values, Labels) else labels
    if len(set(items)) < len(items):
        raise InputError(name, "a number is repeated", "Give the noise components, or booleans")
    noise = _flags(name, _list_numbers(name, list(map(str, items))), n_components, first)
    return Labels(noise, np.zeros_like(noise))
