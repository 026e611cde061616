"""Label files: FIX, FSLeyes, HCP, ICA-AROMA, tedana and our own table."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.names import COMPONENTS, LABELS, LABELS_RECORD
from metaclean.io.tables import Table, frame_as_table, is_path, read_table
from metaclean.io.text import is_comment, read_json, read_lines

MAX_LINES = 20_000
_SIGNAL = {"signal", "accepted", "known signal", "unknown signal"}
_UNKNOWN = {"unknown", "ignored"}  # tedana keeps what it ignores
_TABLE_NOISE = {"noise", "rejected", "unclassified noise"}
_CHECKSUM_TAG = re.compile(r"decomposition[-_ ]([0-9a-f]{16})", re.IGNORECASE)
_UNSEEN_TAG = "unreviewed-{}"
_LIST = re.compile(r"\[?(?:[-+\d.,;| \t]|(?<=\d)[eE])*\]?[,;| \t]*")
_TABLE_HEADER = re.compile(
    r"^\W*(component|ic)\b.*\b(label|classification)\b|\b(label|classification)\b.*\bcomponent\b"
    r"|\bclassification\b(?s:.*)\b(accepted|rejected)\b",
    re.IGNORECASE | re.MULTILINE,
)
_SAYS_KEPT = re.compile(r"signal|accept|(?<![a-z])(keep|kept|good)", re.IGNORECASE)
_SAYS_REMOVED = re.compile(r"(?<!de)noise|reject|remov|bad|art[ie]fact", re.IGNORECASE)
_SAY_FIRST = "Say how they are counted, with --count-from 0 or --count-from 1"
_OTHER_RUN = "Give the labels that were made for this decomposition"


def read_labels(source: Any, mixing: np.ndarray, count_from: int | None = None) -> Labels:
    """Read the labels of the decomposition whose time courses are ``mixing``.

    ``source`` is a file, or values as ``_from_values`` takes them.
    ``count_from`` settles whether the numbers start at 0 or 1, where the file does not show it.
    """
    if not is_path(source):
        return _from_values(source, mixing.shape[1], 1 if count_from is None else count_from)
    return read_label_file(Path(source), mixing.shape[1], mixing_checksum(mixing), count_from)


def read_label_file(
    path: Path, n_components: int, checksum: str, count_from: int | None = None
) -> Labels:
    """The same for a file, by the decomposition's ``checksum``, so that no matrix is read."""
    lines = read_lines(path, MAX_LINES)
    text = "\n".join(lines)
    _check_tie(path, text, checksum)
    if _TABLE_HEADER.search(text):
        table = read_table(path, ["component", "label"], ["ic", "label"], ["classification"])
        return _from_table(table, n_components, count_from)

    rows, listed, other_lines = [], [], []
    for number, raw in enumerate(text.replace('"', "").split("\n"), start=1):
        line = raw.strip(" \t,;|")
        if not line or is_comment(line):
            continue
        if _LIST.fullmatch(line) and re.search(r"[\d\[\]]", line):
            listed.append(line)
        elif row := re.fullmatch(r"(-?\d+)(?:\.0)?(?:\s*[,;:|\t]|\s)\s*(.*[A-Za-z].*)", line):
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
        _require_noise_list(path, other_lines)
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
        if not re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?([eE]\+?0?\d)?", cell) or float(cell) % 1:
            raise InputError(
                path, f"{cell!r} is not a component number", "List each one: [1, 2, 3]"
            )
    return [int(float(cell)) for cell in cells]


def _require_noise_list(path: Path, titles: list[str]) -> None:
    """HCP keeps lists of signal, and of changes, in the same form as its list of noise."""
    remedy = "Give the list of noise, such as Noise.txt; or, if this is that list, call it so"
    if path.name.lower().startswith("reclassifyas"):
        cause = "this is a list of changes to the labels"
        raise InputError(path, cause, "Give HandNoise.txt, which HCP's pipeline makes from it")
    for text in (*(title for title in titles[-1:] if "/" not in title), path.name):
        if _SAYS_REMOVED.search(text):
            return
        if _SAYS_KEPT.search(text):
            raise InputError(path, f"{text[:40]!r} suggests a list of components to keep", remedy)


def _first_number(path: Path, numbers: list[int], n_components: int) -> int:
    """ME-ICA/aroma counts from 0, while fMRIPrep counts from 1 in files of much the same name."""
    name = path.name.lower()
    if not numbers or not name.endswith("aromanoiseics.csv") or name.startswith("sub-"):
        return 1
    if 0 in numbers or n_components in numbers:
        return int(0 not in numbers)
    cause = "files of this name count from 0 (ME-ICA/aroma) or from 1 (fMRIPrep)"
    raise InputError(path, cause, _SAY_FIRST)


def _flags(path: Path, numbers: list[int], n_components: int, first: int = 1) -> np.ndarray:
    for number in numbers:
        if not first <= number < first + n_components:
            cause = f"component {number} is out of range ({first} to {first + n_components - 1})"
            raise InputError(path, cause, _OTHER_RUN)
    return np.isin(np.arange(n_components) + first, numbers)


def _spread(path: Path, numbers: list[int], count: int, first: int, **flags: Any) -> Labels:
    """Labels from ``flags`` for the listed components. As in FSLeyes, the others are unknown."""
    is_listed = _flags(path, numbers, count, first)
    if len(set(numbers)) < len(numbers):
        cause = f"component {np.bincount(numbers).argmax()} is labelled twice"
        raise InputError(path, cause, "Keep one of its rows")
    # Every row up to some number, and none after: a file cut short, or of a smaller decomposition.
    is_cut = not is_listed.all() and is_listed[: len(numbers)].all() and not all(flags["noise"])
    if is_cut or not numbers:
        cause = f"labels {len(numbers)} components, but the decomposition has {count}"
        remedy = f"{_OTHER_RUN}; if these are, add a row that labels its last one unknown"
        raise InputError(path, cause, remedy)
    spread = {name: ~is_listed & (name == "unknown") for name in flags}
    for name, values in flags.items():
        spread[name][np.subtract(numbers, first)] = values
    return Labels(**spread)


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
    numbers = [number for number, _ in rows]
    return _spread(path, numbers, n_components, 1, noise=noise, unknown=unknown, unseen=unseen)


def labels_from_words(
    path: Path, numbers: list[str], words: list[str], count: int, first: int = 1
) -> Labels:
    """Labels from the ``component`` and ``label`` cells of a table."""
    words = [" ".join(word.lower().split()) for word in words]
    for number, word in zip(numbers, words, strict=True):
        if word not in _SIGNAL | _UNKNOWN | _TABLE_NOISE:
            cause = f"component {number} has the label {word!r}"
            raise InputError(path, cause, "Write signal, noise or unknown")
    noise, unknown = ([word in kind for word in words] for kind in (_TABLE_NOISE, _UNKNOWN))
    return _spread(path, _table_numbers(path, numbers), count, first, noise=noise, unknown=unknown)


def _table_numbers(path: Path, cells: list[str]) -> list[int]:
    """``3``, or ``ICA_03`` as tedana writes it."""
    matches = [re.fullmatch(r"(?i)(?:ica?[_ ]?)?(-?\d{1,9})([.,]0*)?", cell) for cell in cells]
    if None in matches:
        cause = f"{cells[matches.index(None)]!r} is not the number of an ICA component"
        raise InputError(path, cause, "Count them from 1")
    return [int(match[1]) for match in matches if match]


def _from_table(table: Table, n_components: int, count_from: int | None = None) -> Labels:
    words = table.text("label" if "label" in table else "classification")
    column = next((name for name in ("component", "ic", "") if name in table), None)
    if column is None and len(table) != n_components:  # fMRIPost-AROMA's has only the rows' order
        cause = f"has {len(table)} unnumbered rows, but there are {n_components} components"
        raise InputError(table.path, cause, _OTHER_RUN)
    cells = [str(n + 1) for n in range(n_components)] if column is None else table.text(column)
    numbers = _table_numbers(table.path, cells)
    is_ours, is_whole = "label" in table, len(table) >= n_components
    if not numbers or (0 in numbers and (is_whole or not is_ours)):
        count_from = 0
    elif is_whole or (count_from is None and (is_ours or n_components in numbers)):
        count_from = 1
    elif count_from is None:
        cause = "it lists only some components, and tedana and ME-ICA/aroma count them from 0"
        raise InputError(table.path, cause, _SAY_FIRST)
    return labels_from_words(table.path, cells, words, n_components, count_from)


def _from_values(values: Any, n_components: int, first: int) -> Labels:
    """``Labels``, a data frame, the noise numbers, or a word or flag (True is noise) for each."""
    name = Path("labels")
    if hasattr(values, "columns"):
        return _from_table(frame_as_table(values, "labels"), n_components)
    items = np.ravel(values.noise if isinstance(values, Labels) else list(values))
    if items.dtype.kind in "bUO":
        words = np.where(items, "noise", "signal") if items.dtype == bool else items.astype(str)
        numbers = [str(number) for number in range(1, len(items) + 1)]
        if len(items) != n_components:
            cause = f"labels {len(items)} components, but the decomposition has {n_components}"
            raise InputError(name, cause, _OTHER_RUN)
        labels = labels_from_words(name, numbers, words.tolist(), n_components)
        return values if isinstance(values, Labels) else labels
    if len(set(items)) < len(items):
        raise InputError(name, "a number is repeated", "Give the noise components, or booleans")
    noise = _flags(name, _list_numbers(name, list(map(str, items))), n_components, first)
    return Labels(noise, np.zeros_like(noise))
